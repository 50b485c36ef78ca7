"""A line on which an upload takes minutes by the sender's clock, and no real time."""

import asyncio
import socket


class SlowLine:
    """The running loop's clock jumps ahead as the bytes arrive."""

    def __init__(self, monkeypatch, bytes_per_second):
        self.seconds = 0
        self._bytes_per_second = bytes_per_second
        loop = asyncio.get_running_loop()
        real = loop.time
        monkeypatch.setattr(loop, "time", lambda: real() + self.seconds)

    def carry(self, request, chunk):
        # Or the kernel would take most of the file at once, and the sender see no more progress.
        connection = request.transport.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**18)
        self.seconds += len(chunk) / self._bytes_per_second
