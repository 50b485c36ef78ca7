"""Carries one request, or one tunnel, between an agent and a server."""

import asyncio
import re
import ssl
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress

import h11

from selfwright_bot.proxy.bearer import AGAIN
from selfwright_bot.proxy.guard import Denied, Upstream, company_proxy_error
from selfwright_bot.proxy.masking import AnswerMask
from selfwright_bot.proxy.tls import TlsStream, starts_tls

MAX_HEAD_BYTES = 64 * 1024
SECONDS_FOR_HEAD = 10.0
SECONDS_HALF_CLOSED = 120.0  # Of silence, once one side has finished. It may be gone for good.
SECONDS_TO_CLOSE = 2.0

Headers = list[tuple[bytes, bytes]]
Flow = Coroutine[None, None, None]
Vet = Callable[[h11.Response], Awaitable[None]]  # May raise `Denied`.
Reader = asyncio.StreamReader | TlsStream
Writer = asyncio.StreamWriter | TlsStream

_CHUNK = 64 * 1024
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
FRAMING = {b"content-length", b"transfer-encoding"}
HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"host"}
# A request line or the start of one. h11 would wait for the blank line before it judged.
_REQUEST_LINE = re.compile(
    rb"[A-Z-]+ [!-~]+ HTTP/1\.[01]\r?\n|[A-Z-]*( [!-~]*( [HTP/.01]*\r?)?)?\Z"
)


def end_to_end_headers(message: h11.Request | h11.Response) -> Headers:
    listed = b",".join(value for name, value in message.headers if name == b"connection")
    dropped = HOP_BY_HOP | ({name.strip() for name in listed.lower().split(b",")} - FRAMING)
    return [
        (name, value)
        for name, value in message.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]


class AgentConnection:
    """The agent's end of one connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._socket = reader, writer
        self._reader: Reader = reader
        self._writer: Writer = writer
        self._http = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        self._bytes_read = 0
        self._idle_seconds = SECONDS_HALF_CLOSED
        self._answered = False

    async def request(self, head: bytes = b"") -> h11.Request:
        """`head` is what has been read of it already."""
        if head and not _REQUEST_LINE.match(head):
            raise _not_http_error()
        if head:
            self._http.receive_data(head)
        try:
            async with asyncio.timeout(SECONDS_FOR_HEAD):
                while (event := self._http.next_event()) is h11.NEED_DATA:
                    if len(head) >= MAX_HEAD_BYTES:
                        raise Denied(431, f"The headers are over {MAX_HEAD_BYTES} bytes")
                    data = await self._reader.read(MAX_HEAD_BYTES - len(head))
                    head += data
                    if not _REQUEST_LINE.match(head):
                        break
                    self._http.receive_data(data)
        except TimeoutError:
            raise Denied(408, "The headers took too long to arrive") from None
        except h11.RemoteProtocolError:
            event = h11.NEED_DATA
        if not isinstance(event, h11.Request) or {name for name, _ in event.headers} >= FRAMING:
            raise _not_http_error()
        return event

    async def request_in_tunnel(self, context: ssl.SSLContext) -> tuple[h11.Request, str]:
        """Answer a CONNECT as the server itself would. Returns the scheme too."""
        self._writer.write(_ESTABLISHED)
        try:
            async with asyncio.timeout(SECONDS_FOR_HEAD):
                first = self._http.trailing_data[0] or await self._reader.read(_CHUNK)
        except TimeoutError:
            raise Denied(408, "This host has headers or methods, and so takes HTTP only") from None
        self._http = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        if not starts_tls(first):
            return await self.request(first), "http"
        self._reader = self._writer = TlsStream(*self._socket, context, first)
        return await self.request(), "https"

    @property
    def is_cut_off(self) -> bool:
        return self._writer.is_closing()

    def refuse(self, denial: Denied) -> None:
        if self._answered:
            return  # The body ends short, which its framing shows.
        # The reason is in the status line too: after CONNECT, that is all that most clients show.
        reason, again = str(denial), "Location: /\r\n" * (denial.status == AGAIN)
        self._writer.write(
            f"HTTP/1.1 {denial.status} {reason}\r\n{again}Content-Type: text/plain\r\n"
            f"Content-Length: {len(reason) + 2}\r\nConnection: close\r\n\r\n{reason}.\n".encode()
        )

    async def close_gracefully(self) -> None:
        """Closing over unread input would reset the connection, and could lose the answer."""
        async with asyncio.timeout(SECONDS_HALF_CLOSED):
            await _half_close(self._writer)
        async with asyncio.timeout(SECONDS_TO_CLOSE):
            while await self._reader.read(_CHUNK):
                pass

    async def tunnel(self, upstream: Upstream) -> None:
        self._answered = True
        self._writer.write(_ESTABLISHED)
        upstream.writer.write(self._http.trailing_data[0])
        up, down = (
            self._copy(self._reader, upstream.writer),
            self._copy(upstream.reader, self._writer),
        )
        await self._relay(up, down, await_up=True)

    async def forward(
        self,
        request: h11.Request,
        upstream: Upstream,
        vet: Vet | None,  # Only for a remote MCP server.
        mask: AnswerMask | None = None,
    ) -> None:
        server = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
        upstream.writer.write(server.send(request) or b"")
        down = self._download(server, upstream, vet, mask)
        await self._relay(self._upload(server, upstream), down, await_up=False)

    async def _relay(self, up: Flow, down: Flow, await_up: bool) -> None:
        flows = [asyncio.create_task(down), asyncio.create_task(up)]
        try:
            done, _ = await asyncio.wait(flows, return_when=asyncio.FIRST_COMPLETED)
            for flow in done:
                flow.result()
            for flow in flows if await_up else flows[:1]:
                while not flow.done():
                    before = self._bytes_read
                    await asyncio.wait([flow], timeout=self._idle_seconds)
                    if not flow.done() and self._bytes_read == before:
                        raise Denied(504, "The server did not answer in time")
                flow.result()
        finally:
            for flow in flows:
                flow.cancel()
            await asyncio.gather(*flows, return_exceptions=True)

    async def _read(self, reader: Reader) -> bytes:
        data = await reader.read(_CHUNK)
        self._bytes_read += len(data)
        return data

    async def _next(self, http: h11.Connection, reader: Reader) -> object:
        while (event := http.next_event()) is h11.NEED_DATA:
            http.receive_data(await self._read(reader))
        return event

    async def _copy(self, reader: Reader, writer: Writer) -> None:
        with suppress(OSError):  # The other direction may still have something to deliver.
            while data := await self._read(reader):
                await _write(writer, data)
        await _half_close(writer)

    async def _upload(self, server: h11.Connection, upstream: Upstream) -> None:
        try:
            with suppress(OSError):  # A server may answer, and hang up, before the body's end.
                while isinstance(event := await self._next(self._http, self._reader), h11.Data):
                    await _write(upstream.writer, server.send(event))
                await _write(upstream.writer, server.send(h11.EndOfMessage()))
                while await self._reader.read(_CHUNK):
                    pass  # A second request goes nowhere.
        except h11.ProtocolError:
            raise Denied(400, "The request's body is cut short or malformed") from None
        if self._answered and not upstream.writer.can_write_eof():
            # The client has most likely left a stream, and only hanging up can tell a TLS server.
            self._idle_seconds = SECONDS_TO_CLOSE
        await _half_close(upstream.writer)

    async def _download(
        self, server: h11.Connection, upstream: Upstream, vet: Vet | None, mask: AnswerMask | None
    ) -> None:
        try:
            while not isinstance(head := await self._next(server, upstream.reader), h11.Response):
                if not isinstance(head, h11.InformationalResponse):
                    raise ConnectionError
                if head.status_code == 100 and self._http.they_are_waiting_for_100_continue:
                    go_on = h11.InformationalResponse(status_code=100, headers=[])
                    await _write(self._writer, self._http.send(go_on))
            if head.status_code == 407 and upstream.proxy_headers is not None:
                raise company_proxy_error("refused the bot's login")
            if vet and 300 <= head.status_code < 400:  # Its Location may repeat a secret.
                raise Denied(502, "The MCP server redirects; use its final URL (a trailing slash?)")
            if vet:
                await vet(head)
            head = mask.head(head) if mask else head
            headers = [*end_to_end_headers(head), (b"Connection", b"close")]
            answer = self._http.send(
                h11.Response(status_code=head.status_code, reason=head.reason, headers=headers)
            )
            self._answered = True
            await _write(self._writer, answer)
            while isinstance(event := await self._next(server, upstream.reader), h11.Data):
                for piece in mask.body(event.data) if mask else [event.data]:
                    await self._send_body(piece)
                    await asyncio.sleep(0)  # One read may inflate to a thousand pieces.
            await self._send_body(mask.end() if mask else b"")
            await _write(self._writer, self._http.send(h11.EndOfMessage()))
        except (h11.ProtocolError, OSError):
            raise Denied(502, "The server hung up, or its answer was not valid HTTP") from None

    async def _send_body(self, data: bytes) -> None:
        if data:  # An empty chunk would end the body.
            await _write(self._writer, self._http.send(h11.Data(data)))


def _not_http_error() -> Denied:
    return Denied(400, "This is an HTTP proxy, and that was not a valid HTTP/1 request")


async def _write(writer: Writer, data: bytes | None) -> None:
    if data:
        writer.write(data)
        await writer.drain()


async def _half_close(writer: Writer) -> None:
    """Send all that is buffered, then half-close. TLS has no half-close."""
    if not writer.is_closing() and writer.can_write_eof():
        with suppress(OSError):
            writer.transport.set_write_buffer_limits(0)
            await writer.drain()
            writer.write_eof()
