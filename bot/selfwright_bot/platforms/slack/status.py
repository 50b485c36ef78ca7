"""A thread's sign that the agent is at work. Slack keeps it up for long, so a timer ends it."""

import asyncio
from contextlib import suppress

from slack_sdk.web.async_client import AsyncWebClient

from selfwright_bot.domain.chat import Place
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack.api import Declined, call

STATUS_SECONDS = 8.0


class Status:
    def __init__(self, client: AsyncWebClient) -> None:
        self.has_sessions = False  # Only an app that is declared as an agent has.
        self._client = client
        self._timers: dict[Place, asyncio.Task[None]] = {}

    async def show(self, place: Place) -> None:
        self.end(place, after=STATUS_SECONDS)
        await self._set(place, is_working=True)

    def is_shown(self, place: Place) -> bool:
        return place in self._timers

    def end(self, place: Place, after: float = 0) -> None:
        if timer := self._timers.get(place):
            timer.cancel()
        self._timers[place] = asyncio.create_task(self._end(place, after))

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    async def _end(self, place: Place, after: float) -> None:
        await asyncio.sleep(after)
        await self._set(place, is_working=False)
        del self._timers[place]

    async def _set(self, place: Place, *, is_working: bool) -> None:
        """Both methods write the same sign. Only a session's has a stop button."""
        thread = {"channel_id": place.chat, "thread_ts": place.thread}
        with suppress(TryLater, Undeliverable):
            if self.has_sessions:
                session = thread | {"status": "processing" if is_working else "active"}
                with suppress(Declined):
                    await call(self._client.api_call("agents.sessions.setStatus", json=session))
                    return
            words = thread | {"status": "is working…" if is_working else ""}
            await call(self._client.api_call("assistant.threads.setStatus", json=words))
