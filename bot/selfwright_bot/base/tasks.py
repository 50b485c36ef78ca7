"""Background work, one task to a key: a conversation's turns, a chat's deliveries, a change."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress

from selfwright_bot.base.disk import is_disk_full

log = logging.getLogger(__name__)

Work = Callable[[], Awaitable[object]]


class Tasks:
    def __init__(self, on_disk_full: Callable[[], None]) -> None:
        self._on_disk_full = on_disk_full
        self._running: dict[Hashable, asyncio.Task[object]] = {}
        self._again: dict[Hashable, Work] = {}
        self._sleeping: dict[Hashable, asyncio.Event] = {}
        self._lasting: set[Hashable] = set()
        self._closed = False

    def ensure(self, key: Hashable, work: Work, *, lasting: bool = False) -> None:
        """Run `work` soon, or once more after the run that is under way.

        It starts only when the caller yields, so it sees what the caller's transaction stored.
        One that is `lasting` may take hours, so `settled` does not wait for it.
        """
        if self._closed:
            return
        if key in self._running:
            self._again[key] = work
            if key in self._sleeping:
                self._sleeping[key].set()
            return

        async def run() -> object:
            return await work()

        task = self._running[key] = asyncio.create_task(run(), name=str(key))
        if lasting:
            self._lasting.add(key)
        task.add_done_callback(lambda _: self._finished(key))

    def is_running(self, key: Hashable) -> bool:
        return key in self._running

    async def sleep(self, key: Hashable, seconds: float) -> None:
        """For the task with that key. `ensure` wakes it early, since there is then news for it."""
        woken = self._sleeping[key] = asyncio.Event()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await woken.wait()
        finally:
            del self._sleeping[key]

    def cancel(self, key: Hashable) -> bool:
        self._again.pop(key, None)
        return key in self._running and self._running[key].cancel()

    async def wait(self, key: Hashable) -> None:
        while key in self._running:
            await asyncio.wait([self._running[key]])

    async def settled(self) -> None:
        while keys := self._running.keys() - self._lasting:
            await asyncio.wait([self._running[key] for key in keys])

    async def close(self) -> None:
        self._closed = True
        self._lasting.clear()
        for task in self._running.values():
            task.cancel()
        await self.settled()

    def report(self, what: str, error: BaseException | None) -> None:
        """What failed is still in the store, where the next `reconcile` finds it."""
        if is_disk_full(error):
            self._on_disk_full()
        else:
            log.error("%s", what, exc_info=error)

    def _finished(self, key: Hashable) -> None:
        task = self._running.pop(key)
        lasting = key in self._lasting
        self._lasting.discard(key)
        if not task.cancelled() and (error := task.exception()):
            self.report(f"{key} failed", error)
        if work := self._again.pop(key, None):
            self.ensure(key, work, lasting=lasting)
