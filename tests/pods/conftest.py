"""The real gateway and the pods' real programs, as processes on loopback, with no cluster."""

import asyncio
import socket
import sys
from contextlib import AsyncExitStack, suppress

import pytest

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.cluster.gateway import Gateway
from selfwright_bot.proxy.authority import Authority
from selfwright_workers.folders import Folders


class Loopback:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.folders = Folders(folder / "home")
        self.folders.home.mkdir()
        self.gateway = Gateway(self.folders, Authority(self.folders.home))

    async def listen(self):
        while True:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
            with suppress(CannotStart):  # The next port is in use.
                listening = self.gateway.listening(self.port, "127.0.0.1")
                return await self._stack.enter_async_context(listening)

    async def behind_a_policy(self):
        """A port that leads to the gateway, with nothing at the next."""

        async def copy(reader, writer):
            with suppress(OSError):
                while data := await reader.read(65536):
                    writer.write(data)
                    await writer.drain()
            writer.close()

        async def relay(reader, writer):
            with suppress(OSError, asyncio.CancelledError):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
                await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

        while True:
            server = await asyncio.start_server(relay, "127.0.0.1", 0)
            self._stack.callback(server.close)
            port = server.sockets[0].getsockname()[1]
            with suppress(OSError):  # Held, so that no other test listens there.
                self._stack.enter_context(socket.socket()).bind(("127.0.0.1", port + 1))
                return port

    async def start(self, program, folder, access, port=None):
        environment = {
            "SELFWRIGHT_LINK_ADDRESS": f"127.0.0.1:{port or self.port}",
            "SELFWRIGHT_CREDENTIAL": access.credential,
            "SELFWRIGHT_AUTHORITY": access.authority,
        }
        folder.mkdir(parents=True, exist_ok=True)
        command = (sys.executable, "-I", "-m", f"selfwright_pods.{program}", folder)
        process = await asyncio.create_subprocess_exec(
            *command, env=environment, stderr=asyncio.subprocess.PIPE
        )
        self._stack.push_async_callback(end, process)
        return process


async def end(process):
    with suppress(ProcessLookupError):
        process.kill()
    await process.communicate()


@pytest.fixture
async def loopback(tmp_path_factory):
    async with AsyncExitStack() as stack:
        loopback = Loopback(tmp_path_factory.mktemp("p"), stack)
        await loopback.listen()
        yield loopback
