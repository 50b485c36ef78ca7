"""The Socket Mode connection.

The SDK's own client handles each event in a task of its own, so not in order, and retries a bad
token for ever without telling its caller.
"""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient

from selfwright_bot.base.types import Json
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack.api import call, unreachable, whole
from selfwright_bot.platforms.slack.markup import as_dict

log = logging.getLogger(__name__)

HEARTBEAT = 10.0  # Seconds of silence before a ping, which must be answered in half that time.
RECOUNT_SECONDS = 60.0  # Between new sockets, while Slack counts a connection that is not ours.
LINGER_SECONDS = 600.0  # How long that may pass for one that a crash left behind.
LARGEST_FRAME = 16 * 2**20
LAST_RETRY = 3  # Of an event that is not acknowledged.
FIRST_RETRY, LONGEST_RETRY = 0.5, 8.0

Socket = aiohttp.ClientWebSocketResponse
# Given a payload, and whether Slack is trying for the last time. Returns what to acknowledge it
# with, which is mostly empty, or None to leave it unacknowledged.
Handler = Callable[[Json, bool], Awaitable[Json | None]]

_NOT_ALONE = (
    "Another process is connected to the Slack app of SLACK_APP_TOKEN, and gets some of the "
    "messages. Stop it, or give each its own app."
)


class Connection:
    def __init__(self, client: AsyncWebClient, app_token: str) -> None:
        self.outage: str | None = None
        self._client = client
        self._app_token = app_token
        self._session: aiohttp.ClientSession | None = None
        self._socket: Socket | None = None
        self._shared_since: float | None = None

    async def address(self) -> str:
        """A URL that is good for one socket."""
        answer = await call(self._client.apps_connections_open(app_token=self._app_token))
        return str(answer["url"])

    async def open(self) -> None:
        """Open a socket, and leave any earlier one to the caller."""
        socket, connections = await self._open()
        ours = 2 if self._socket else 1
        self._socket = socket
        self._note_others(connections > ours)

    def _note_others(self, any_other: bool) -> None:
        """Slack gives each event to one connection, and does not say if another is alive."""
        now, self.outage = time.monotonic(), None
        if not any_other:
            if self._shared_since is not None:
                log.info("This is now the Slack app's only connection.")
            self._shared_since = None
        elif self._shared_since is None:
            self._shared_since = now
            log.warning("%s If it is only what a crash left behind, this will pass.", _NOT_ALONE)
        elif now - self._shared_since >= LINGER_SECONDS:
            self.outage = _NOT_ALONE

    async def run(self, handle: Handler) -> None:
        wait = 0.0
        clock = asyncio.get_running_loop().time
        while True:
            began = clock()
            try:
                await self._serve(handle)
            except (TryLater, Undeliverable) as error:
                if self.outage != str(error):
                    log.warning("%s Reconnecting.", error)
                self.outage = str(error)
                wait = 0 if clock() - began > LONGEST_RETRY else wait
                await self._drop()
                await asyncio.sleep(getattr(error, "seconds", None) or wait)
                wait = min(wait * 2 or FIRST_RETRY, LONGEST_RETRY)

    async def close(self) -> None:
        await self._drop()
        if self._session:
            await self._session.close()
            self._session = None

    async def _serve(self, handle: Handler) -> None:
        """Read one socket until it is time for a new one."""
        if self._socket is None:
            await self.open()
        old = self._socket
        assert old
        # Only a new socket's hello tells how many connections there are.
        recount = asyncio.get_running_loop().time() + RECOUNT_SECONDS
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout_at(None if self._shared_since is None else recount):
                    envelope = await _receive(old)
                if envelope.get("type") == "disconnect":
                    break
                await _pass_on(envelope, old, handle)
        # The new socket opens first, so that events always have somewhere to go.
        await self.open()
        try:
            with suppress(TryLater):
                while True:
                    await _pass_on(await _receive(old, timeout=0.05), old, handle)
        finally:
            await old.close()

    async def _open(self) -> tuple[Socket, int]:
        url = await self.address()
        self._session = self._session or aiohttp.ClientSession()
        try:
            async with asyncio.timeout(self._client.timeout):
                socket = await self._session.ws_connect(
                    url,
                    heartbeat=HEARTBEAT,
                    max_msg_size=LARGEST_FRAME,
                    proxy=self._client.proxy,
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                )
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(error) from None
        try:
            hello = await _receive(socket, timeout=HEARTBEAT)
            if hello.get("type") != "hello":
                raise TryLater(f"Slack turned the connection away ({hello.get('reason')}).")
        except BaseException:
            await socket.close()
            raise
        connections = hello.get("num_connections")
        return socket, connections if isinstance(connections, int) else 1

    async def _drop(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            await socket.close()


async def _receive(socket: Socket, timeout: float | None = None) -> Json:
    """A frame that can't be read is empty, and costs the others nothing."""
    with suppress(aiohttp.ClientError, OSError):
        frame = await socket.receive(timeout)
        if frame.type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY):
            with suppress(ValueError, RecursionError):
                if isinstance(envelope := whole(json.loads(frame.data)), dict):
                    return envelope
            log.warning("Slack sent %d bytes that could not be read.", len(frame.data))
            return {}
    raise TryLater("The connection to Slack was lost.")


async def _pass_on(envelope: Json, socket: Socket, handle: Handler) -> None:
    last = envelope.get("retry_attempt") == LAST_RETRY
    if "envelope_id" not in envelope:
        return
    if (answer := await handle(as_dict(envelope.get("payload")), last)) is not None:
        more = {"payload": answer} if answer else {}
        try:
            await socket.send_json({"envelope_id": envelope["envelope_id"], **more})
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(error) from None
