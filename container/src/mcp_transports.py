"""The two ways to reach an MCP server. Both keep what it last said, to explain a failure."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio.abc
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

import files
import mcp_code
import mcp_home
import processes

_MESSAGE_BYTES = 32_000_000
_GRACE_SECONDS = 0.5
_PROBE_SECONDS = 5
_OLD_TRANSPORT = (
    "That address speaks the older HTTP+SSE transport, which is not supported. Give the server's "
    "Streamable HTTP address, which usually ends in /mcp, or its npm or PyPI package."
)


class Failed(Exception):
    """A server's failure, in words for an admin."""


class Remote:
    """A server behind the bot's proxy, which knows its real address and adds its headers."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._url: str = spec["url"]
        self.last_words = ""

    def is_to_blame(self, error: BaseException) -> bool:
        """True for what the SDK makes of an HTTP error. It keeps neither status nor body."""
        return str(error) in ("Server returned an error response", "Not Found")

    @asynccontextmanager
    async def open(self, on_close: Callable[[], None]) -> AsyncIterator[Any]:
        self.last_words = ""
        async with (
            httpx2.AsyncClient(
                proxy=os.environ["http_proxy"],
                trust_env=False,
                timeout=None,
                event_hooks={"response": [self._inspect]},
            ) as http,
            streamable_http_client(
                self._url,
                http_client=http,
                terminate_on_close=False,  # We leave only a server in trouble, which might hang us.
                max_sse_event_size=_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        if not response.is_error:
            self.last_words = ""
            return
        body = " ".join((await response.aread())[:4000].decode(errors="replace").split())
        status = f"HTTP {response.status_code} {response.reason_phrase}"
        self.last_words = status if body.rstrip(".") in status else f"{status}: {body}"
        is_first = "mcp-session-id" not in response.request.headers
        if is_first and response.status_code in (400, 404, 405) and await self._speaks_sse():
            self.last_words = _OLD_TRANSPORT
        # The protocol says 404 for a forgotten session, but many servers say 400.
        if response.status_code == 400 and re.search(r"(?i)session[ -]?id|not initialized", body):
            response.status_code = 404 if "mcp-session-id" in response.request.headers else 400

    async def _speaks_sse(self) -> bool:
        """Such a server answers a GET by naming the address to post to."""
        with suppress(httpx2.HTTPError, TimeoutError):
            async with (
                asyncio.timeout(_PROBE_SECONDS),
                httpx2.AsyncClient(proxy=os.environ["http_proxy"], trust_env=False) as http,
                http.stream("GET", self._url, headers={"Accept": "text/event-stream"}) as answer,
            ):
                start = await anext(answer.aiter_bytes(), b"")
                return re.search(rb"(?m)^event: ?endpoint", start) is not None
        return False


class Process:
    """A server on stdio. The SDK's own transport hides its exit, and leaves its children behind."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._spec = spec
        self._child: _Child | None = None

    @property
    def last_words(self) -> str:
        return self._child.last_words() if self._child else ""

    def is_to_blame(self, error: BaseException) -> bool:
        return False

    @asynccontextmanager
    async def open(self, on_close: Callable[[], None]) -> AsyncIterator[Any]:
        argv = self._spec["argv"]
        child = self._child = _Child(on_close)
        with mcp_home.opened(self._spec) as home:
            try:
                copy = Path(home, ".code")
                argv, env = mcp_code.from_a_copy(argv, self._env(home), copy)
            except OSError as error:
                raise Failed(f"Could not copy its code to {copy}: {error.strerror}.") from None
            try:
                process, _ = await asyncio.get_running_loop().subprocess_exec(
                    lambda: child, *argv, cwd=home, env=env, start_new_session=True
                )
            except OSError as error:
                raise Failed(f"Could not start {argv[0]}: {error.strerror}.") from None
            processes.make_expendable(process.get_pid())
            try:
                yield child.incoming, child
            finally:
                try:
                    child.stdin.close()  # The protocol's way of asking it to exit.
                    await asyncio.wait([child.exited], timeout=_GRACE_SECONDS)
                finally:
                    child.dismissed = not child.exited.done()
                    processes.kill_session(process.get_pid())
                    process.close()

    def _env(self, home: str) -> dict[str, str]:
        env = {}
        for name, value in os.environ.items():
            parts = [p for p in value.split(":") if not Path(p).is_relative_to(files.WORKSPACE)]
            if parts and not name.startswith("SELFWRIGHT_"):
                env[name] = ":".join(parts)
        own = self._spec.get("env") or {}
        own = {name: v if isinstance(v, str) else json.dumps(v) for name, v in own.items()}
        if "NODE_OPTIONS" in own:  # Ours lead Node to the proxy.
            own["NODE_OPTIONS"] = f"{env.get('NODE_OPTIONS', '')} {own['NODE_OPTIONS']}".strip()
        return {**env, **mcp_home.variables(home, self._spec["argv"]), **own}


class _Child(asyncio.SubprocessProtocol, anyio.abc.ObjectSendStream[SessionMessage]):
    """One run of a server: the events of its process, and the stream that writes to it."""

    def __init__(self, on_close: Callable[[], None]) -> None:
        self._on_close = on_close
        self._deliver, self.incoming = anyio.create_memory_object_stream[SessionMessage](10_000)
        self._stdout = bytearray()
        self._stderr = b""
        self._loop = asyncio.get_running_loop()
        self.exited = self._loop.create_future()
        self.dismissed = False

    def connection_made(self, transport: Any) -> None:
        self._process: asyncio.SubprocessTransport = transport
        self.stdin: asyncio.WriteTransport = transport.get_pipe_transport(0)

    async def send(self, item: SessionMessage) -> None:
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        if not self.stdin.is_closing():
            self.stdin.write(line.encode() + b"\n")

    async def aclose(self) -> None:
        self.stdin.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-8192:]
            return
        self._stdout += data
        if b"\n" in data:
            *lines, self._stdout = self._stdout.split(b"\n")
            for line in lines:
                # Servers print banners and logs here too, which are no reason to give up.
                with suppress(Exception):
                    message = json.loads(line.decode("utf-8-sig", "replace"))
                    parsed = jsonrpc_message_adapter.validate_python(message, by_name=False)
                    self._deliver.send_nowait(SessionMessage(parsed))
        elif len(self._stdout) > _MESSAGE_BYTES:
            self._stdout.clear()
            self._stderr = f"It sent a message of over {_MESSAGE_BYTES:,} bytes.".encode()
            self._close()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._loop.call_later(_GRACE_SECONDS, self._close)

    def process_exited(self) -> None:
        self.exited.set_result(None)
        self._loop.call_later(_GRACE_SECONDS, self._close)  # A child of its may hold the pipes.

    def connection_lost(self, exc: Exception | None) -> None:
        self._close()

    def _close(self) -> None:
        on_close, self._on_close = self._on_close, lambda: None
        self._deliver.close()
        on_close()

    def last_words(self) -> str:
        lines = [
            line for line in self._stderr.decode(errors="replace").splitlines() if line.strip()
        ]
        if lines and lines[-1].startswith("Node.js v"):  # It signs off a crash with its version.
            lines = [line for line in lines if re.match(r"\w*Error\b", line)] or lines[:-1]
        if lines:
            return re.sub(r"\x1b\[[0-9;]*m", "", lines[-1]).strip()
        if self.exited.done() and not self.dismissed:
            return f"It exited with status {self._process.get_returncode()} and no message."
        return ""
