"""Keeps each chat within its platform's rate, with room left for what is finished."""

import asyncio
import time

from selfwright_bot.domain.chat import Place

_BURST = 3


class Pacer:
    def __init__(self) -> None:
        self._rested_at: dict[Place, float] = {}  # When the chat bears a whole burst again.

    async def wait_for_slot(self, chat: Place, pace: float) -> None:
        now = time.monotonic()
        self._rested_at = {each: at for each, at in self._rested_at.items() if at > now}
        rested_at = self._rested_at[chat] = self._rested_at.get(chat, now) + pace
        if (wait := rested_at - now - _BURST * pace) > 0:
            await asyncio.sleep(wait)

    def wait_for_unfinished(self, chat: Place, pace: float, touched: float) -> float:
        """Until the chat is rested, and a moment anyway, so that a quick answer comes whole."""
        until_rested = self._rested_at.get(chat, 0) - time.monotonic()
        return max(0, until_rested, min(touched - time.time(), 0) + min(pace, 1))
