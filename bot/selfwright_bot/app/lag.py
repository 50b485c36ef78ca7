"""How late the event loop runs. While it is late, every conversation waits."""

import asyncio
import time
from collections import deque

_BEAT_SECONDS = 0.05
_BEATS_KEPT = 1200  # A minute's.


class LoopLag:
    def __init__(self) -> None:
        self._recent = deque([0.0], _BEATS_KEPT)

    @property
    def worst(self) -> float:
        """In seconds, over about the last minute."""
        return max(self._recent)

    async def measure(self) -> None:
        while True:
            due = time.monotonic() + _BEAT_SECONDS
            await asyncio.sleep(_BEAT_SECONDS)
            self._recent.append(max(0, time.monotonic() - due))
