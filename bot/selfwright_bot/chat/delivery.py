"""One attempt to make a chat show a post, and what its failure means for the next."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from selfwright_bot.base.errors import DiskFull
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.pacer import Pacer
from selfwright_bot.chat.rendering import rendered
from selfwright_bot.domain.chat import Card, Notice, Place
from selfwright_bot.platforms.adapter import Adapter, TryLater, Undeliverable
from selfwright_bot.store.posts import DuePost, Posts

log = logging.getLogger(__name__)

LONGEST_PAUSE = 8.0
FIRST_PAUSE = 0.5
MOST_FAILURES = 5  # After so many, the post itself may be what the platform fails on.
LONGEST_OUTAGE = 24 * 3600


@dataclass
class _Failures:
    count: int = 0
    since: float = field(default_factory=time.monotonic)
    retry_at: float = 0


@dataclass(frozen=True)
class UnconfirmedCard:
    """People may see it already, but the platform has yet to tell its message id."""

    card: Card
    over: asyncio.Event = field(default_factory=asyncio.Event)  # It is stored, or has failed.


class Delivery:
    def __init__(self, posts: Posts, adapters: Mapping[str, Adapter[Any]], tasks: Tasks) -> None:
        self.sending: set[int] = set()  # Posts for which the platform has yet to answer.
        self.unconfirmed_cards: dict[Place, UnconfirmedCard] = {}  # By chat.
        self._posts = posts
        self._adapters = adapters
        self._tasks = tasks
        self._pacer = Pacer()
        self._failures: dict[int, _Failures] = {}

    def seconds_until(self, due: DuePost) -> float:
        """How long it has yet to wait for its next attempt."""
        if due.id in self._failures:
            return max(0, self._failures[due.id].retry_at - time.monotonic())
        if not due.unfinished:
            return 0
        pace = self._adapters[due.place.platform].pace(due.place)
        return self._pacer.wait_for_unfinished(due.place.whole_chat, pace, due.touched)

    async def attempt(self, due: DuePost) -> bool:
        """Whether it is delivered. Raises `Undeliverable` when it is time to give up."""
        adapter = self._adapters[due.place.platform]
        failures = self._failures.pop(due.id, None) or _Failures()
        try:
            try:
                return await self._send_changes(adapter, due)
            except TryLater as delay:
                if failures.count < MOST_FAILURES or delay.seconds or due.unfinished:
                    raise
                return await self._last_attempt(adapter, due)
        except TryLater as delay:
            if time.monotonic() - failures.since > LONGEST_OUTAGE:
                raise Undeliverable(f"{delay} I tried for a day.") from None
            log.info("Delivery to %s:%s waits: %s", due.place.platform, due.place.chat, delay)
            self._failures[due.id] = failures
            if delay.seconds:
                await asyncio.sleep(delay.seconds)  # A rate limit holds for the whole chat.
            else:
                pause = min(FIRST_PAUSE * 2 ** min(failures.count, 10), LONGEST_PAUSE)
                failures.count, failures.retry_at = failures.count + 1, time.monotonic() + pause
            return False

    async def say_now(self, place: Place, text: str) -> list[str]:
        """Without storing it. Returns the messages' ids."""
        adapter = self._adapters[place.platform]
        await self._wait_for_slot(adapter, place)
        return [await adapter.send(place, part) for part in adapter.render(Notice(text))]

    async def _last_attempt(self, adapter: Adapter[Any], due: DuePost) -> bool:
        """A short notice goes first. If that fails too it is an outage, which is waited out."""
        notices = await self.say_now(due.place, "Trying again to send a message…")
        try:
            return await self._send_changes(adapter, due)
        except TryLater as delay:
            if delay.seconds:
                raise
            raise Undeliverable(f"{delay} It failed again and again.") from None
        finally:
            with suppress(TryLater, Undeliverable):
                for id in notices:
                    await adapter.delete(due.place, id)

    async def _send_changes(self, adapter: Adapter[Any], due: DuePost) -> bool:
        """False if it has stepped aside for an urgent post."""
        parts = await rendered(adapter.render, due.post, due.size) if due.post else []
        for index, (part, digest) in enumerate(parts):
            if index < len(due.shown) and due.shown[index][1] == digest:
                continue
            if index and not due.urgent and self._posts.has_urgent(due.place):
                return False
            if index < len(due.shown):
                await self._edit(adapter, due, index, part, digest)
            if index >= len(due.shown):
                await self._send(adapter, due, part, digest)
            else:
                await self._save_shown(due)
        await self._delete_from(adapter, due, len(parts))
        return True

    async def _send(self, adapter: Adapter[Any], due: DuePost, part: object, digest: str) -> None:
        await self._wait_for_slot(adapter, due.place)
        self.sending.add(due.id)
        if isinstance(due.post, Card):
            self.unconfirmed_cards[due.place.whole_chat] = UnconfirmedCard(due.post)
        try:
            due.shown.append((await adapter.send(due.place, part), digest))
            await self._save_shown(due)
        finally:
            self.sending.discard(due.id)
            if isinstance(due.post, Card):
                self.unconfirmed_cards.pop(due.place.whole_chat).over.set()

    async def _edit(
        self, adapter: Adapter[Any], due: DuePost, index: int, part: object, digest: str
    ) -> None:
        """If that is refused, this part and those after it go, to be sent anew in their order."""
        id = due.shown[index][0]
        await self._wait_for_slot(adapter, due.place)
        try:
            due.shown[index] = (await adapter.edit(due.place, id, part) or id, digest)
        except Undeliverable as refusal:
            log.info("An edit in %s:%s was refused: %s", adapter.platform, due.place.chat, refusal)
            await self._delete_from(adapter, due, index)

    async def _delete_from(self, adapter: Adapter[Any], due: DuePost, index: int) -> None:
        while len(due.shown) > index:
            await self._wait_for_slot(adapter, due.place)
            with suppress(Undeliverable):  # It stays, and nothing is lost by that.
                await adapter.delete(due.place, due.shown[-1][0])
            due.shown.pop()
            await self._save_shown(due)

    async def _wait_for_slot(self, adapter: Adapter[Any], place: Place) -> None:
        await self._pacer.wait_for_slot(place.whole_chat, adapter.pace(place))

    async def _save_shown(self, due: DuePost) -> None:
        """Held until there is room for it, since a send that is forgotten is made again."""
        while True:
            try:
                return self._posts.save_shown(due)
            except DiskFull as full:
                self._tasks.report("A send could not be noted", full)
                await asyncio.sleep(1)
