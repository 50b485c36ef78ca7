"""Keeps each agent's container as the store says: its live revision, awake while it is needed."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace

from selfwright_bot.agents.box import TRIAL, Box, Site, Unhealthy
from selfwright_bot.agents.link import Link
from selfwright_bot.agents.memory import Memory
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.errors import DiskFull
from selfwright_bot.store.agents import Numbered
from selfwright_bot.store.audit import ITSELF
from selfwright_bot.store.store import Store
from selfwright_bot.tasks import Tasks
from selfwright_memory.folder import remove_tree
from selfwright_workers.jobs import Build, Built, ImageMissing, JobFailed, Outage, Stop, Survey
from selfwright_workers.revision import Revision

log = logging.getLogger(__name__)

Progress = Callable[[str], None]

STATES = ("asleep", "starting", "awake", "working", "down")
MOST_CRASHES = 3
_MOST_KILLED_STARTS = 5
_CRASH_WINDOW_SECONDS = 600
_RECONNECT_SECONDS = 3
_DRAIN_SECONDS = 30
_RETRY_SECONDS = 10


@dataclass
class Running:
    """What we know of an agent beyond the store."""

    box: Box
    gate: asyncio.Lock = field(default_factory=asyncio.Lock)  # Held while its container changes.
    building: asyncio.Lock = field(default_factory=asyncio.Lock)
    turns: int = 0
    last_used: float = field(default_factory=time.monotonic)
    crashes: list[float] = field(default_factory=list)
    failure: JobFailed | None = None  # Why it is down.
    retry_at: float = 0
    watchers: list[Progress] = field(default_factory=list)


class Supervisor:
    def __init__(
        self,
        site: Site,
        store: Store,
        memory: Memory,
        outbox: Outbox,
        tasks: Tasks,
        idle_seconds: float,
    ) -> None:
        self.on_crash_loop: Callable[[str, JobFailed], None] = lambda agent, cause: None
        self.agents: dict[str, Running] = {}
        self._site = site
        self._store = store
        self._memory = memory
        self._outbox = outbox
        self._tasks = tasks
        self._idle_seconds = idle_seconds

    async def open(self) -> None:
        """Adopt the containers that are as they should be, and remove the others."""
        survey = await self._site.jobs.run(Survey(sandbox=self._site.sandbox))
        found = {container.name: container for container in survey.containers}
        for agent in self._store.agents.all():
            box = self.admit(agent.id)
            left = found.get(agent.id)
            if agent.runs_live and left and left.running and left.boot == agent.boot:
                content = agent.share_of(self._store.agents.live(agent.id).content)
                box.expect(left.boot, content.servers, content.hosts, approved=True)
                del found[agent.id]
            else:
                self._store.agents.mark_stopped(agent.id)
            await box.open()
        for name in found:
            await self._site.jobs.run(Stop(sandbox=self._site.sandbox, name=name))
        folders = self._site.folders
        for leftover in [
            *folders.agent(TRIAL).parent.glob(f"{TRIAL}*"),
            *map(folders.agent, self._store.agents.retired()),
        ]:
            remove_tree(leftover)

    async def close(self) -> None:
        for agent, running in self.agents.items():
            with suppress(DiskFull):
                self._store.agents.mark_stopped(agent)
            await running.box.close()
        with suppress(JobFailed, DiskFull):  # A runner with no bot ends by itself.
            survey = await self._site.jobs.run(Survey(sandbox=self._site.sandbox))
            for container in survey.containers:
                await self._site.jobs.run(Stop(sandbox=self._site.sandbox, name=container.name))

    def admit(self, agent: str) -> Box:
        self.agents[agent] = Running(Box(self._site, agent, self._recovery(agent)))
        return self.agents[agent].box

    def dismiss(self, agent: str) -> None:
        """Remove a retired agent's container and files."""

        async def remove() -> None:
            with suppress(JobFailed):  # With its link gone, clean-up takes it for a stray.
                await self.put_to_sleep(agent)
            await self.agents[agent].box.close()
            await asyncio.to_thread(remove_tree, self._site.folders.agent(agent))

        self._tasks.ensure(("dismissal", agent), remove)

    async def put_to_sleep(self, agent: str) -> None:
        async with self.agents[agent].gate:
            self.agents[agent].failure, self.agents[agent].retry_at = None, 0
            await self._stop(agent)

    def state(self, agent: str) -> str:
        """One of `STATES`."""
        running = self.agents[agent]
        if running.box.link:
            return "working" if running.turns else "awake"
        if running.gate.locked() and (self._store.agents.get(agent).boot or running.turns):
            return "starting"
        return "down" if running.failure else "asleep"

    def check(self) -> None:
        for agent in self._store.agents.all():
            # A start that was cancelled can leave a container with a link and no boot.
            link = self.agents[agent.id].box.link
            if self._is_idle(agent.id) if link else agent.boot:
                self._recovery(agent.id)()

    @contextmanager
    def needed(self, agent: str, progress: Progress) -> Iterator[None]:
        """Keep the agent awake meanwhile. `progress` hears of a build that it has to wait for."""
        running = self.agents[agent]
        running.turns += 1
        running.watchers.append(progress)
        try:
            yield
        finally:
            running.turns -= 1
            running.watchers.remove(progress)
            running.last_used = time.monotonic()

    async def link(self, agent: str) -> Link:
        """Wake the agent if need be, or wait out its switch. Raises `JobFailed` if it is down."""
        running = self.agents[agent]
        async with running.gate:
            try:
                if self._store.agents.get(agent).retired:
                    raise JobFailed(f"{agent} is retired.")
                if running.box.link and not self._store.agents.get(agent).runs_live:
                    await running.box.link.drain(_DRAIN_SECONDS)  # A builder's parent has moved on.
                    await self._stop(agent)
                link = running.box.link or await self._bring_up(agent)
            except JobFailed as failure:
                rest = 0 if isinstance(failure, Outage) else _RETRY_SECONDS  # That has waited.
                running.failure, running.retry_at = failure, time.monotonic() + rest
                raise
            running.failure = None
            return link

    async def built(self, agent: str) -> Numbered:
        """The live revision, with its image built if that was never made or has been pruned."""
        running, agents = self.agents[agent], self._store.agents

        def progress(line: str) -> None:
            for watcher in running.watchers:
                watcher(line)

        async with running.building:
            while True:
                live = agents.live(agent)
                job = Build(
                    sandbox=self._site.sandbox,
                    revision=live.content,
                    parent_image=live.image,
                    approved=True,
                )
                built = await self._site.jobs.run(job, progress)
                if agents.get(agent).revision == live.id:  # Or a change went live meanwhile.
                    self._keep(agents.get(agent).owner, live, built)
                    return agents.live(agent)

    @asynccontextmanager
    async def switch(
        self, agent: str, candidate: Numbered, new_servers: Collection[str]
    ) -> AsyncIterator[None]:
        """Start the candidate in the agent's place. If it is healthy, the body makes it live."""
        running = self.agents[agent]
        async with running.gate:
            if running.box.link:
                await running.box.link.drain(_DRAIN_SECONDS)
            try:
                await running.box.require(await self._start(agent, candidate), new_servers)
                yield
            except Exception:
                with suppress(JobFailed):
                    await self._stop(agent)
                    await self._bring_up(agent)
                raise
            running.crashes.clear()
            running.failure, running.retry_at = None, 0

    async def _bring_up(self, agent: str) -> Link:
        running = self.agents[agent]
        kills = 0
        while True:
            was_running = self._store.agents.get(agent).runs_live
            try:
                if was_running:
                    return await running.box.connected(_RECONNECT_SECONDS)
                return await self._start_live(agent)
            except Unhealthy as crash:
                killed = await self._was_killed(agent)
                log.warning(
                    "The agent %s %s: %s", agent, "was killed" if killed else "crashed", crash
                )
                await self._stop(agent)
                if killed and (kills := kills + 1) <= _MOST_KILLED_STARTS:
                    continue  # No fault of its revision, unless that kills itself at each start.
                now = time.monotonic()
                running.crashes = [at for at in running.crashes if now - at < _CRASH_WINDOW_SECONDS]
                running.crashes.append(now)
                if len(running.crashes) >= MOST_CRASHES:
                    self.on_crash_loop(agent, crash)
                    if not (was_running and running.turns):  # Someone who waits gets one start.
                        raise

    async def _was_killed(self, agent: str) -> bool:
        survey = await self._site.jobs.run(Survey(sandbox=self._site.sandbox))
        return all(each.was_killed for each in survey.containers if each.name == agent)

    async def _start_live(self, agent: str) -> Link:
        live = self._store.agents.live(agent)
        if live.image:
            with suppress(ImageMissing):
                return await self._start(agent, live)
        return await self._start(agent, await self.built(agent))

    async def _start(self, agent: str, revision: Numbered) -> Link:
        running, row = self.agents[agent], self._store.agents.get(agent)
        revision = replace(revision, content=row.share_of(revision.content))
        self._memory.prepare(agent, revision.content)
        boot = self._store.agents.next_boot(agent, revision.id)
        running.box.expect(boot, revision.content.servers, revision.content.hosts, approved=True)
        running.last_used = time.monotonic()
        try:
            return await running.box.start(revision, workspace=True, draft=row.role == "builder")
        except BaseException:
            self._store.agents.mark_stopped(agent)  # So that this counts as no further crash.
            raise

    def _keep(self, agent: str, live: Numbered, built: Built) -> None:
        agents = self._store.agents
        with self._store.transaction():
            if built.revision == live.content:
                agents.set_image(live.id, built.image)
                return
            rebuilt = agents.add_revision(built.revision, built.image)
            agents.make_live(agent, rebuilt.id)
            subject = f"{agent}, as revision {rebuilt.id}"
            self._store.audit.add(ITSELF, "rebuilt", subject, built.revision.model_dump_json())
            if new := sorted(versions(built.revision) - versions(live.content)):
                self._outbox.tell_admins(
                    f"{agent} had to be rebuilt, and not all that was approved could be had "
                    f"again. New in it: {', '.join(new)}."
                )

    async def _stop(self, agent: str) -> None:
        self._store.agents.mark_stopped(agent)
        await self.agents[agent].box.stop()

    def _is_idle(self, agent: str) -> bool:
        running = self.agents[agent]
        return not running.turns and time.monotonic() - running.last_used > self._idle_seconds

    def _recovery(self, agent: str) -> Callable[[], None]:
        async def recover() -> None:
            async with self.agents[agent].gate:
                if self._is_idle(agent):
                    with suppress(JobFailed):  # Its next start replaces it.
                        await self._stop(agent)
                if not self._store.agents.get(agent).boot:
                    return
            with suppress(JobFailed):  # It shows in /status, and to whoever writes next.
                await self.link(agent)

        return lambda: self._tasks.ensure(("container", agent), recover)


def versions(revision: Revision) -> set[str]:
    packages = [*revision.packages, *revision.dependencies]
    packages += [each for server in revision.servers for each in server.dependencies]
    return {f"{package.manager} {package.spec}" for package in packages}
