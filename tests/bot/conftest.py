import asyncio
import socket
import struct
import tempfile
from pathlib import Path

import pytest

from selfwright_bot.base.settings import Settings
from tests.installation import Installation
from tests.standins.model import ModelStandIn


class StalledEngine:
    """A Docker socket that never answers, which holds a real job still while a test acts."""

    def __init__(self):
        self.callers = asyncio.Queue()
        self._connections = []

    def _accept(self, _reader, writer):
        peer = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self._connections.append(writer)
        self.callers.put_nowait(struct.unpack("3i", peer)[0])

    async def listen(self, path):
        self._server = await asyncio.start_unix_server(self._accept, path)

    async def caller(self):
        """The process that runs the next job to begin."""
        return await asyncio.wait_for(self.callers.get(), 60)

    def hang_up(self):
        """Every Docker job fails from here on."""
        self._server.close()
        for connection in self._connections:
            connection.close()


@pytest.fixture
def short_folder():
    with tempfile.TemporaryDirectory(prefix="ops", dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
async def stalled(short_folder, monkeypatch):
    engine = StalledEngine()
    await engine.listen(short_folder / "engine.sock")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{short_folder}/engine.sock")
    yield engine
    engine.hang_up()


@pytest.fixture
def settings(short_folder):
    return Settings(home=short_folder / "my data #1", redis_url=None, sandbox="auto")


@pytest.fixture(scope="module")
def running_chat(tmp_path_factory):
    with (
        ModelStandIn() as model,
        Installation(tmp_path_factory.mktemp("h"), "local", **model.settings) as installation,
    ):
        yield model, installation, installation.chat()


@pytest.fixture
def shared_chat(running_chat):
    """The model, the installation and a new conversation, in a chat that the module shares."""
    model, _, chat = running_chat
    chat.say("/new")
    model.requests.clear()
    model.refusals.clear()
    yield running_chat
    assert not model.refusals
