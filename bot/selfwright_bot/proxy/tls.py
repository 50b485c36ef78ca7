"""The server's end of TLS, over streams from which its first bytes have been read.

asyncio's `start_tls` would lose those bytes, and only they tell whether a tunnel holds TLS.
"""

import asyncio
import ssl
from contextlib import suppress

_CHUNK = 64 * 1024


def starts_tls(data: bytes) -> bool:
    return data.startswith(b"\x16")


class TlsStream:
    """Stands for both the reader and the writer. The first `read` shakes hands."""

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        context: ssl.SSLContext,
        first: bytes,
    ) -> None:
        self._reader, self._writer = reader, writer
        self.transport = writer.transport
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._incoming.write(first)
        self._ended = False

    async def read(self, most: int) -> bytes:
        while True:
            try:
                return self._tls.read(most)
            except ssl.SSLZeroReturnError:
                return b""
            except ssl.SSLWantReadError:
                pass
            finally:
                self._flush()
            if not (data := await self._reader.read(_CHUNK)):
                return b""
            self._incoming.write(data)

    def write(self, data: bytes) -> None:
        self._tls.write(data)
        self._flush()

    async def drain(self) -> None:
        await self._writer.drain()

    def is_closing(self) -> bool:
        return self._writer.is_closing()

    def can_write_eof(self) -> bool:
        return True

    def write_eof(self) -> None:
        with suppress(ssl.SSLError):  # It would wait for the other side to end too.
            self._tls.unwrap()
        self._flush()
        self._ended = True
        self._writer.write_eof()

    def _flush(self) -> None:
        if (data := self._outgoing.read()) and not (self._ended or self.is_closing()):
            self._writer.write(data)
