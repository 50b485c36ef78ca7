"""Brings a space's container up: builds its image if need be, starts it, and counts crashes."""

import asyncio
import logging
import time
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Progress
from selfwright_bot.containers.container import Unhealthy
from selfwright_bot.containers.images import LiveImages
from selfwright_bot.containers.link import Link
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.pool import ContainerPool, Running
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.server_state import tidy_workspace
from selfwright_bot.containers.shares import Shares
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.events import AgentKeepsCrashing, Publish
from selfwright_bot.domain.secrets import secrets_of
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.store.store import Store
from selfwright_workers.jobs import UNSCHEDULABLE, ImageMissing, JobFailed, ListContainers, Outage

log = logging.getLogger(__name__)

MOST_CRASHES = 3
_MOST_KILLED_STARTS = 5
_MOST_BUILDS = 3
_CRASH_WINDOW_SECONDS = 600
_RECONNECT_SECONDS = 3
_RETRY_SECONDS = 10
_BUILDING = "Building the agent's environment first. This can take a few minutes."
_NO_ROOM = "All containers are busy. Waiting for one to be free."


@dataclass
class WakeState:
    """What we know of a space beyond its container."""

    waking: asyncio.Lock = field(default_factory=asyncio.Lock)
    crashes: list[float] = field(default_factory=list)
    failure: JobFailed | None = None  # Why it is down.
    retry_at: float = 0
    watchers: list[Progress] = field(default_factory=list)

    def tell(self, text: str) -> None:
        for watcher in self.watchers:
            watcher(text)


class Waker:
    def __init__(
        self,
        runtime: Runtime,
        store: Store,
        pool: ContainerPool,
        shares: Shares,
        images: LiveImages,
        memory: Memory,
        publish: Publish,
    ) -> None:
        self.states: defaultdict[Space, WakeState] = defaultdict(WakeState)
        self._runtime = runtime
        self._store = store
        self._pool = pool
        self._shares = shares
        self._images = images
        self._memory = memory
        self._publish = publish

    def spaces_of(self, agent: str) -> set[Space]:
        """Those that have a container, or want one. Its isolated servers' are among them."""
        known = {*self.states, *self._pool.spaces()}
        return {space for space in known if space.agent == agent}

    async def awake(self, space: Space) -> Running:
        state = self.states[space]
        async with state.waking:
            try:
                running = await self._bring_up(space)
            except JobFailed as failure:
                rest = 0 if isinstance(failure, Outage) else _RETRY_SECONDS  # That has waited.
                state.failure, state.retry_at = failure, time.monotonic() + rest
                if failure.summary == UNSCHEDULABLE:
                    await self._unpin(space)
                raise
            state.failure = None
            return running

    async def _unpin(self, space: Space) -> None:
        """An open workspace holds its containers to one node, which may be the one that is full."""
        workspaces, linked = self._runtime.workspaces, filter(self._pool.link, self._pool.spaces())
        if (workspace := workspaces.of(space)) not in map(workspaces.of, linked):
            await workspace.close()

    async def _bring_up(self, space: Space) -> Running:
        kills = builds = 0
        while True:
            agent = self._store.agents.get(space.agent)
            if agent.retired:
                raise JobFailed(f"{agent.id} is retired.")
            running = self._pool.current.get(space)
            if running and running.revision.id != agent.revision:
                self._pool.follow(running)
                continue
            if running and running.container.link:
                return running
            was_running = running is not None
            running = running or await self._admit(space)
            try:
                with self._pool.in_use(running):
                    await self._connect(running, was_running)
            except ImageMissing:
                if (builds := builds + 1) > _MOST_BUILDS:
                    raise  # Such as when the nodes pull from another registry than builds push to.
                await self._build(space)
            except Unhealthy as crash:
                if crash.was_killed and (kills := kills + 1) <= _MOST_KILLED_STARTS:
                    continue  # No fault of its revision, unless that kills itself at each start.
                # Someone who waits gets one start.
                if self._keeps_crashing(space, crash) and not (
                    was_running and space in self._pool.turns
                ):
                    raise

    async def _admit(self, space: Space) -> Running:
        live = self._store.agents.live(space.agent)
        if space.server:
            self._require_startable(space, live)
        live = live if live.image else await self._build(space)
        return await self._pool.admit(space, live, partial(self.states[space].tell, _NO_ROOM))

    def _require_startable(self, own: Space, live: StoredRevision) -> None:
        if not (servers := self._shares.of(own, live.content).servers):
            raise JobFailed(f"The server {own.server} was removed or changed just now.")
        try:
            self._runtime.vault.require(secrets_of(servers[0]))
        except Refused as unset:
            raise JobFailed(str(unset)) from None

    async def _build(self, space: Space) -> StoredRevision:
        tell = self.states[space].tell
        return await self._images.built(space.agent, lambda line: tell(f"{_BUILDING}\n{line}"))

    async def _connect(self, running: Running, was_running: bool) -> None:
        """If that fails it is stopped, so that it counts as no further crash."""
        try:
            if was_running:
                await running.container.connected(_RECONNECT_SECONDS)
            else:
                self._pool.make_current(running)
                await self.start(running)
        except Unhealthy as crash:
            listed = await self._runtime.jobs.run(ListContainers(sandbox=self._runtime.sandbox))
            ours = [
                each for each in listed.containers if each.instance == running.container.instance
            ]
            crash.was_killed = all(each.was_killed for each in ours)
            how = "was killed" if crash.was_killed else "crashed"
            space = running.space
            who = f"server {space.server} of" if space.server else "agent"
            log.warning("The %s %s %s: %s", who, space.agent, how, public_words(space, crash))
            await self._pool.stop(running)
            raise
        except BaseException:
            if not was_running:
                self._pool.replace(running)
            raise

    async def start(self, running: Running) -> Link:
        workspace = self._runtime.workspaces.of(running.space)
        await self._memory.prepare(running.space, running.revision.content)
        await tidy_workspace(workspace, running.space.agent, self._shares)
        is_builder = self._store.agents.get(running.space.agent).role == "builder"
        return await running.container.start(running.revision, draft=is_builder)

    def _keeps_crashing(self, space: Space, crash: Unhealthy) -> bool:
        state, now = self.states[space], time.monotonic()
        recent = [at for at in state.crashes if now - at < _CRASH_WINDOW_SECONDS]
        state.crashes = [*recent, now]
        keeps_crashing = len(state.crashes) >= MOST_CRASHES
        if keeps_crashing and not (space.server or self._is_alone_in_it(space)):
            self._publish(AgentKeepsCrashing(space.agent, public_words(space, crash)))
        return keeps_crashing

    def _is_alone_in_it(self, space: Space) -> bool:
        """Others are up and have never crashed, so it is no reason to roll back for everybody."""
        others = {each for each in self.spaces_of(space.agent) if not each.server} - {space}
        is_up = any(each.is_private and self._pool.link(each) for each in others)
        return space.is_private and is_up and not any(self.states[o].crashes for o in others)


def public_words(space: Space, failure: JobFailed) -> str:
    """A private container's last output is for that space alone."""
    return failure.summary if space.is_private else str(failure)
