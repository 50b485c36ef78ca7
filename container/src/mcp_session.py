"""Keeps one MCP server connected, and carries calls to it."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from mcp import Client, MCPError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types import METHOD_NOT_FOUND, CallToolResult, ToolListChangedNotification
from mcp_types import Tool as Listed
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

import mcp_content
import mcp_home
import mcp_paths
import mcp_tools
import trust
from calls import Content, Tool, ToolError, this_call
from mcp_progress import Progress
from mcp_transports import Failed, Process, Remote

START_SECONDS = 30
CALL_SECONDS = 120  # Without an answer or a report of progress.
LONGEST_CALL_SECONDS = 1800
PROGRESS_SECONDS = 2
FIRST_PAUSE_SECONDS = 1
STEADY_SECONDS = 20
_LONGEST_PAUSE_SECONDS = 120
_LIST_BYTES = 1_000_000
_UNKNOWN = "The outcome is unknown, and the call was not repeated. Check before you try it again."

Report = Callable[[str, str | None, list[Tool]], None]  # Status, error and tools.
Instruct = Callable[[str], None]  # Takes the server's instructions for the model.


class _FilesChanged(Exception):
    """What a server's stand-ins stood for may be there now, or it has new certificates to read."""


def run(
    spec: dict[str, Any],
    report: Report,
    stopped: futures.Future[None],
    instruct: Instruct = lambda words: None,
) -> None:
    async def until_stopped() -> None:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(Session(spec, report, instruct).keep_connected())
            await asyncio.wrap_future(stopped)
            task.cancel()

    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # It would log what servers send.
    asyncio.run(until_stopped())


class Session:
    def __init__(
        self, spec: dict[str, Any], report: Report, instruct: Instruct = lambda words: None
    ) -> None:
        self._spec = spec
        self._name: str = spec["name"]
        self._transport = Remote(spec) if spec.get("url") else Process(spec)
        self._report = report
        self._instruct = instruct
        self._missing: dict[str, Path] = {}  # While it runs on stand-ins for these paths.
        self._bundle: str | None = ""  # The certificates it began with. None once it is to end.
        self._calls = 0
        self._loop = asyncio.get_running_loop()
        self._client: Client | None = None
        self._stale = asyncio.Event()  # Set to have the tools listed again, which tests health too.
        self._settled = asyncio.Event()  # Unset while a lost session is being replaced.
        self._crashes = 0  # Since it last ran steadily.

    async def keep_connected(self) -> None:
        """Each change to the model's tools costs its cache, so they follow a server with a lag.

        After one crash it is only starting again. After a second it has failed, until it is steady.
        """
        pause = FIRST_PAUSE_SECONDS
        while True:
            began = time.monotonic()
            error = await self._connect_in_any_mode()
            if self._client is None and not isinstance(error, TimeoutError):
                error = await self._connect_on_stand_ins() or error
            was_connected, self._client = self._client is not None, None
            if was_connected and isinstance(error, SessionNotFoundError | _FilesChanged):
                self._settled.clear()
                continue
            if was_connected:
                steady = time.monotonic() - began > STEADY_SECONDS
                self._crashes = 1 if steady else self._crashes + 1
                if self._crashes == 1:
                    self._report("starting", None, [])
                    self._settled.clear()
                    pause = FIRST_PAUSE_SECONDS
                    continue
            self._report("failed", self._explain(error), [])
            self._settled.set()
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _connect_in_any_mode(self) -> BaseException:
        error = await self._connect("legacy")
        is_refused = self._transport.last_words.startswith(("HTTP 401", "HTTP 403"))
        if self._client is None and type(error) is MCPError and not is_refused:
            # Perhaps it speaks only the stateless protocol. To ask that first stalls old ones.
            error = await self._connect("auto")
        return error

    async def _connect_on_stand_ins(self) -> BaseException | None:
        """None unless it names paths that are missing, and starts without the real ones."""
        if not (missing := mcp_paths.missing(self._spec)):
            return None
        real = self._transport
        with suppress(OSError), mcp_paths.stood_in(self._spec, missing) as spec:
            self._transport, self._missing = Process(spec), missing
            try:
                error = await self._connect_in_any_mode()
            finally:
                self._transport, self._missing = real, {}
            return error if self._client else None
        return None

    def _files_changed(self) -> bool:
        moved = bool(self._missing) and mcp_paths.missing(self._spec) != self._missing
        return moved or self._bundle is None

    async def _connect(self, mode: str) -> BaseException:
        """Serve one connection until it fails. Returns why."""
        self._bundle = trust.refresh()
        try:
            async with (
                asyncio.timeout(START_SECONDS) as deadline,
                Client(
                    self._transport.open(on_close=self._stale.set),
                    mode=mode,
                    message_handler=self._on_message,
                    middleware=[mcp_tools.repair_listing],
                    validate_tool_results=False,
                ) as client,
                asyncio.TaskGroup() as group,
            ):
                if self._crashes > 1:
                    deadline.reschedule(self._loop.time() + STEADY_SECONDS + START_SECONDS)
                    await asyncio.sleep(STEADY_SECONDS)
                if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    group.create_task(self._listen(client))
                while True:
                    self._stale.clear()
                    tools = await self._list(client)
                    deadline.reschedule(None)
                    self._client = client
                    self._instruct(client.instructions or "")
                    self._report("connected", None, tools)
                    self._settled.set()
                    await self._stale.wait()
                    if self._files_changed():
                        raise _FilesChanged
                    deadline.reschedule(self._loop.time() + START_SECONDS)
        except Exception as error:
            return _cause(error)
        return Failed("The connection ended.")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._stale.set()

    async def _listen(self, client: Client) -> None:
        """In the stateless protocol, changes come only to those who ask."""
        offer = client.server_capabilities.tools
        pause = FIRST_PAUSE_SECONDS
        while offer and offer.list_changed:
            with suppress(MCPError, SubscriptionLost):
                async with client.listen(tools_list_changed=True) as changes:
                    self._stale.set()  # What changed while we weren't listening is not replayed.
                    async for _ in changes:
                        self._stale.set()
                        pause = FIRST_PAUSE_SECONDS
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _list(self, client: Client) -> list[Tool]:
        listed: dict[str, Listed] = {}
        cursors: list[str | None] = [None]
        size = 0
        while True:
            try:
                page = await client.list_tools(cursor=cursors[-1])
            except MCPError as error:
                if error.code == METHOD_NOT_FOUND and not client.server_capabilities.tools:
                    raise Failed("The server offers no tools.") from None
                raise
            listed |= {tool.name: tool for tool in page.tools}
            if (size := size + len(page.model_dump_json(exclude_none=True))) > _LIST_BYTES:
                raise Failed(f"Its tool list is over {_LIST_BYTES:,} bytes. Have it offer fewer.")
            if not page.next_cursor or page.next_cursor in cursors:
                break
            cursors.append(page.next_cursor)
        # Sorted, because a change of order would cost the model's cache.
        return [
            mcp_tools.adapt(self._name, listed[name], partial(self._call_from_thread, name))
            for name in sorted(listed)
        ]

    def _call_from_thread(self, tool: str, arguments: dict[str, Any]) -> Content:
        progress = Progress(CALL_SECONDS, LONGEST_CALL_SECONDS)
        call = asyncio.run_coroutine_threadsafe(self._call(tool, arguments, progress), self._loop)
        while not futures.wait([call], timeout=0.05).done:
            if line := progress.news(every=PROGRESS_SECONDS):
                this_call.progress(line)
            if call.cancelled() or self._loop.is_closed():
                raise ToolError(f"The server {self._name} was stopped. {_UNKNOWN}")
            if this_call.cancelled.is_set():
                call.cancel()
        return mcp_home.explained(self._spec, mcp_content.of(call.result()))

    async def _call(
        self, tool: str, arguments: dict[str, Any], progress: Progress
    ) -> CallToolResult:
        is_idle = self._client is not None and not self._calls
        if trust.refresh() not in ("", self._bundle) and self._spec.get("argv") and is_idle:
            self._bundle = None
        self._calls += 1
        try:
            async with progress.deadline():
                client = await self._connected()
                try:
                    return await client.call_tool(tool, arguments, None, progress.report)
                except SessionNotFoundError:
                    # It was turned away unread, so this is the one case that is safe to resend.
                    if self._client is client:
                        self._settled.clear()
                        self._stale.set()
                    client = await self._connected()
                    return await client.call_tool(tool, arguments, None, progress.report)
        except ToolError:
            raise
        except TimeoutError:
            why = progress.why_late()
        except Exception as error:
            if type(error) is MCPError and not self._transport.is_to_blame(error):
                raise ToolError(f"{self._name} answered with an error: {error}") from None
            why = f"failed during the call: {self._explain(error)}"
        finally:
            self._calls -= 1
        self._stale.set()
        raise ToolError(f"The server {self._name} {why}\n{_UNKNOWN}")

    async def _connected(self) -> Client:
        if self._files_changed():
            self._settled.clear()
            self._stale.set()
        await self._settled.wait()
        if self._client is None:
            raise ToolError(f"The server {self._name} is down, so nothing was done. Try later.")
        if self._missing:
            raise ToolError(
                f"Nothing was done. The server {self._name} needs {', '.join(self._missing)}, "
                "which this workspace lacks. Create or clone it here and call again, or use the "
                "server in a chat whose workspace has it."
            )
        return self._client

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, TimeoutError):
            return f"No answer within {START_SECONDS} s. {self._transport.last_words}".strip()
        if isinstance(error, ConnectionClosedError) or self._transport.is_to_blame(error):
            return self._transport.last_words or str(error)
        return str(error) or type(error).__name__


def _cause(error: BaseException) -> BaseException:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
