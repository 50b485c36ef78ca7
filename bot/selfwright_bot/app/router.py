"""Takes every message and tap of every platform, stores it, and hands it to whom it is for."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from selfwright_bot.base.disk import is_disk_full
from selfwright_bot.base.errors import DiskFull
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.access_requests import AccessRequests
from selfwright_bot.chat.cards import Cards
from selfwright_bot.chat.commands import Commands
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import Card, Message, Place, Tap
from selfwright_bot.domain.feature import Invocation
from selfwright_bot.platforms.adapter import Adapter, TryLater, Undeliverable
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue
from selfwright_bot.turns.reader import over_limit

log = logging.getLogger(__name__)

_REMEMBERED_SECONDS = 7 * 24 * 3600  # Longer than any platform delivers a message again.


class Router:
    def __init__(
        self,
        store: Store,
        access: Access,
        access_requests: AccessRequests,
        commands: Commands,
        cards: Cards,
        queue: TurnQueue,
        outbox: Outbox,
        adapters: Mapping[str, Adapter[Any]],
        tasks: Tasks,
    ) -> None:
        self._store = store
        self._access = access
        self._access_requests = access_requests
        self._commands = commands
        self._cards = cards
        self._queue = queue
        self._outbox = outbox
        self._adapters = adapters
        self._tasks = tasks

    def message(self, message: Message) -> None:
        with self._accepting():
            self._store.arrivals.add(message)
        self._wake(Place(message.place.platform, message.place.chat))

    def tap(self, tap: Tap) -> str:
        with self._accepting():
            return self._cards.refusal(tap) or self._cards.decide(tap)

    def refusal(self, tap: Tap) -> str | None:
        return self._cards.refusal(tap)

    def chat_moved(self, old: Place, new: Place) -> None:
        self._store.move_chat(old, new)
        self._outbox.reconcile()

    def open_cards(self, place: Place) -> list[Card]:
        return self._store.posts.open_cards(place)

    async def settled(self) -> None:
        await self._tasks.settled()

    def reconcile(self) -> None:
        for chat in self._store.arrivals.waiting_chats():
            self._wake(chat)

    def prune(self) -> None:
        before = time.time() - _REMEMBERED_SECONDS
        self._store.arrivals.prune(before)
        self._store.posts.prune(before)
        self._store.conversations.prune_chains(before)

    @contextmanager
    def _accepting(self) -> Iterator[None]:
        """What can't be stored is not acknowledged, so the platform keeps it."""
        try:
            with self._store.transaction(durable=True):
                yield
        except DiskFull as full:
            self._tasks.report("What arrived could not be stored", full)
            raise

    def _wake(self, chat: Place) -> None:
        if chat.platform in self._adapters:
            self._tasks.ensure(("arrivals", chat), lambda: self._work_through(chat))

    async def _work_through(self, chat: Place) -> None:
        while arrived := self._store.arrivals.next(chat):
            message = replace(arrived, place=self._store.current(arrived.place))
            if message.addressed or self._is_followed(message):
                with suppress(TryLater, Undeliverable):  # A name and a link are not worth a wait.
                    message = await self._adapters[chat.platform].describe(message)
            with self._store.transaction():
                self._store.arrivals.mark_handled(arrived)
                self._outbox.retry_cards(chat)
                try:
                    with self._store.transaction():
                        self._route(message)
                except Exception as error:
                    if is_disk_full(error):
                        raise
                    log.exception(
                        "A message in %s:%s could not be handled", chat.platform, chat.chat
                    )
                    self._outbox.say(
                        message.place, "Something went wrong on my side. It is in the log."
                    )

    def _is_followed(self, message: Message) -> bool:
        agent = self._store.agents.answering(message.audience)
        followed = self._store.conversations.at(message.place, agent)
        return bool(followed or self._card_answered(message))

    def _route(self, message: Message) -> None:
        if self._access_requests.pairs(message) or self._answers_card(message):
            return
        agent = self._store.agents.answering(message.audience)
        conversation = self._store.conversations.at(message.place, agent)
        if not (message.addressed or conversation):
            return
        if not self._access.may_talk(message):
            if message.addressed:
                self._access_requests.open(message)
            return
        conversation = conversation or self._store.conversations.add(
            agent, message.place, message.private
        )
        if command := self._commands.parse(message.text):
            name, rest = command
            by_admin = self._access.is_admin(message.sender.id)
            answer = self._commands.run(
                name, Invocation(message, conversation, rest.split(), by_admin)
            )
        elif not (
            answer := over_limit(message, self._store.conversations.pending(conversation.id))
        ):
            self._queue.post(conversation.id, message)
        if answer:
            self._outbox.say(message.place, answer)

    def _card_answered(self, message: Message) -> Card | None:
        if not message.reply_to:
            return None
        return self._store.posts.card_shown_as(message.place, message.reply_to)

    def _answers_card(self, message: Message) -> bool:
        """A reply to a card gives the reason for its rejection, before the tap or after it."""
        if not (card := self._card_answered(message)):
            return False
        name, reason = self._commands.parse(message.text) or ("", message.text)
        tap = Tap(message.sender, card.id, approve=False, reason=reason)
        gives_reason = name in ("", "reject") and reason.strip() and message.addressed
        if gives_reason and self._cards.add_reason(tap):
            return True
        if name != "reject":
            return False
        if refusal := self._cards.refusal(tap):
            self._outbox.say(message.place, refusal)
        else:
            self._cards.decide(tap)
        return True
