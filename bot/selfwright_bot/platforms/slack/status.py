"""A thread's sign that the agent is at work. Slack keeps it up for long, so we take it down."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from slack_sdk.web.async_client import AsyncWebClient

from selfwright_bot.base.retry import retrying
from selfwright_bot.domain.chat import Place
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack.api import Declined, call

STATUS_SECONDS = 8.0
_PAUSES = (1, 2, 4, 8, 15, 30)


@dataclass
class _Sign:
    keeper: asyncio.Task[None]  # It alone calls Slack, so that no call overtakes a later one.
    until: float = 0
    is_up: bool = False  # As last sent.
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class Status:
    def __init__(self, client: AsyncWebClient) -> None:
        self.has_sessions = False  # Only an app that is declared as an agent has.
        self._client = client
        self._signs: dict[Place, _Sign] = {}

    def show(self, place: Place) -> None:
        self._want(place, time.monotonic() + STATUS_SECONDS)

    def show_again(self, place: Place) -> None:
        """The end of a stream takes it down."""
        if sign := self._signs.get(place):
            sign.changed.set()

    def end(self, place: Place, *, also_unknown: bool = False) -> None:
        """One is unknown if it was put up before the bot last stopped."""
        if also_unknown or place in self._signs:
            self._want(place, 0)

    def close(self) -> None:
        for sign in self._signs.values():
            sign.keeper.cancel()

    def _want(self, place: Place, until: float) -> None:
        if place not in self._signs:
            self._signs[place] = _Sign(asyncio.create_task(self._keep(place)))
        self._signs[place].until = until
        self._signs[place].changed.set()

    async def _keep(self, place: Place) -> None:
        sign = self._signs[place]
        while True:
            with suppress(TryLater, Undeliverable):
                await retrying(TryLater, _PAUSES)(self._set, place, sign)
            left = sign.until - time.monotonic()
            if not (sign.changed.is_set() or sign.is_up):
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(sign.changed.wait(), left)
        del self._signs[place]

    async def _set(self, place: Place, sign: _Sign) -> None:
        """Both methods write the same sign. Only a session's has a stop button."""
        sign.changed.clear()
        sign.is_up = sign.until > time.monotonic()
        thread = {"channel_id": place.chat, "thread_ts": place.thread}
        if self.has_sessions:
            session = thread | {"status": "processing" if sign.is_up else "active"}
            with suppress(Declined):
                await call(self._client.api_call("agents.sessions.setStatus", json=session))
                return
        words = thread | {"status": "is working…" if sign.is_up else ""}
        await call(self._client.api_call("assistant.threads.setStatus", json=words))
