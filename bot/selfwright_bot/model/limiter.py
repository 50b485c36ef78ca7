"""The one queue that every call to the model goes through, and the retries."""

import asyncio
import math
import random
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from tenacity import RetryCallState

from selfwright_bot.base.retry import retrying
from selfwright_bot.model.protocol import Busy, ModelError, Step, Transient

# All in seconds.
PAUSES = (0.5, 1.0, 2.0, 4.0)  # One before each retry.
LONGEST_PAUSE = 60.0  # A longer Retry-After is reported, not waited for.
PATIENCE = 300.0  # No retry starts after so long without an answer.
RISE_SECONDS = 3.0
NOTICEABLE = 1.0

MOST_REFUSALS = 60  # Of one call, which may be too large for the rate limit ever to take.
_RISES = 10

Attempt = Callable[[], Awaitable[Step]]


class Limiter:
    """It has no limit until the model is busy, and then the number of calls that the model took.

    Nobody calls during the pause that follows. Then the limit rises, ever faster, until it is gone.
    """

    def __init__(self) -> None:
        self._limit = math.inf
        self._running: Counter[str] = Counter()
        # By person, in the order of their turns. Each future gets a sentence if it waited in vain.
        self._waiting: dict[str, deque[asyncio.Future[str]]] = {}
        self._served = 0
        self._paused_until: float | None = None
        self._recovery: asyncio.Task[None] | None = None
        # Since the model last served anyone:
        self._busy_since: float | None = None
        self._empty_rounds = 0

    async def call(
        self, person: str, attempt: Attempt, on_wait: Callable[[], None] = lambda: None
    ) -> Step:
        """`on_wait` is called when it has waited in the queue long enough to be noticed."""
        usual = retrying(Transient, [pause * random.uniform(0.75, 1) for pause in PAUSES])
        attempts = usual.copy(
            wait=lambda state: max(_asked_wait(state), usual.wait(state)),
            stop=lambda state: usual.stop(state) or _is_hopeless(state),
        )
        try:
            return await attempts(self._queued, person, attempt, on_wait)
        except Transient as failure:
            raise ModelError(str(failure)) from None

    async def _queued(self, person: str, attempt: Attempt, on_wait: Callable[[], None]) -> Step:
        refusals = 0
        while True:
            await self._enter(person, on_wait)
            served_before = self._served
            try:
                step = await attempt()
            except Busy as busy:
                refusals += 1
                taken = self._running.total() - 1 + self._served - served_before
                if (
                    busy.retry_after > LONGEST_PAUSE
                    or not self._back_off(busy, taken)
                    or refusals >= MOST_REFUSALS
                ):
                    raise ModelError(str(busy)) from None
            else:
                self._served += 1
                self._busy_since, self._empty_rounds = None, 0
                return step
            finally:
                self._leave(person)

    async def _enter(self, person: str, on_wait: Callable[[], None]) -> None:
        place = asyncio.Future[str]()
        self._waiting.setdefault(person, deque()).append(place)
        self._admit()
        notice = asyncio.get_running_loop().call_later(NOTICEABLE, on_wait)
        try:
            if sentence := await place:
                raise ModelError(sentence)
        except asyncio.CancelledError:
            if not place.cancelled() and not place.result():  # It was let in at that very moment.
                self._leave(person)
            raise
        finally:
            notice.cancel()

    def _leave(self, person: str) -> None:
        self._running -= Counter([person])
        self._admit()

    def _admit(self) -> None:
        """Whoever has the fewest calls under way is next, and then goes to the back."""
        while self._waiting and self._paused_until is None and self._running.total() < self._limit:
            person = min(self._waiting, key=self._running.__getitem__)
            places = self._waiting.pop(person)
            if not (place := places.popleft()).cancelled():
                place.set_result("")
                self._running[person] += 1
            if places:
                self._waiting[person] = places

    def _back_off(self, busy: Busy, taken: int) -> bool:
        """False if the model has served nobody for too long, which ends everybody's wait."""
        now = asyncio.get_running_loop().time()
        self._busy_since = now if self._busy_since is None else self._busy_since
        self._empty_rounds += not taken
        lasted = now - self._busy_since
        # A server that names a time to come back is believed for longer.
        is_out = self._empty_rounds > len(PAUSES) and (
            not busy.retry_after or lasted > LONGEST_PAUSE
        )
        if gives_up := is_out or lasted > PATIENCE:
            self._turn_away(str(busy))
        usual = PAUSES[max(min(self._empty_rounds, len(PAUSES)) - 1, 0)]
        pause = max(busy.retry_after or usual, (self._paused_until or now) - now)
        self._limit = max(1, min(self._limit, taken))
        self._paused_until = now + pause
        if self._recovery:
            self._recovery.cancel()
        self._recovery = asyncio.create_task(self._recover(pause))
        return not gives_up

    def _turn_away(self, sentence: str) -> None:
        for places in self._waiting.values():
            for place in places:
                with suppress(asyncio.InvalidStateError):  # It has left.
                    place.set_result(sentence)
        self._waiting.clear()
        self._busy_since, self._empty_rounds = None, 0

    async def _recover(self, pause: float) -> None:
        await asyncio.sleep(pause)
        self._paused_until = None
        for rise in range(_RISES):
            self._admit()
            await asyncio.sleep(RISE_SECONDS)
            self._limit += 2**rise
        self._limit, self._busy_since, self._empty_rounds = math.inf, None, 0
        self._admit()


def _asked_wait(state: RetryCallState) -> float:
    failure = state.outcome and state.outcome.exception()
    return failure.retry_after if isinstance(failure, Transient) else 0


def _is_hopeless(state: RetryCallState) -> bool:
    return _asked_wait(state) > LONGEST_PAUSE or (state.seconds_since_start or 0) > PATIENCE
