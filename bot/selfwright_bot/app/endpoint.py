"""GET /healthz and /metrics."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from http import HTTPStatus

import h11

from selfwright_bot.app.health import Health
from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings
from selfwright_bot.store.store import Store

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 10
_METRICS = "text/plain; version=0.0.4; charset=utf-8"


@asynccontextmanager
async def serving(settings: Settings, health: Health, store: Store) -> AsyncIterator[None]:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, h11.ProtocolError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await _answer(reader, writer, health, store)

    server = None
    if (address := settings.monitor_address) != "off":
        host, _, port = address.rpartition(":")
        try:
            server = await asyncio.start_server(answer, host.strip("[]"), int(port))
        except (OSError, OverflowError, UnicodeError) as error:
            trouble = (
                f"Cannot answer /healthz and /metrics on {address} ({error}). "
                "Set SELFWRIGHT_MONITOR_ADDRESS to a free address, or to off."
            )
            if "monitor_address" in settings.model_fields_set:
                raise CannotStart(trouble) from None
            log.warning("%s", trouble)  # A second bot on one machine should just start.
    try:
        yield
    finally:
        if server:
            server.close()


async def _answer(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, health: Health, store: Store
) -> None:
    http = h11.Connection(h11.SERVER)
    while (request := http.next_event()) is h11.NEED_DATA:
        http.receive_data(await reader.read(8192))
    if not isinstance(request, h11.Request):
        return
    status, kind, body = await _page(request.target.partition(b"?")[0], health, store)
    headers = [("Content-Type", kind), ("Content-Length", str(len(body))), ("Connection", "close")]
    writer.write(http.send(h11.Response(status_code=status, reason=status.phrase, headers=headers)))
    if request.method != b"HEAD":
        writer.write(body)
    await writer.drain()


async def _page(path: bytes, health: Health, store: Store) -> tuple[HTTPStatus, str, bytes]:
    if path == b"/healthz":
        problems = (await health.status())["problems"]
        status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
        return status, "application/json", json.dumps({"problems": problems}).encode() + b"\n"
    if path == b"/metrics":
        from selfwright_bot.app.metrics import metrics

        return HTTPStatus.OK, _METRICS, metrics(await health.status(), health.lag.worst, store)
    return HTTPStatus.NOT_FOUND, "text/plain", b"There are /healthz and /metrics.\n"
