"""Keeps each agent's container as the store says: its live revision, awake while it is needed."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace

from selfwright_bot.base.errors import DiskFull
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.base.types import Progress
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.container import TRIAL, Container, Runtime, ServerHealth, Unhealthy
from selfwright_bot.containers.link import Link
from selfwright_bot.containers.memory import Memory
from selfwright_bot.domain.edits import versions
from selfwright_bot.domain.events import AgentKeepsCrashing, Publish
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.store.audit import ITSELF
from selfwright_bot.store.store import Store
from selfwright_memory.folder import remove_tree
from selfwright_workers.jobs import (
    Build,
    Built,
    ImageMissing,
    JobFailed,
    ListContainers,
    Outage,
    Stop,
)

log = logging.getLogger(__name__)


STATES = ("asleep", "starting", "awake", "working", "down")
MOST_CRASHES = 3
_MOST_KILLED_STARTS = 5
_CRASH_WINDOW_SECONDS = 600
_RECONNECT_SECONDS = 3
_DRAIN_SECONDS = 30
_RETRY_SECONDS = 10


@dataclass
class SupervisedAgent:
    """What we know of an agent beyond the store."""

    container: Container
    switching: asyncio.Lock = field(
        default_factory=asyncio.Lock
    )  # Held while its container changes.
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
        runtime: Runtime,
        store: Store,
        memory: Memory,
        outbox: Outbox,
        tasks: Tasks,
        publish: Publish,
        idle_seconds: float,
    ) -> None:
        self.agents: dict[str, SupervisedAgent] = {}
        self._runtime = runtime
        self._store = store
        self._memory = memory
        self._outbox = outbox
        self._tasks = tasks
        self._publish = publish
        self._idle_seconds = idle_seconds

    async def open(self) -> None:
        """Adopt the containers that are as they should be, and remove the others."""
        listed = await self._runtime.jobs.run(ListContainers(sandbox=self._runtime.sandbox))
        found = {container.name: container for container in listed.containers}
        for agent in self._store.agents.all():
            container = self.admit(agent.id)
            left = found.get(agent.id)
            if agent.runs_live and left and left.running and left.boot == agent.boot:
                content = agent.share_of(self._store.agents.live(agent.id).content)
                container.expect(left.boot, content.servers, content.hosts, approved=True)
                del found[agent.id]
            else:
                self._store.agents.mark_stopped(agent.id)
            await container.open()
        for name in found:
            await self._runtime.jobs.run(Stop(sandbox=self._runtime.sandbox, name=name))
        folders = self._runtime.folders
        for leftover in [
            *folders.agent(TRIAL).parent.glob(f"{TRIAL}*"),
            *folders.link(TRIAL).parent.glob(f"{TRIAL}*"),
            *map(folders.agent, self._store.agents.retired()),
        ]:
            await asyncio.to_thread(remove_tree, leftover)

    async def close(self) -> None:
        for agent, running in self.agents.items():
            with suppress(DiskFull):
                self._store.agents.mark_stopped(agent)
            await running.container.close()
        with suppress(JobFailed, DiskFull):  # A runner with no bot ends by itself.
            listed = await self._runtime.jobs.run(ListContainers(sandbox=self._runtime.sandbox))
            for container in listed.containers:
                await self._runtime.jobs.run(
                    Stop(sandbox=self._runtime.sandbox, name=container.name)
                )

    def admit(self, agent: str) -> Container:
        self.agents[agent] = SupervisedAgent(Container(self._runtime, agent, self._recovery(agent)))
        return self.agents[agent].container

    def dismiss(self, agent: str) -> None:
        """Remove a retired agent's container and files."""

        async def remove() -> None:
            if not self._store.agents.get(agent).retired:
                return  # The transaction that was to retire it has failed.
            with suppress(JobFailed):  # With its link gone, clean-up takes it for a stray.
                await self.put_to_sleep(agent)
            await self.agents[agent].container.close()
            await asyncio.to_thread(remove_tree, self._runtime.folders.agent(agent))

        self._tasks.ensure(("dismissal", agent), remove)

    async def put_to_sleep(self, agent: str) -> None:
        async with self.agents[agent].switching:
            self.agents[agent].failure, self.agents[agent].retry_at = None, 0
            await self._stop(agent)

    def state(self, agent: str) -> str:
        """One of `STATES`."""
        running = self.agents[agent]
        if running.container.link:
            return "working" if running.turns else "awake"
        if running.switching.locked() and (self._store.agents.get(agent).boot or running.turns):
            return "starting"
        return "down" if running.failure else "asleep"

    def failure(self, agent: str) -> JobFailed | None:
        """Why it is down, if it is."""
        return self.agents[agent].failure

    def may_retry(self, agent: str) -> bool:
        """False for a short while after a start has failed."""
        return self.agents[agent].retry_at <= time.monotonic()

    def server_health(self, agent: str) -> dict[str, ServerHealth]:
        return self.agents[agent].container.server_health()

    def stop_commands(self, agent: str, conversation: int) -> None:
        """End what that conversation has left running."""
        if (running := self.agents.get(agent)) and running.container.link:
            running.container.link.stop(str(conversation))

    def reconcile(self) -> None:
        for agent in self._store.agents.all():
            # A start that was cancelled can leave a container with a link and no boot.
            link = self.agents[agent.id].container.link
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
        async with running.switching:
            try:
                if self._store.agents.get(agent).retired:
                    raise JobFailed(f"{agent} is retired.")
                if running.container.link and not self._store.agents.get(agent).runs_live:
                    await running.container.link.drain(
                        _DRAIN_SECONDS
                    )  # A builder's parent has moved on.
                    await self._stop(agent)
                link = running.container.link or await self._bring_up(agent)
            except JobFailed as failure:
                rest = 0 if isinstance(failure, Outage) else _RETRY_SECONDS  # That has waited.
                running.failure, running.retry_at = failure, time.monotonic() + rest
                raise
            running.failure = None
            return link

    async def built(self, agent: str) -> StoredRevision:
        """The live revision, with its image built if that was never made or has been pruned."""
        running, agents = self.agents[agent], self._store.agents

        def progress(line: str) -> None:
            for watcher in running.watchers:
                watcher(line)

        async with running.building:
            while True:
                live = agents.live(agent)
                job = Build(
                    sandbox=self._runtime.sandbox,
                    revision=live.content,
                    parent_image=live.image,
                    approved=True,
                )
                built = await self._runtime.jobs.run(job, progress)
                if agents.get(agent).revision == live.id:  # Or a change went live meanwhile.
                    self._keep(agents.get(agent).owner, live, built)
                    return agents.live(agent)

    @asynccontextmanager
    async def switch(
        self, agent: str, candidate: StoredRevision, new_servers: Collection[str]
    ) -> AsyncIterator[None]:
        """Start the candidate in the agent's place. If it is healthy, the body makes it live."""
        running = self.agents[agent]
        async with running.switching:
            if awake := running.container.link:
                await awake.drain(_DRAIN_SECONDS)
            try:
                await running.container.require(await self._start(agent, candidate), new_servers)
                yield
            except Exception:
                with suppress(JobFailed):
                    await self._stop(agent)
                    if awake:  # Otherwise an undo might wait for a build of what it takes back.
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
                    return await running.container.connected(_RECONNECT_SECONDS)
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
                    self._publish(AgentKeepsCrashing(agent, str(crash)))
                    if not (was_running and running.turns):  # Someone who waits gets one start.
                        raise

    async def _was_killed(self, agent: str) -> bool:
        listed = await self._runtime.jobs.run(ListContainers(sandbox=self._runtime.sandbox))
        return all(each.was_killed for each in listed.containers if each.name == agent)

    async def _start_live(self, agent: str) -> Link:
        live = self._store.agents.live(agent)
        if live.image:
            with suppress(ImageMissing):
                return await self._start(agent, live)
        return await self._start(agent, await self.built(agent))

    async def _start(self, agent: str, revision: StoredRevision) -> Link:
        running, row = self.agents[agent], self._store.agents.get(agent)
        revision = replace(revision, content=row.share_of(revision.content))
        await self._memory.prepare(agent, revision.content)
        boot = self._store.agents.next_boot(agent, revision.id)
        running.container.expect(
            boot, revision.content.servers, revision.content.hosts, approved=True
        )
        running.last_used = time.monotonic()
        try:
            return await running.container.start(
                revision, workspace=True, draft=row.role == "builder"
            )
        except BaseException:
            self._store.agents.mark_stopped(agent)  # So that this counts as no further crash.
            raise

    def _keep(self, agent: str, live: StoredRevision, built: Built) -> None:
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
        await self.agents[agent].container.stop()

    def _is_idle(self, agent: str) -> bool:
        running = self.agents[agent]
        return not running.turns and time.monotonic() - running.last_used > self._idle_seconds

    def _recovery(self, agent: str) -> Callable[[], None]:
        async def recover() -> None:
            async with self.agents[agent].switching:
                if self._is_idle(agent):
                    with suppress(JobFailed):  # Its next start replaces it.
                        await self._stop(agent)
                if not self._store.agents.get(agent).boot:
                    return
            with suppress(JobFailed):  # It shows in /status, and to whoever writes next.
                await self.link(agent)

        return lambda: self._tasks.ensure(("container", agent), recover)
