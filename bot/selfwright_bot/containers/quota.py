"""Keeps each space from filling the host's disk. It measures, since a folder has no hard limit."""

import shutil
import time
from contextlib import suppress
from functools import partial

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.containers.workspaces import Workspaces
from selfwright_bot.domain.agents import Space, mention, title
from selfwright_memory.space_files import SpaceFiles
from selfwright_memory.workspace import excess
from selfwright_workers.folders import Folders
from selfwright_workers.jobs import JobFailed

_SECONDS_BETWEEN = 4
_SECONDS_AT_REST = 600
_REST = 20  # Times as long as measuring took, so that a million files don't keep a core busy.
_LEEWAY = 100_000_000  # For notes, and for what tidying up takes.


class Quota:
    def __init__(
        self,
        folders: Folders,
        supervisor: Supervisor,
        workspaces: Workspaces,
        outbox: Outbox,
        tasks: Tasks,
    ) -> None:
        self._folders = folders
        self._supervisor = supervisor
        self._workspaces = workspaces
        self._outbox = outbox
        self._tasks = tasks
        self._due: dict[Space, float] = {}
        self._measured: dict[Space, tuple[float, int]] = {}  # When, and the disk's least use since.
        self._ceilings: dict[Space, int] = {}  # Of those that are over. Beyond it they are stopped.

    def reconcile(self) -> None:
        """A space at rest is left alone, unless the disk fills up: a hundred would add up."""
        now, agents = time.monotonic(), self._folders.agents
        used = shutil.disk_usage(agents).used if agents.exists() else 0
        pool = self._supervisor.pool
        for running in pool.running.values():
            space = running.space
            if not running.container.link or self._due.get(space, 0) > now:
                continue
            then, least = self._measured.get(space, (0, used))
            is_busy = running.calls or space in pool.turns
            at_rest = not is_busy and running.last_used < then and space not in self._ceilings
            if at_rest and used < least + _LEEWAY and now < then + _SECONDS_AT_REST:
                self._measured[space] = then, min(least, used)
            else:
                self._due[space], self._measured[space] = float("inf"), (now, used)
                self._tasks.ensure(("quota", space), partial(self._enforce, space))

    async def warning(self, space: Space) -> str:
        """Costs nothing until the workspace is over. Then it looks again: files may be gone."""
        with suppress(JobFailed):
            if space in self._ceilings and (over := excess(await self._measure(space))):
                return f"{over} Delete files first. If it grows, your processes are stopped."
        return ""

    async def _enforce(self, space: Space) -> None:
        with suppress(JobFailed):  # Whoever uses it hears that it is out of reach.
            began = time.monotonic()
            try:
                size = await self._measure(space)
            finally:
                self._due[space] = began + max(_SECONDS_BETWEEN, (time.monotonic() - began) * _REST)
            await self._act_on(space, size)

    async def _act_on(self, space: Space, size: int) -> None:
        if not (over := excess(size)):
            self._ceilings.pop(space, None)
        elif space not in self._ceilings:
            self._ceilings[space] = size + _LEEWAY
            advice = "It takes no uploads. Ask it to delete files."
            if space.server:
                state = self._folders.server_state(space.agent, space.folder, space.server)
                where = state if state.exists() else f"servers/{space.server}/state, on its volume"
                advice = f"That is its own folder. Delete files in {where}."
            self._outbox.tell_admins(f"{_named(space)}: {over} {advice}")
        elif size <= self._ceilings[space]:
            self._ceilings[space] = min(self._ceilings[space], size + _LEEWAY)
        else:
            await self._supervisor.put_to_sleep(
                [space], "the workspace kept growing over its limit"
            )
            size = await self._measure(space)
            self._ceilings[space] = size + _LEEWAY
            self._outbox.tell_admins(
                f"{_named(space)} kept writing, so its processes were stopped. {excess(size)}"
            )

    async def _measure(self, space: Space) -> int:
        return await self._workspaces.of(space).run(SpaceFiles.measure, space.server)


def _named(space: Space) -> str:
    who = f"The server {space.server} of {mention(space.agent)}"
    who = who if space.server else title(space.agent)
    return f"{who}, in its private workspace for {space.audience}" if space.is_private else who
