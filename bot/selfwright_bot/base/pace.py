"""For long work that must stay on the event loop, as writes to the store must."""

import asyncio
import time

_WORK_SECONDS = 0.005
_REST_SECONDS = 0.01  # A reply takes many rounds of the loop, so giving up one is not enough.


class Pace:
    def __init__(self) -> None:
        self._since = time.monotonic()

    async def rest(self) -> None:
        """Call it between small steps. It lets others run, if they have had to wait."""
        if time.monotonic() - self._since > _WORK_SECONDS:
            await asyncio.sleep(_REST_SECONDS)
            self._since = time.monotonic()
