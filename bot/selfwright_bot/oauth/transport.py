"""Carries the SDK's own requests through the proxy's guard, since a server says where they go."""

from collections.abc import AsyncIterator, Awaitable, Callable
from urllib.parse import SplitResult, urlsplit

import h11
import httpx2

from selfwright_bot.proxy.guard import Denied, Upstream
from selfwright_bot.proxy.relay import MAX_HEAD_BYTES

Connect = Callable[[SplitResult], Awaitable[Upstream]]


class GuardedTransport(httpx2.AsyncBaseTransport):
    """The SDK limits the time of each request, and how much of an answer it reads."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            answer = _Answer(await self._connect(urlsplit(str(request.url))))
        except (Denied, ValueError) as denial:
            raise httpx2.ConnectError(str(denial)) from None
        try:
            head = await answer.ask(request)
        except BaseException:
            await answer.aclose()
            raise
        return httpx2.Response(head.status_code, headers=list(head.headers), stream=answer)


class _Answer(httpx2.AsyncByteStream):
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._http = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)

    async def ask(self, request: httpx2.Request) -> h11.Response:
        company = self._upstream.proxy_headers
        target = request.url.raw_path if company is None else str(request.url).encode()
        headers = [*request.headers.multi_items(), *(company or {}).items()]
        for event in (
            h11.Request(method=request.method, target=target, headers=headers),
            h11.Data(await request.aread()),
            h11.EndOfMessage(),
        ):
            self._upstream.writer.write(self._http.send(event) or b"")
        while isinstance(head := await self._next(), h11.InformationalResponse):
            pass
        if not isinstance(head, h11.Response):
            raise httpx2.ReadError("It hung up without an answer")
        return head

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next(), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        self._upstream.writer.transport.abort()

    async def _next(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._upstream.reader.read(MAX_HEAD_BYTES))
        except (h11.ProtocolError, OSError):
            raise httpx2.ReadError("It hung up, or its answer was not valid HTTP") from None
        return event
