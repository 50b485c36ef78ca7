"""Hands Telegram's updates to the bot, so that none can hold up those behind it."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from selfwright_bot.base.disk import is_disk_full
from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import MY_FAULT, Place
from selfwright_bot.domain.text import clip, mended
from selfwright_bot.platforms.adapter import Receiver, TryLater, Undeliverable
from selfwright_bot.platforms.telegram import incoming
from selfwright_bot.platforms.telegram.client import NOT_A_GROUP, Client

log = logging.getLogger(__name__)

_LOST = "I could not take in that message. The log says why. Please send it in another form."


class Updates:
    def __init__(
        self,
        client: Client,
        translator: incoming.Translator,
        receiver: Receiver,
        say: Callable[[Place, str], Awaitable[None]],
        broadcasts: set[str],
    ) -> None:
        self._client = client
        self._translator = translator
        self._receiver = receiver
        self._say = say
        self._broadcasts = broadcasts
        self._failed: object = None  # The id of the update that has had its first try.

    async def hand_over(self, update: Json) -> None:
        """Raises if the update is to be fetched again: on a full disk, or once for other faults."""
        reached_bot = False
        try:
            update = mended(update)
            if source := update.get("message") or update.get("edited_message"):
                edit = "" if "message" in update else str(update["update_id"])
                messages, move = self._translator.messages(source, edit), incoming.move(source)
                reached_bot = True
                for message in messages:
                    self._receiver.message(message)
                if move:
                    self._receiver.chat_moved(*move)
            elif query := update.get("callback_query"):
                tap = incoming.tap(query)
                reached_bot = True
                line = self._receiver.tap(tap) if tap else "This button does nothing."
                await self._answer(query, line)
            elif stopped := update.get("stopped_message_generation"):
                stop = incoming.stop(stopped)
                reached_bot = True
                self._receiver.message(stop)
            elif post := update.get("channel_post"):
                await self._turn_down(post)
        except Exception as error:
            if is_disk_full(error) or (reached_bot and self._failed != update["update_id"]):
                self._failed = update["update_id"]
                raise
            log.exception("Skipped Telegram update %s.", update["update_id"])
            with suppress(Exception):  # It may not even say where it is from.
                await self._tell_sender(update, reached_bot)

    async def _tell_sender(self, update: Json, reached_bot: bool) -> None:
        if query := update.get("callback_query"):
            await self._answer(query, MY_FAULT)
            return
        source = update.get("message") or update["edited_message"]
        if reached_bot or incoming.is_private(source) or self._translator.content(source)[1]:
            await self._say(incoming.place_of(source), _LOST)

    async def _turn_down(self, post: Json) -> None:
        place = incoming.place_of(post)
        if place.chat not in self._broadcasts:
            self._broadcasts.add(place.chat)
            log.info("Posts in telegram:%s are not read. %s", place.chat, NOT_A_GROUP)
        if self._translator.content(post)[1]:
            with suppress(TryLater, Undeliverable):
                await self._say(place, NOT_A_GROUP)

    async def _answer(self, query: Json, line: str) -> None:
        try:
            with self._client.errors():
                # A toast is gone before a long line can be read.
                await self._client.answer_callback_query(
                    query["id"], clip(mended(line), 200), show_alert=len(line) > 50
                )
        except (TryLater, Undeliverable) as problem:
            log.warning("A tap was handled, but could not be answered. %s", problem)
