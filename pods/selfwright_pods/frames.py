"""What travels between a pod and the bot, inside TLS: MessagePack, each piece after its length.

A connection starts with `[credential, what it wants]`. That is the name of a socket in the
container's link folder, or one of the two names below.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import msgpack

BOT_NAME = "bot.selfwright.invalid"  # On its certificate, whatever its address is.
FOLDER, KEEPER = "folder", "keeper"
HEARTBEAT_SECONDS = 3
LARGEST = 160 * 2**20  # Notes at their limit, at four bytes a character.
CHUNK = 64 * 1024
_LENGTH = 4


class Writer(Protocol):
    @property
    def transport(self) -> asyncio.WriteTransport: ...

    def write(self, data: bytes) -> None: ...

    async def drain(self) -> None: ...


class Frames:
    def __init__(self, read: Callable[[int], Awaitable[bytes]], writer: Writer) -> None:
        self._read = read
        self._writer = writer
        self._sending = asyncio.Lock()

    async def send(self, message: object) -> None:
        await self.send_packed(packed(message))

    async def send_packed(self, data: bytes) -> None:
        """In pieces, so that other work goes on. Half a frame would spoil all that follow."""
        async with self._sending:
            try:
                self._writer.write(len(data).to_bytes(_LENGTH) + data[:CHUNK])
                for start in range(CHUNK, len(data), CHUNK):
                    await self._writer.drain()
                    await asyncio.sleep(0)
                    self._writer.write(data[start : start + CHUNK])
                await self._writer.drain()
            except BaseException:
                self.abort()
                raise

    async def receive(self, largest: int = LARGEST, silence: float | None = None) -> Any:
        """Raises `OSError` at the end, after so long a silence, or for what is no frame."""
        if (length := int.from_bytes(await self._exactly(_LENGTH, silence))) > largest:
            raise ConnectionError("The message is too large.")
        data = await self._exactly(length, silence)
        try:
            return (
                await asyncio.to_thread(_unpacked, data) if length > 2 * CHUNK else _unpacked(data)
            )
        except ValueError:
            raise ConnectionError("That is not a message.") from None

    def abort(self) -> None:
        self._writer.transport.abort()

    async def _exactly(self, length: int, silence: float | None) -> bytearray:
        data = bytearray()
        while len(data) < length:
            async with asyncio.timeout(silence):
                piece = await self._read(min(length - len(data), CHUNK))
            if not piece:
                raise ConnectionError("The other side has hung up.")
            data += piece
        return data


def packed(message: object) -> bytes:
    """A file's name need not be valid text."""
    data: bytes = msgpack.packb(message, unicode_errors="surrogatepass")
    return data


def _unpacked(data: bytearray) -> Any:
    return msgpack.unpackb(data, unicode_errors="surrogatepass")


async def splice(
    frames: Frames,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    before_sending: Callable[[], Awaitable[None]] | None = None,
    on_entry: Callable[[Any], Awaitable[None]] | None = None,
) -> None:
    """Copy both ways until both have ended. An empty frame ends one, which TLS can't say here."""

    async def send() -> None:
        while data := await reader.read(CHUNK):
            if before_sending:
                await before_sending()
            await frames.send(data)
        await frames.send(b"")

    async def receive() -> None:
        while (frame := await frames.receive(LARGEST if on_entry else 2 * CHUNK)) != b"":
            if isinstance(frame, bytes):
                writer.write(frame)
                await writer.drain()
            elif on_entry:
                await on_entry(frame)
            await asyncio.sleep(0)
        writer.write_eof()

    try:
        async with asyncio.TaskGroup() as both:
            both.create_task(send())
            both.create_task(receive())
    except* OSError:
        pass
    finally:
        writer.close()
