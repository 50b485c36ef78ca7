"""The containers that run: at most so many, and during a switch several for one space."""

import asyncio
import hashlib
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from selfwright_bot.base.errors import DiskFull
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.containers.container import Container
from selfwright_bot.containers.frames import RunnerState
from selfwright_bot.containers.link import Link
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.shares import Shares
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.edits import needs_restart, taken_away
from selfwright_bot.domain.secrets import secrets_of
from selfwright_bot.domain.servers import without_rules
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.store.containers import StoredContainer
from selfwright_bot.store.store import Store
from selfwright_memory.folder import remove_tree
from selfwright_workers.jobs import ContainerStatus, JobFailed, ListContainers, Stop, instance_name
from selfwright_workers.revision import Revision

_GRACE_SECONDS = 30


def name_of(space: Space) -> str:
    """Its containers' name. It is short, since it is part of a socket's path."""
    whose = f"{space.agent} {space.audience} {space.server}".strip()
    digest = hashlib.sha256(whose.encode()).hexdigest()[:12]
    if space.server:
        return f"server.{digest}"
    return f"space.{digest}" if space.is_private else space.agent


@dataclass(eq=False)
class Running:
    space: Space
    container: Container
    boot: str
    revision: StoredRevision  # As much of it as its space gets.
    secrets: str  # The vault's stamp of those that it was given, if it is an isolated server's.
    calls: int = 0  # Background jobs too. Whoever starts it counts as one.
    last_used: float = field(default_factory=time.monotonic)
    remembered: RunnerState | None = None  # What of it is in the catalog.


class ContainerPool:
    """New calls go to a space's current container. One that was replaced ends its calls first."""

    def __init__(
        self,
        runtime: Runtime,
        store: Store,
        shares: Shares,
        tasks: Tasks,
        most: int,
        on_lost: Callable[[Space], None],
    ) -> None:
        self.running: dict[str, Running] = {}  # By instance name.
        self.current: dict[Space, Running] = {}
        self.turns: Counter[Space] = Counter()
        self._runtime = runtime
        self._store = store
        self.shares = shares
        self._tasks = tasks
        self._most = most
        self._on_lost = on_lost
        self._admitting = asyncio.Lock()
        self._freed = asyncio.Event()

    async def open(self) -> None:
        """Adopt the containers that are as they should be, and remove the others."""
        found = await self._listed()
        boots = {each.instance: each.boot for each in found if each.running}
        for stored in self._store.containers.all():
            agent = self._store.agents.get(stored.space.agent)
            is_live = not agent.retired and stored == self._record(
                stored.space, stored.slot, stored.boot, agent.revision
            )
            instance = instance_name(name_of(stored.space), stored.slot)
            if is_live and boots.get(instance) == stored.boot:
                adopted = self._add(stored, self._store.agents.live(agent.id))
                self.current[stored.space] = adopted
                await adopted.container.open()
            else:
                self._store.containers.remove(stored.space)
        await self._stop_all(each for each in found if each.instance not in self.running)
        for folder in list(self._runtime.folders.link("").glob("*")):
            if folder.name not in self.running:  # A crash left it, with a pod's credential.
                await asyncio.to_thread(remove_tree, folder)

    async def close(self) -> None:
        with suppress(DiskFull):
            self._store.containers.clear()
        for running in list(self.running.values()):
            await running.container.close()
        self.running.clear()
        with suppress(JobFailed, DiskFull):  # A runner with no bot ends by itself.
            await self._stop_all(await self._listed())

    async def admit(
        self, space: Space, revision: StoredRevision, on_wait: Callable[[], None]
    ) -> Running:
        """A container that has yet to start. At the limit, the longest idle one gives way."""
        if self._admitting.locked() and not self._idle():
            on_wait()
        async with self._admitting:
            while len(self.running) >= self._most:
                if idle := self._idle():
                    await self.stop(min(idle, key=self._need))
                else:
                    on_wait()
                    self._freed.clear()
                    await self._freed.wait()
            return self.add(space, revision)

    def add(self, space: Space, revision: StoredRevision) -> Running:
        """Even beyond the limit, since a switch must wait for nobody."""
        name = name_of(space)
        slot = next(n for n in itertools.count(1) if instance_name(name, n) not in self.running)
        boot = self._store.agents.next_boot(space.agent, revision.id)
        return self._add(self._record(space, slot, boot, revision.id), revision)

    def link(self, space: Space) -> Link | None:
        """Only while its current container is healthy."""
        running = self.current.get(space)
        return running.container.link if running else None

    def spaces(self) -> set[Space]:
        """Those that have a container."""
        return {each.space for each in self.running.values()}

    def of_space(self, space: Space) -> list[Running]:
        return [each for each in self.running.values() if each.space == space]

    def make_current(self, running: Running) -> None:
        if (old := self.current.get(running.space)) not in (None, running):
            self.replace(old)
        self.current[running.space] = running
        self._store.containers.save(
            self._record(running.space, running.container.slot, running.boot, running.revision.id)
        )

    def follow(self, running: Running, *, back: bool = False) -> None:
        """Bring it in line with the live revision, or have it replaced."""
        live = self._store.agents.live(running.space.agent)
        old, new = running.revision.content, self.shares.of(running.space, live.content)
        kept = list(map(without_rules, new.servers))
        running.container.follow(
            [s.name for s in old.servers if without_rules(s) in kept], new.hosts
        )
        if needs_restart(old, new):
            self.replace(running)
            if lost := taken_away(old, new, back=back):
                self.end_soon(running, f"an admin's change took away {lost}")
        elif self.current.get(running.space) is running:
            running.revision = replace(live, content=new)
            self.make_current(running)

    def replace(self, running: Running) -> None:
        """It takes no more calls, and stops when it has none."""
        self._set_aside(running)
        if not running.calls:
            self._tasks.ensure(("stop", running), lambda: self.stop(running))

    def renew_secrets(self) -> None:
        """An isolated server whose secret was set anew or removed starts again at its next call."""
        for space, running in list(self.current.items()):
            if running.secrets != self._stamp(space, running.revision.content):
                self.replace(running)

    def _stamp(self, space: Space, content: Revision) -> str:
        servers = content.servers if space.server else ()
        return self._runtime.vault.stamp(name for each in servers for name in secrets_of(each))

    def end_soon(self, running: Running, why: str) -> None:
        """Unless its calls end first."""

        async def end() -> None:
            await asyncio.sleep(_GRACE_SECONDS)
            await self.stop(running, why)

        if running.calls and not self._tasks.is_running(("grace", running)):
            self._tasks.ensure(("grace", running), end)

    @contextmanager
    def in_use(self, running: Running) -> Iterator[None]:
        running.calls += 1
        try:
            yield
        finally:
            running.calls -= 1
            running.last_used = time.monotonic()
            self._freed.set()
            if not running.calls and self.current.get(running.space) is not running:
                self.replace(running)

    async def stop(self, running: Running, why: str = "") -> None:
        """If Docker is away, it is left to the clean-up, or to the next start under its name."""
        key = ("stopping", running)
        is_there = self.running.get(running.container.instance) is running
        if is_there and not self._tasks.is_running(key):
            self._set_aside(running)
            # In a task of its own, so that a caller who is cancelled leaves nothing half done.
            self._tasks.ensure(key, lambda: self._stop(running, why))
        await self._tasks.wait(key)

    async def _stop(self, running: Running, why: str) -> None:
        with suppress(JobFailed):
            await running.container.stop(why, alone=len(self.of_space(running.space)) == 1)
        await running.container.close()
        del self.running[running.container.instance]
        self._tasks.cancel(("grace", running))
        self._freed.set()

    def _set_aside(self, running: Running) -> None:
        if self.current.get(running.space) is running:
            self._store.containers.remove(running.space)
            del self.current[running.space]

    def _record(self, space: Space, slot: int, boot: str, revision: int) -> StoredContainer:
        content = self._store.agents.revision(revision).content
        return StoredContainer(space, slot, boot, revision, self.shares.fingerprint(space, content))

    def _add(self, stored: StoredContainer, revision: StoredRevision) -> Running:
        space = stored.space
        content = self.shares.of(space, revision.content)
        container = Container(
            self._runtime, name_of(space), space, lambda: self._on_lost(space), stored.slot
        )
        stamp = self._stamp(space, content)
        container.expect(stored.boot, content.servers, content.hosts, approved=True)
        if self._runtime.team_mode and not space.server:  # The client costs 60 MB in each space.
            known = partial(self._store.agents.server_tools, space.agent)
            container.dormant = {server.name for server in content.servers if known(server.name)}
        running = Running(space, container, stored.boot, replace(revision, content=content), stamp)
        self.running[container.instance] = running
        return running

    def _idle(self) -> list[Running]:
        return [each for each in self.running.values() if not each.calls]

    def _need(self, running: Running) -> tuple[bool, bool, float]:
        is_current = self.current.get(running.space) is running
        return is_current, running.space in self.turns, running.last_used

    async def _listed(self) -> tuple[ContainerStatus, ...]:
        listed = await self._runtime.jobs.run(ListContainers(sandbox=self._runtime.sandbox))
        return listed.containers

    async def _stop_all(self, containers: Iterable[ContainerStatus]) -> None:
        in_use = {each.container.name for each in self.running.values()}
        stops = {
            Stop(
                sandbox=self._runtime.sandbox,
                name=each.name,
                slot=each.slot if each.name in in_use else None,
            )
            for each in containers
        }
        await asyncio.gather(*map(self._runtime.jobs.run, stops))
