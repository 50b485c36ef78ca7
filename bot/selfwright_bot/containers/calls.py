"""Runs a tool call in the container that serves it: the caller's own, or an isolated server's."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from selfwright_bot.base.types import Json, Progress
from selfwright_bot.containers.frames import Interrupted, RunnerState, TextBlock, ToolResult
from selfwright_bot.containers.lanes import OnWait
from selfwright_bot.containers.link import Files
from selfwright_bot.containers.shares import server_of
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.containers.workspaces import Workspaces
from selfwright_bot.domain.agents import Space
from selfwright_memory.folder import FileRefused
from selfwright_memory.space_files import SpaceFiles
from selfwright_memory.workspace import MOUNT, TOOL_OUTPUT
from selfwright_workers.jobs import JobFailed

_STARTING_SECONDS = 20  # How long a call waits for its server.

# Given a container's tools as they are at the call, it may answer in the server's place.
Check = Callable[[RunnerState], ToolResult | None]


class ContainerCalls:
    def __init__(self, supervisor: Supervisor, workspaces: Workspaces) -> None:
        self._supervisor = supervisor
        self._workspaces = workspaces

    async def run(
        self,
        tool: str,
        input: Json,
        space: Space,
        person: str,
        conversation: str,
        check: Check,
        on_wait: OnWait = lambda waits: None,
        progress: Progress = lambda line: None,
    ) -> ToolResult:
        """Raises `JobFailed` if the space's own container is down. A server's is only an error."""
        serving = self._supervisor.shares.serving(tool, space, person)
        if not serving.server:
            return await self._call(serving, tool, input, conversation, check, on_wait, progress)
        files = Files(f"{MOUNT}/{TOOL_OUTPUT}")
        try:
            with self._supervisor.needed(serving, progress):
                result = await self._call(
                    serving, tool, input, conversation, check, on_wait, progress, files
                )
        except JobFailed as failure:
            said = f"Nothing was done. The server {serving.server} can't start. {failure.summary}"
            return ToolResult.of(said, is_error=True)
        if isinstance(result, Interrupted):
            result.is_a_servers = True
            return result
        if files.received:
            try:
                await self._workspaces.of(space).run(SpaceFiles.add_outputs, files.received)
            except (FileRefused, JobFailed) as why:
                result.content.append(TextBlock(text=f"[Selfwright] Not saved after all. {why}"))
        return result

    async def _call(
        self,
        space: Space,
        tool: str,
        input: Json,
        conversation: str,
        check: Check,
        on_wait: OnWait,
        progress: Progress,
        files: Files | None = None,
    ) -> ToolResult:
        async with self._supervisor.link(space, server_of(tool)) as link:
            if server := server_of(tool):
                # If it has failed, or is still starting after this, the runner says so.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_STARTING_SECONDS):
                        await link.started([server])
                if withheld := check(link.state):
                    return withheld
            return await link.call(tool, input, conversation, on_wait, files, progress)
