"""Keeps agents from filling the host's disk. It measures, since a folder has no hard limit."""

import asyncio
import shutil
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_workers.jobs import JobFailed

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
        self._due: dict[str, float] = {}
        self._measured: dict[str, tuple[float, int]] = {}  # When, and the disk's least use since.
        self._ceilings: dict[str, int] = {}  # Of those that are over. Beyond it they are stopped.

    def reconcile(self) -> None:
        """An agent at rest is left alone, unless the disk fills up: a hundred would add up."""
        if not self._agents_folder.exists():
            return
        now, used = time.monotonic(), shutil.disk_usage(self._agents_folder).used
        for agent, running in self._supervisor.agents.items():
            if not running.container.link or self._due.get(agent, 0) > now:
                continue
            then, least = self._measured.get(agent, (0, used))
            at_rest = not running.turns and running.last_used < then and agent not in self._ceilings
            if at_rest and used < least + _LEEWAY and now < then + _SECONDS_AT_REST:
                self._measured[agent] = then, min(least, used)
            else:
                self._due[agent], self._measured[agent] = float("inf"), (now, used)
                self._tasks.ensure(("quota", agent), partial(self._enforce, agent))

    async def warning(self, agent: str) -> str:
        """Costs nothing until the workspace is over. Then it looks again: files may be gone."""
        workspace = self._memory.workspace(agent)
        if workspace.excess:
            await asyncio.to_thread(workspace.measure)
        return workspace.excess and (
            f"{workspace.excess} Delete files first. If it grows, your processes are stopped."
        )

    async def _enforce(self, agent: str) -> None:
        workspace, began = self._memory.workspace(agent), time.monotonic()
        try:
            size = await asyncio.to_thread(workspace.measure)
        finally:
            self._due[agent] = began + max(_SECONDS_BETWEEN, (time.monotonic() - began) * _REST)
        if not workspace.excess:
            self._ceilings.pop(agent, None)
        elif agent not in self._ceilings:
            self._ceilings[agent] = size + _LEEWAY
            self._outbox.tell_admins(
                f"{agent}: {workspace.excess} It takes no uploads. Ask it to delete files."
            )
        elif size <= self._ceilings[agent]:
            self._ceilings[agent] = min(self._ceilings[agent], size + _LEEWAY)
        else:
            with suppress(JobFailed):  # Its next start replaces it.
                await self._supervisor.put_to_sleep(agent)
            self._ceilings[agent] = await asyncio.to_thread(workspace.measure) + _LEEWAY
            self._outbox.tell_admins(
                f"{agent} kept writing, so its processes were stopped. {workspace.excess}"
            )
