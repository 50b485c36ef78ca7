"""Slack's own streaming, in which a message only grows. All else falls back to posts and edits."""

from contextlib import suppress

from slack_sdk.web.async_client import AsyncWebClient

from selfwright_bot.domain.chat import Place
from selfwright_bot.platforms.adapter import TryLater
from selfwright_bot.platforms.slack.allowance import Allowance
from selfwright_bot.platforms.slack.api import Declined, call
from selfwright_bot.platforms.slack.parts import Blocks
from selfwright_bot.platforms.slack.status import Status

# The whole workspace may start 20 a minute, stop as many, and append 100 times.
STARTS_PER_MINUTE, APPENDS_PER_MINUTE = 15, 80


class Streams:
    def __init__(self, client: AsyncWebClient, status: Status) -> None:
        self._client = client
        self._status = status
        self._starts = Allowance(STARTS_PER_MINUTE)
        self._appends = Allowance(APPENDS_PER_MINUTE)
        # What each open one shows, by channel and id. None if an append may or may not have come.
        self._shown: dict[tuple[str, str], str | None] = {}

    async def start(self, place: Place, part: Blocks, team: str) -> str | None:
        """Returns the message's id, or None if the part has to be posted."""
        if not (place.thread and part.growing_for and part.markdown and self._starts.take()):
            return None
        try:
            started = await call(
                self._client.chat_startStream(
                    channel=place.chat,
                    thread_ts=place.thread,
                    markdown_text=part.markdown,
                    recipient_team_id=team,
                    recipient_user_id=part.growing_for.removeprefix("slack:"),
                )
            )
        except (Declined, TryLater):
            return None
        self._shown[place.chat, id := str(started["ts"])] = part.markdown
        return id

    async def grow(self, place: Place, id: str, part: Blocks) -> bool:
        """False if the message is no open stream, or no longer, and has to be edited."""
        shown = self._shown.get(key := (place.chat, id))
        if shown is None or not part.markdown.startswith(shown):
            await self.end(place, id)
            return False
        more = part.markdown.removeprefix(shown)
        if part.growing_for and not (more.strip() and self._appends.take()):
            return True  # The next one brings it.
        self._shown[key] = None
        client = self._client
        add = client.chat_appendStream if part.growing_for else client.chat_stopStream
        try:
            await call(add(channel=place.chat, ts=id, markdown_text=more or None))
        except Declined:  # It has expired, say, or someone has pressed Stop.
            await self.end(place, id)
            return False
        self._shown[key] = part.markdown
        if not part.growing_for:
            del self._shown[key]
            self._status.show_again(place)
        return True

    async def end(self, place: Place, id: str) -> None:
        """An open stream can be neither edited nor deleted."""
        if (place.chat, id) in self._shown:
            await self.stop(place, id)
            del self._shown[place.chat, id]

    async def stop(self, place: Place, id: str) -> None:
        with suppress(Declined):
            await call(self._client.chat_stopStream(channel=place.chat, ts=id))
        self._status.show_again(place)
