"""Everything that the bot says. A post is stored under a key, and then sent to its chat.

Putting a post again under its key edits it in place. That one mechanism streams replies, shows
progress and moves cards on, and makes it harmless to redo a step after a crash.
"""

import asyncio
import hashlib
import logging
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from selfwright_bot.base.errors import DiskFull
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.access import DIRECT, Access
from selfwright_bot.chat.pacer import Pacer
from selfwright_bot.domain.chat import Card, Notice, Place, Post
from selfwright_bot.platforms.adapter import Adapter, TryLater, Undeliverable
from selfwright_bot.store.posts import DuePost
from selfwright_bot.store.store import Store

log = logging.getLogger(__name__)

_LONGEST_BACKOFF = 8.0
_FAILURE = "undeliverable"


class Outbox:
    def __init__(
        self, store: Store, adapters: Mapping[str, Adapter[Any]], access: Access, tasks: Tasks
    ) -> None:
        self._store = store
        self._adapters = adapters
        self._access = access
        self._tasks = tasks
        self._pacer = Pacer()
        self._news: dict[Place, asyncio.Event] = {}

    def put(self, key: str, place: Place, post: Post, *, under: str = "") -> None:
        """`under` is the key of an earlier post, in whose thread this one goes."""
        place = self._store.current(place)
        self._store.posts.put(key, place, post, under)
        self._wake(place)

    def remove(self, key: str) -> None:
        self._store.posts.remove(key)
        for place in self._store.posts.places(key):
            self._wake(place)

    def say(self, place: Place, text: str, *, once: str = "") -> None:
        """`once` names the news, so that it is not told there a second time."""
        self.put(once or uuid.uuid4().hex, place, Notice(text))

    def tell_admins(self, text: str, *, once: str = "") -> None:
        for place in self._access.admin_places():
            self.say(place, text, once=once)

    def alert_admins(self, text: str) -> None:
        """For when nothing can be stored. It is sent directly, and a crash loses it."""
        for place in self._access.admin_places():
            self._tasks.ensure(("alert", place), partial(self._alert, place, text))

    def show_card(self, card: Card) -> None:
        """Update every copy. An open card also goes wherever the admins are now."""
        places = self._store.posts.places(card.id)
        for place in places + (self._access.admin_places() if card.open else []):
            self.put(card.id, place, card)

    def retry_cards(self, chat: Place | None = None) -> None:
        """A chat that refused a card may take it now, as after an admin has pressed Start."""
        for each in self._store.posts.chats_with_open_cards():
            if chat in (None, each):
                self._store.posts.retry_open_cards(each)
                self._wake(each)

    def reconcile(self) -> None:
        for chat in self._store.posts.chats_behind():
            self._wake(chat)

    def _wake(self, place: Place) -> None:
        chat = Place(place.platform, place.chat)
        if chat in self._news:
            self._news[chat].set()
        if chat.platform in self._adapters:
            self._tasks.ensure(("deliver", chat), lambda: self._deliver(chat))

    async def _alert(self, place: Place, text: str) -> None:
        adapter = self._adapters[place.platform]
        while True:
            try:
                if place.chat.startswith(DIRECT):
                    place = await adapter.direct(place.chat.removeprefix(DIRECT))
                for part in adapter.render(Notice(text)):
                    await adapter.send(place, part)
                return
            except TryLater as delay:
                await asyncio.sleep(delay.seconds or _LONGEST_BACKOFF)

    async def _deliver(self, chat: Place) -> None:
        adapter = self._adapters[chat.platform]
        backoff = 0.5
        while due := self._store.posts.next_due(chat):
            if due.unfinished and (
                wait := self._pacer.wait_for_unfinished(chat, adapter.pace(chat), due.touched)
            ):
                await self._wait_for_news(chat, wait)
                continue
            try:
                if chat.chat.startswith(DIRECT):
                    dm = await adapter.direct(chat.chat.removeprefix(DIRECT))
                    self._store.move_chat(chat, dm)
                    self._wake(dm)
                    return
                await self._send_changes(adapter, chat, due)
                backoff = 0.5
            except TryLater as delay:
                log.info("Delivery to %s:%s waits: %s", chat.platform, chat.chat, delay)
                await asyncio.sleep(delay.seconds or backoff)
                backoff = min(backoff * 2, _LONGEST_BACKOFF)
                continue
            except Undeliverable as failure:
                self._report(due, str(failure))
            except DiskFull:
                raise
            except Exception:
                # One post that an adapter can't handle must not hold up its chat for ever.
                log.exception("Delivery to %s:%s failed", chat.platform, chat.chat)
                self._report(due, "Something went wrong on my side. It is in the log.")
            self._store.posts.mark_delivered(due)

    async def _send_changes(self, adapter: Adapter[Any], chat: Place, due: DuePost) -> None:
        parts = adapter.render(due.post) if due.post else []
        for index, part in enumerate(parts):
            digest = hashlib.sha256(repr(part).encode()).hexdigest()[:16]
            if index < len(due.shown) and due.shown[index][1] == digest:
                continue
            await self._pacer.take_turn(chat, adapter.pace(chat))
            if index < len(due.shown):
                await adapter.edit(due.place, due.shown[index][0], part)
                due.shown[index] = (due.shown[index][0], digest)
            else:
                due.shown.append((await adapter.send(due.place, part), digest))
            await self._save_shown(due)
        while len(due.shown) > len(parts):
            await self._pacer.take_turn(chat, adapter.pace(chat))
            await adapter.delete(due.place, due.shown.pop()[0])
            await self._save_shown(due)

    async def _save_shown(self, due: DuePost) -> None:
        """Held until there is room for it, since a send that is forgotten is made again."""
        while True:
            try:
                return self._store.posts.save_shown(due)
            except DiskFull as full:
                self._tasks.report("A send could not be noted", full)
                await asyncio.sleep(1)

    async def _wait_for_news(self, chat: Place, seconds: float) -> None:
        news = self._news[chat] = asyncio.Event()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), seconds)
        finally:
            del self._news[chat]

    def _report(self, due: DuePost, cause: str) -> None:
        place = due.place
        where = f"{place.platform}:{place.chat}" + (
            f", thread {place.thread}" if place.thread else ""
        )
        log.warning("Could not post in %s: %s", where, cause)
        if due.unfinished or due.post is None or due.key.startswith(_FAILURE):
            return
        elsewhere = [each for each in self._access.admin_places() if each != place]
        # Keyed by the hour, so that a dead chat makes one notice and not one for each post.
        key = f"{_FAILURE}:{where}:{time.time() // 3600}"
        for admins in elsewhere or self._access.admin_dms():
            self.say(admins, f"I could not post a {due.post.kind} in {where}. {cause}", once=key)
            if isinstance(due.post, Card) and due.post.open:
                self._rescue(due.key, admins)

    def _rescue(self, card: str, admins: Place) -> None:
        """A card that nobody sees can't be answered. It may have moved on while it was tried."""
        if latest := self._store.posts.card(card):
            self.put(card, admins, latest)
