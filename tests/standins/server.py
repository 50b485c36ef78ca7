"""What the stand-ins share: an HTTP server on a free loopback port, in a thread of its own."""

import asyncio
import threading

from aiohttp import web


class StandIn:
    """Subclasses add routes to `app`, and call `notify` whenever what a test can see changes."""

    host = "127.0.0.1"
    patience = 180  # Seconds. Many waits take in a build, or the start of a container.

    def __init__(self):
        self.app = web.Application(client_max_size=64 * 2**20)
        self.loop = asyncio.new_event_loop()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.run(self._serve())
        return self

    def __exit__(self, *_):
        self.run(self._shut_down())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def notify(self):
        with self._changed:
            self._changed.notify_all()

    def wait_for(self, condition, timeout=None):
        """Return the first true value of `condition()`."""
        timeout = self.patience if timeout is None else timeout
        with self._changed:
            if found := self._changed.wait_for(condition, timeout):
                return found
        raise AssertionError(f"Still waiting after {timeout} s.\n{self.summary()}")

    def summary(self):
        """What to show when a wait fails."""
        return ""

    async def _serve(self):
        self._runner = web.AppRunner(self.app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, 0).start()
        self.url = f"http://{self.host}:{self._runner.addresses[0][1]}"

    async def _shut_down(self):
        await self._runner.cleanup()
        rest = asyncio.all_tasks() - {asyncio.current_task()}
        for task in rest:
            task.cancel()
        await asyncio.gather(*rest, return_exceptions=True)
