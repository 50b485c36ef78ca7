"""The Socket Mode connection.

The SDK's own client handles each event in a task of its own, so not in order, and retries a bad
token for ever without telling its caller.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.retry import retrying
from selfwright_bot.base.types import Json
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack.api import call, unreachable

log = logging.getLogger(__name__)

HEARTBEAT = 10.0  # Seconds of silence before a ping, which must be answered in half that time.
LINGER_WAITS = (1.0, 2.0, 4.0)  # For Slack to notice that a crashed process's socket is gone.
FIRST_RETRY, LONGEST_RETRY = 0.5, 8.0

Socket = aiohttp.ClientWebSocketResponse
Handler = Callable[[Json], Awaitable[bool]]  # Whether the payload may be acknowledged.


class _NotAlone(CannotStart):
    """Slack counts another connection, which may be a crashed process's."""


class Connection:
    def __init__(self, client: AsyncWebClient, app_token: str) -> None:
        self.outage: str | None = None
        self._client = client
        self._app_token = app_token
        self._session: aiohttp.ClientSession | None = None
        self._socket: Socket | None = None

    async def address(self) -> str:
        """A URL that is good for one socket."""
        answer = await call(self._client.apps_connections_open(app_token=self._app_token))
        return str(answer["url"])

    async def open_alone(self) -> None:
        """Slack gives each event to one connection only, so a second would take half of them."""
        await retrying(_NotAlone, LINGER_WAITS)(self._open_alone)

    async def _open_alone(self) -> None:
        socket, connections = await self._open()
        if connections == 1:
            self._socket = socket
            return
        await socket.close()
        raise _NotAlone(
            "Another process is connected to the Slack app of SLACK_APP_TOKEN. Stop it, or give "
            "each its own app. If this one has just crashed, try again in a minute."
        )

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
        """Read one socket until Slack asks for a new one."""
        if self._socket is None:
            self._socket, _ = await self._open()
        self.outage = None
        old = self._socket
        while (envelope := await _receive(old)).get("type") != "disconnect":
            await _pass_on(envelope, old, handle)
        # The new socket opens first, so that events always have somewhere to go.
        self._socket, _ = await self._open()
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
        return socket, hello.get("num_connections", 1)

    async def _drop(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            await socket.close()


async def _receive(socket: Socket, timeout: float | None = None) -> Json:
    with suppress(aiohttp.ClientError, OSError, ValueError):
        frame = await socket.receive(timeout)
        if frame.type is aiohttp.WSMsgType.TEXT:
            return dict(frame.json())
    raise TryLater("The connection to Slack was lost.")


async def _pass_on(envelope: Json, socket: Socket, handle: Handler) -> None:
    if "envelope_id" in envelope and await handle(envelope.get("payload", {})):
        try:
            await socket.send_json({"envelope_id": envelope["envelope_id"]})
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(error) from None
