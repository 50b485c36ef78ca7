"""Keeps each space from filling the host's disk. It measures, since a folder has no hard limit."""

import asyncio
import shutil
import time
from functools import partial
from pathlib import Path

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.agents import Space, mention, title

_SECONDS_BETWEEN = 4
_SECONDS_AT_REST = 600
_REST = 20  # Times as long as measuring took, so that a million files don't keep a core busy.
_LEEWAY = 100_000_000  # For notes, and for what tidying up takes.


class Quota:
    def __init__(
        self,
        agents_folder: Path,
        supervisor: Supervisor,
        memory: Memory,
        outbox: Outbox,
        tasks: Tasks,
    ) -> None:
        self._agents_folder = agents_folder
        self._supervisor = supervisor
        self._memory = memory
        self._outbox = outbox
        self._tasks = tasks
        self._due: dict[Space, float] = {}
        self._measured: dict[Space, tuple[float, int]] = {}  # When, and the disk's least use since.
        self._ceilings: dict[Space, int] = {}  # Of those that are over. Beyond it they are stopped.

    def reconcile(self) -> None:
        """A space at rest is left alone, unless the disk fills up: a hundred would add up."""
        if not self._agents_folder.exists():
            return
        now, used = time.monotonic(), shutil.disk_usage(self._agents_folder).used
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
        workspace = self._memory.workspace(space)
        if workspace.excess:
            await asyncio.to_thread(workspace.measure)
        return workspace.excess and (
            f"{workspace.excess} Delete files first. If it grows, your processes are stopped."
        )

    async def _enforce(self, space: Space) -> None:
        workspace, began = self._memory.workspace(space), time.monotonic()
        try:
            size = await asyncio.to_thread(workspace.measure)
        finally:
            self._due[space] = began + max(_SECONDS_BETWEEN, (time.monotonic() - began) * _REST)
        if not workspace.excess:
            self._ceilings.pop(space, None)
        elif space not in self._ceilings:
            self._ceilings[space] = size + _LEEWAY
            advice = "It takes no uploads. Ask it to delete files."
            if space.server:
                advice = f"That is its own folder. Delete files in {workspace.folder.root}."
            self._outbox.tell_admins(f"{_named(space)}: {workspace.excess} {advice}")
        elif size <= self._ceilings[space]:
            self._ceilings[space] = min(self._ceilings[space], size + _LEEWAY)
        else:
            await self._supervisor.put_to_sleep(
                [space], "the workspace kept growing over its limit"
            )
            self._ceilings[space] = await asyncio.to_thread(workspace.measure) + _LEEWAY
            self._outbox.tell_admins(
                f"{_named(space)} kept writing, so its processes were stopped. {workspace.excess}"
            )


def _named(space: Space) -> str:
    who = f"The server {space.server} of {mention(space.agent)}"
    who = who if space.server else title(space.agent)
    return f"{who}, in its private workspace for {space.audience}" if space.is_private else who
