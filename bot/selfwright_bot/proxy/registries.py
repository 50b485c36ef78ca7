"""The registries that the proxy keeps open. They are looked up when first needed."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable

from selfwright_workers.registries import TOOLS, Address, LookupFailed

log = logging.getLogger(__name__)

RETRY_PATIENCE_SECONDS = 2.0


class Registries:
    """A tool's answer is kept. One that failed is asked again, and holds up no request for long."""

    def __init__(self, tools: Iterable[Callable[[], frozenset[Address]]] = TOOLS) -> None:
        self._unanswered = list(tools)
        self._found: frozenset[Address] = frozenset()
        self._asking: asyncio.Future[object] | None = None
        self._wait_until: float | None = None
        self._told: set[str] = set()

    async def __call__(self) -> frozenset[Address]:
        if self._unanswered:
            if self._asking and self._asking.done():
                self._asking, self._wait_until = None, time.monotonic() + RETRY_PATIENCE_SECONDS
            self._asking = self._asking or asyncio.ensure_future(self._ask_all())
            patience = self._wait_until and self._wait_until - time.monotonic()
            await asyncio.wait([self._asking], timeout=patience)
        return self._found

    async def _ask_all(self) -> object:
        return await asyncio.gather(*map(self._ask, self._unanswered))

    async def _ask(self, tool: Callable[[], frozenset[Address]]) -> None:
        try:
            found = await asyncio.to_thread(tool)
        except LookupFailed as failure:
            if str(failure) not in self._told:
                self._told.add(str(failure))
                log.warning("%s", failure)
        else:
            self._found |= found
            self._unanswered.remove(tool)
