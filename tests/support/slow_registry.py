"""A package registry that answers a byte a second, so that no client's time limit ends the wait."""

import asyncio
import os
from contextlib import asynccontextmanager, suppress


class SlowRegistry:
    def __init__(self):
        self._downloads = asyncio.Queue()

    async def download(self):
        """Waits for the next to begin. Returns a task that ends when its client has gone."""
        return await asyncio.wait_for(self._downloads.get(), 120)

    async def serve(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            await reader.readuntil(b"\r\n\r\n")
            self._downloads.put_nowait(gone := asyncio.create_task(reader.read()))
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n")
            writer.write(b"Content-Length: 99999\r\n\r\n")
            while not gone.done():
                writer.write(b" ")
                await asyncio.wait([gone], timeout=1)
        writer.close()


async def hung_up(download):
    done, _ = await asyncio.wait([download], timeout=25)  # Before an unclaimed build would end.
    assert done, "The build goes on."
    download.exception()  # A reset is as good as a goodbye.


@asynccontextmanager
async def slow_registry(monkeypatch, variable="PIP_INDEX_URL"):
    """For the workers that are started inside it."""
    registry = SlowRegistry()
    server = await asyncio.start_server(registry.serve, "127.0.0.1", 0)
    monkeypatch.setenv(variable, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("SELFWRIGHT_BUILD_NETWORK", "host")
    try:
        yield registry
    finally:
        server.close()
