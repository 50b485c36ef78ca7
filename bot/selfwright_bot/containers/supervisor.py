"""Gives each space a container on its agent's live revision, awake while it is needed."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

from selfwright_bot.base.settings import Settings
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.base.types import Progress
from selfwright_bot.containers import catalog
from selfwright_bot.containers.container import TRIAL, ServerHealth, Unhealthy
from selfwright_bot.containers.frames import RunnerState
from selfwright_bot.containers.images import LiveImages
from selfwright_bot.containers.link import Link
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.pool import ContainerPool, Running
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.server_state import tidy_server_state
from selfwright_bot.containers.shares import Shares, server_space
from selfwright_bot.containers.waking import Waker
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.edits import needs_restart
from selfwright_bot.domain.events import Publish
from selfwright_bot.domain.servers import without_rules
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.store.store import Store
from selfwright_memory.folder import remove_tree
from selfwright_workers.jobs import NODE_DOWN, JobFailed, Outage

STATES = ("asleep", "starting", "awake", "working", "down")
SERVER_STATES = ("asleep", "starting", "connected", "failed")


class Supervisor:
    def __init__(
        self,
        settings: Settings,
        runtime: Runtime,
        store: Store,
        images: LiveImages,
        memory: Memory,
        tasks: Tasks,
        publish: Publish,
    ) -> None:
        self.shares = Shares(store.agents, team_mode=runtime.team_mode)
        self.pool = ContainerPool(
            runtime, store, self.shares, tasks, settings.awake_spaces, self._recover_soon
        )
        self._idle_seconds = settings.idle_minutes * 60
        self._wakes_at_first_call = settings.mode == "team"
        self._runtime = runtime
        self._store = store
        self._tasks = tasks
        self._waker = Waker(runtime, store, self.pool, self.shares, images, memory, publish)
        self._spaces = self._waker.states
        self.spaces_of = self._waker.spaces_of

    async def open(self) -> None:
        await self.pool.open()
        for leftover in list(self._runtime.folders.agents.glob(f"{TRIAL}*")):
            await asyncio.to_thread(remove_tree, leftover)
        for agent in self._store.agents.retired():
            await self._runtime.workspaces.remove(Space(agent))
        await tidy_server_state(self._runtime.workspaces, self._store.agents, self.shares)

    def dismiss(self, agent: str) -> None:
        """Remove a retired agent's containers and files."""

        async def remove() -> None:
            if self._store.agents.get(agent).retired:  # Or the transaction has failed.
                await self.put_to_sleep(self.spaces_of(agent), "the agent was retired")
                await self._runtime.workspaces.remove(Space(agent))

        self._tasks.ensure(("dismissal", agent), remove)

    async def put_to_sleep(self, spaces: Collection[Space], why: str) -> None:
        """`why` is for the calls that this cuts short."""
        for space in spaces:
            state = self._spaces[space]
            async with state.waking:
                state.failure, state.retry_at = None, 0
                for running in self.pool.of_space(space):
                    await self.pool.stop(running, why)

    def state(self, space: Space) -> str:
        """One of `STATES`."""
        if self.pool.link(space):
            return "working" if space in self.pool.turns else "awake"
        if self._spaces[space].waking.locked():
            return "starting"
        return "down" if self._spaces[space].failure else "asleep"

    def failure(self, space: Space) -> JobFailed | None:
        """Why it is down, if it is."""
        return self._spaces[space].failure

    def may_retry(self, space: Space) -> bool:
        """False for a short while after a start has failed."""
        return self._spaces[space].retry_at <= time.monotonic()

    def server_health(self, space: Space, person: str = "") -> dict[str, ServerHealth]:
        """Of the servers that this person's turns in this space would call."""
        running = self.pool.current.get(space)
        health = running.container.server_health() if running else {}
        for server in self.shares.isolated(space.agent):
            health[server.name] = self._health_of(server_space(space.agent, server, person))
        return health

    def _health_of(self, own: Space) -> ServerHealth:
        if self.pool.link(own):
            health = self.pool.current[own].container.server_health()
            return health.get(own.server, ServerHealth("starting"))
        # Only its owner's call starts a personal one, and no model calls what is said to be down.
        if (failure := self.failure(own)) and not (own.is_private and self.may_retry(own)):
            return ServerHealth("failed", failure.summary)
        return ServerHealth("starting" if self.state(own) == "starting" else "asleep")

    def stop_commands(self, space: Space, conversation: int) -> None:
        """End what that conversation has left running."""
        for running in self.pool.of_space(space):
            if running.container.link:
                running.container.link.stop(str(conversation))

    def reconcile(self) -> None:
        self.pool.renew_secrets()
        for space, running in self.pool.current.items():
            if not running.container.link or self._is_idle(running):
                self._recover_soon(space)
            elif space.server:
                catalog.remember(self._store.agents, running)

    @contextmanager
    def needed(self, space: Space, progress: Progress) -> Iterator[None]:
        """Keep it awake meanwhile. `progress` hears of what it has to wait for."""
        self.pool.turns[space] += 1
        self._spaces[space].watchers.append(progress)
        try:
            yield
        finally:
            self._spaces[space].watchers.remove(progress)
            self.pool.turns[space] -= 1
            if not self.pool.turns[space]:
                del self.pool.turns[space]
            if running := self.pool.current.get(space):
                running.last_used = time.monotonic()

    async def tools(self, space: Space) -> RunnerState:
        """What it is offered. Where that is known, a container that sleeps is left to sleep."""
        state, isolated = await self._own_tools(space), self.shares.isolated(space.agent)
        for server in isolated:
            if not server.login:  # Making the login starts such a server.
                self._look_after(server_space(space.agent, server))
        return catalog.with_servers(state, [server.name for server in isolated])

    def _look_after(self, own: Space) -> None:
        """No call would start a server that is known to be down, or whose tools are unknown."""

        async def wake() -> None:
            with suppress(JobFailed):  # It shows in /status.
                await self._waker.awake(own)

        if running := self.pool.current.get(own):
            catalog.remember(self._store.agents, running)
        elif self.may_retry(own) and (
            self.failure(own) or not self._store.agents.server_tools(own.agent, own.server)
        ):
            self._tasks.ensure(("container", own), wake)

    async def _own_tools(self, space: Space) -> RunnerState:
        agents = self._store.agents
        if self._wakes_at_first_call and not (self.pool.link(space) or self.failure(space)):
            if team := self.pool.current.get(space.team):
                catalog.remember(self._store.agents, team)
            live = agents.live(space.agent)
            names = [server.name for server in self.shares.of(space, live.content).servers]
            if known := catalog.recalled(agents, space.agent, live.id, names):
                return known
        running = await self._waker.awake(space)
        catalog.remember(self._store.agents, running)
        assert running.container.link
        state, health = running.container.link.state, running.container.server_health()
        unheard = health.keys() - {server.name for server in state.servers}
        names = [name for name in sorted(unheard) if health[name].status != "failed"]
        return catalog.with_servers(state, names)

    async def learn_tools(self, agent: str) -> None:
        """Ahead of the first message, which then need not wait for a container."""
        if self._wakes_at_first_call:
            await self.tools(Space(agent))

    @asynccontextmanager
    async def link(self, space: Space, server: str = "") -> AsyncIterator[Link]:
        """Wake it if need be, and keep that container. Raises `JobFailed` if it is down."""
        running = await self._waker.awake(space)
        link = running.container.link
        assert link
        with self.pool.in_use(running):
            await running.container.network.lend_certificate()
            if server and (space.server or self._wakes_at_first_call):
                # This call may be what starts it. If it fails, the runner says why.
                with suppress(Unhealthy):
                    await running.container.require(link, [server])
            yield link
        if space.server and self.pool.current.get(space) is running:
            catalog.remember(self._store.agents, running)

    @asynccontextmanager
    async def switch(
        self, agent: str, candidate: StoredRevision, *, back: bool
    ) -> AsyncIterator[None]:
        """Start the candidate beside what runs. If it is healthy, the body makes it live."""
        live, started = self._store.agents.live(agent).content, []
        isolated = self.shares.isolated(agent, candidate.content)
        apart = [server_space(agent, server) for server in isolated if not server.login]
        with ExitStack() as held:
            for space in (Space(agent), *apart):
                old, new = self.shares.of(space, live), self.shares.of(space, candidate.content)
                had = list(map(without_rules, old.servers))
                added = [each.name for each in new.servers if without_rules(each) not in had]
                if added or (needs_restart(old, new) and not space.server):
                    held.enter_context(self.pool.in_use(fresh := self.pool.add(space, candidate)))
                    try:
                        await fresh.container.require(await self._waker.start(fresh), added)
                        started.append(fresh)
                    except Outage as outage:  # An undo waits for no machine that may never return.
                        if not (back and outage.summary == NODE_DOWN):
                            raise
            yield
            for fresh in started:
                catalog.remember(self._store.agents, fresh)
                if not self._spaces[fresh.space].waking.locked():
                    self.pool.make_current(fresh)
        for space in self.spaces_of(agent):
            if needs_restart(self.shares.of(space, live), self.shares.of(space, candidate.content)):
                state = self._spaces[space]
                state.crashes, state.failure, state.retry_at = [], None, 0
        for running in list(self.pool.running.values()):
            if self._store.agents.get(running.space.agent).owner == agent:
                self.pool.follow(running, back=back)

    def _is_idle(self, running: Running) -> bool:
        is_needed = running.calls or running.space in self.pool.turns
        return not is_needed and time.monotonic() - running.last_used > self._idle_seconds

    def _recover_soon(self, space: Space) -> None:
        async def recover() -> None:
            if (running := self.pool.current.get(space)) and self._is_idle(running):
                await self.pool.stop(running)
            elif running and not self._spaces[space].waking.locked():
                with suppress(JobFailed):  # It shows in /status, and to whoever writes next.
                    await self._waker.awake(space)

        self._tasks.ensure(("container", space), recover)
