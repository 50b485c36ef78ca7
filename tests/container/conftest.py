import asyncio
import threading
from contextlib import ExitStack

import pytest

from container.src.tests.harness import PATIENCE, Runner, copy_of_source, with_constant
from selfwright_bot.proxy.server import Proxy


@pytest.fixture
def start(tmp_path):
    """Starts a runner, with shorter waits if they are given."""

    def start(*servers, env=None, our_clock=False, **waits):
        waits = {"FIRST_PAUSE_SECONDS": 0.1, "STEADY_SECONDS": 0, **waits}
        changes = with_constant("mcp_session.py", **waits)
        changes |= with_constant("link.py", PARTING_SECONDS=PATIENCE / 2)
        runner = Runner(copy_of_source(tmp_path, changes), env, our_clock=our_clock)
        return stack.enter_context(runner).connect(servers)

    with ExitStack() as stack:
        yield start


@pytest.fixture
def serve_proxy(monkeypatch):
    """Puts the bot's real proxy on a runner's socket."""
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    async def registries():
        return frozenset()

    async def listen(path, policy):
        proxy = Proxy(registries)
        server = await asyncio.start_unix_server(lambda r, w: proxy.handle(r, w, policy), path)
        servers.append(server)

    def serve(runner, policy):
        listening = listen(runner.folder / "proxy.sock", policy)
        asyncio.run_coroutine_threadsafe(listening, loop).result()

    servers = []
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as owner:
        loop = owner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        yield serve
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        for server in servers:
            server.close()
