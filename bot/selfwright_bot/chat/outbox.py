"""Everything that the bot says. A post is stored under a key, and then sent to its chat.

Putting a post again under its key edits it in place. That one mechanism streams replies, shows
progress and moves cards on, and makes it harmless to redo a step after a crash.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from tenacity import stop_after_delay

from selfwright_bot.base.errors import DiskFull
from selfwright_bot.base.retry import retrying
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.access import DIRECT, Access
from selfwright_bot.chat.delivery import LONGEST_OUTAGE, LONGEST_PAUSE, Delivery, UnconfirmedCard
from selfwright_bot.domain.chat import MY_FAULT, Card, File, Notice, Place, Post, Reply
from selfwright_bot.platforms.adapter import Adapter, TryLater, Undeliverable
from selfwright_bot.store.posts import DuePost
from selfwright_bot.store.store import Store

log = logging.getLogger(__name__)

_FAILURE = "undeliverable"
_UPLOAD_SECONDS = 2  # A file that takes longer is overtaken by what follows it.
_PAUSES = (0.5, 1, 2, 4, *[LONGEST_PAUSE] * 36)  # Five minutes.


class Outbox:
    def __init__(
        self, store: Store, adapters: Mapping[str, Adapter[Any]], access: Access, tasks: Tasks
    ) -> None:
        self._store = store
        self._adapters = adapters
        self._access = access
        self._tasks = tasks
        self._delivery = Delivery(store.posts, adapters, tasks)

    def put(
        self, key: str, place: Place, post: Post, *, under: str = "", urgent: bool = False
    ) -> None:
        """`under` is the key of an earlier post, in whose thread this one goes."""
        place = self._store.current(place)
        self._store.posts.put(key, place, post, under, urgent)
        self._wake(place)

    def show_step(self, key: str, place: Place, line: str) -> None:
        """Above the last line of a notice that shows progress. A finished one stays as it is."""
        if text := self._store.posts.unfinished_text(key):
            self.put(key, place, Notice(f"{line}\n{text.splitlines()[-1]}", done=False))

    def remove(self, key: str) -> None:
        self._store.posts.remove(key)
        for place in self._store.posts.places(key):
            self._wake(place)

    def remove_unfinished(self, kind: str, *, but: str) -> None:
        """Those whose key starts with that and a colon."""
        for key in set(self._store.posts.unfinished_of(kind)) - {but}:
            self.remove(key)

    def say(self, place: Place, text: str, *, once: str = "", under: str = "") -> None:
        """`once` names the news, so that it is not told there a second time.

        Nor is a notice added while the same one is waiting, so none can clog a chat. One that is
        with the platform may have been read already, and is no answer to what came after it.
        """
        same = self._store.posts.waiting_like(self._store.current(place), Notice(text), under)
        if self._delivery.sending.issuperset(same):
            self.put(once or uuid.uuid4().hex, place, Notice(text), under=under)

    def answer(self, place: Place, text: str) -> None:
        """For a command. It goes ahead of whatever waits there."""
        self.put(uuid.uuid4().hex, place, Notice(text), urgent=True)

    def tell_admins(self, text: str, *, once: str = "") -> None:
        for place in self._access.admin_places():
            self.say(place, text, once=once)

    def alert_admins(self, text: str) -> None:
        """For when nothing can be stored. It is sent directly, and a crash loses it."""
        for place in self._access.admin_places():
            patiently = retrying(TryLater, _PAUSES)
            self._tasks.ensure(("alert", place, text), partial(patiently, self._alert, place, text))

    def show_card(self, card: Card) -> None:
        """Update every copy. An open card also goes wherever the admins are now."""
        places = self._store.posts.places(card.id)
        for place in places + (self._access.admin_places() if card.open else []):
            self.put(card.id, place, card)

    def unconfirmed_card(self, place: Place) -> UnconfirmedCard | None:
        return self._delivery.unconfirmed_cards.get(place.whole_chat)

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
        chat = place.whole_chat
        if chat.platform in self._adapters:
            self._tasks.ensure(("deliver", chat), lambda: self._work_through(chat))

    async def _alert(self, place: Place, text: str) -> None:
        await self._delivery.say_now(await self._opened(place), text)

    async def _opened(self, place: Place) -> Place:
        """Someone's direct messages have no chat id until the platform has been asked for it."""
        if not place.chat.startswith(DIRECT):
            return place
        return await self._adapters[place.platform].direct(place.chat.removeprefix(DIRECT))

    async def _work_through(self, chat: Place) -> None:
        upload = ("upload", chat)
        while due := self._store.posts.next_due(chat, files=not self._tasks.is_running(upload)):
            if isinstance(due.post, File):
                self._tasks.ensure(upload, partial(self._upload, due))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._tasks.wait(upload), _UPLOAD_SECONDS)
                    return  # Its end has woken this chat again.
            elif seconds := self._delivery.seconds_until(due):
                await self._tasks.sleep(("deliver", chat), seconds)
            else:
                await self._attempt(due)

    async def _upload(self, due: DuePost) -> None:
        await asyncio.sleep(self._delivery.seconds_until(due))
        await self._attempt(due)
        asyncio.get_running_loop().call_soon(self._wake, due.place)  # Once this task is over.

    async def _attempt(self, due: DuePost) -> None:
        try:
            if due.place.chat.startswith(DIRECT):
                usual, a_day = retrying(TryLater, _PAUSES), stop_after_delay(LONGEST_OUTAGE)
                dm: Place = await usual.copy(stop=a_day)(self._opened, due.place)
                self._store.move_chat(due.place.whole_chat, dm)
                return self._wake(dm)
            if not await self._delivery.attempt(due):
                return None
        except (TryLater, Undeliverable) as failure:
            self._report(due, str(failure))
        except DiskFull:
            raise
        except Exception:
            # One post that an adapter can't handle must not hold up its chat for ever.
            log.exception("Delivery to %s:%s failed", due.place.platform, due.place.chat)
            self._report(due, MY_FAULT)
        return self._store.posts.mark_delivered(due)

    def _report(self, due: DuePost, cause: str) -> None:
        place = due.place
        where = f"{place.platform}:{place.chat}" + (
            f", thread {place.thread}" if place.thread else ""
        )
        log.warning("Could not post in %s: %s", where, cause)
        if due.unfinished or due.post is None or due.key.startswith(_FAILURE):
            return
        if isinstance(due.post, Reply | File):  # Someone waits for it, and a notice may get there.
            what = due.post.name if isinstance(due.post, File) else "my reply"
            self.say(place, f"I could not send {what}. {cause}", once=f"{_FAILURE}:{due.key}")
        elsewhere = [each for each in self._access.admin_places() if each != place]
        # Keyed by the hour, so that a dead chat makes one notice and not one for each post.
        key = f"{_FAILURE}:{where}:{time.time() // 3600}"
        for admins in elsewhere or self._access.admin_dms():
            self.say(admins, f"I could not post a {due.post.kind} in {where}. {cause}", once=key)
            if isinstance(due.post, Card) and due.post.open and due.post.for_admins:
                self._rescue(due.key, admins)

    def _rescue(self, card: str, admins: Place) -> None:
        """A card that nobody sees can't be answered. It may have moved on while it was tried."""
        if latest := self._store.posts.card(card):
            self.put(card, admins, latest)
