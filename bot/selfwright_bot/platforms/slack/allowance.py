"""For calls that are better left out than waited for."""

import math
import time
from collections import deque


class Allowance:
    def __init__(self, per_minute: int) -> None:
        self._taken = deque([-math.inf] * per_minute, per_minute)

    def take(self) -> bool:
        now = time.monotonic()
        if is_free := self._taken[0] + 60 < now:
            self._taken.append(now)
        return is_free
