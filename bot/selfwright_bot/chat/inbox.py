"""The front door. Every message and tap of every platform comes in here, and is stored first."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from selfwright_bot.agents.intake import over_limit
from selfwright_bot.agents.turns import Turns
from selfwright_bot.changes.approvals import Approvals
from selfwright_bot.chat import commands
from selfwright_bot.chat.access import Access, is_person
from selfwright_bot.chat.adapter import Adapter, TryLater, Undeliverable
from selfwright_bot.chat.commands import Commands, Invocation
from selfwright_bot.chat.events import Card, Message, Place, Tap
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.chat.strangers import Strangers
from selfwright_bot.chat.testcard import TestCards
from selfwright_bot.disk import is_disk_full
from selfwright_bot.errors import DiskFull, Refused
from selfwright_bot.store.store import Store
from selfwright_bot.tasks import Tasks

log = logging.getLogger(__name__)

_REMEMBERED_SECONDS = 7 * 24 * 3600  # Longer than any platform delivers a message again.


@dataclass
class Inbox:
    store: Store
    access: Access
    strangers: Strangers
    approvals: Approvals
    test_cards: TestCards
    commands: Commands
    turns: Turns
    outbox: Outbox
    adapters: Mapping[str, Adapter[Any]]
    tasks: Tasks

    def message(self, message: Message) -> None:
        with self._accepting():
            self.store.arrivals.add(message)
        self._wake(Place(message.place.platform, message.place.chat))

    def tap(self, tap: Tap) -> str:
        with self._accepting():
            return self.refusal(tap) or self._desk(tap.card).decide(tap)

    def refusal(self, tap: Tap) -> str | None:
        try:
            if not self.access.is_admin(tap.sender.id):
                hidden = "" if is_person(tap.sender.id) else ", and under their own name"
                raise Refused(f"Only an admin can answer this card{hidden}.")
            self._desk(tap.card).vet(tap)
        except Refused as refusal:
            log.warning("Refused a tap by %s on %r: %s", tap.sender.id, tap.card, refusal)
            self.store.audit.add(str(tap.sender), "tap refused", f"{tap.card[:64]}: {refusal}")
            return str(refusal)
        return None

    def chat_moved(self, old: Place, new: Place) -> None:
        self.store.move_chat(old, new)
        self.outbox.check()

    def open_cards(self, place: Place) -> list[Card]:
        return self.store.posts.open_cards(place)

    async def settled(self) -> None:
        await self.tasks.settled()

    def check(self) -> None:
        for chat in self.store.arrivals.waiting_chats():
            self._wake(chat)

    async def prune(self) -> None:
        before = time.time() - _REMEMBERED_SECONDS
        self.store.arrivals.prune(before)
        self.store.posts.prune(before)
        self.store.conversations.prune_chains(before)

    @contextmanager
    def _accepting(self) -> Iterator[None]:
        """What can't be stored is not acknowledged, so the platform keeps it."""
        try:
            with self.store.transaction(durable=True):
                yield
        except DiskFull:
            self.tasks.on_disk_full()
            raise

    def _desk(self, card: str) -> Strangers | Approvals | TestCards:
        if card.startswith(TestCards.PREFIX):
            return self.test_cards
        return self.strangers if card.startswith(Strangers.PREFIX) else self.approvals

    def _wake(self, chat: Place) -> None:
        if chat.platform in self.adapters:
            self.tasks.ensure(("arrivals", chat), lambda: self._work_through(chat))

    async def _work_through(self, chat: Place) -> None:
        while arrived := self.store.arrivals.next(chat):
            message = replace(arrived, place=self.store.current(arrived.place))
            if message.addressed or self._is_followed(message):
                with suppress(TryLater, Undeliverable):  # A name and a link are not worth a wait.
                    message = await self.adapters[chat.platform].describe(message)
            with self.store.transaction():
                self.store.arrivals.mark_handled(arrived)
                self.outbox.retry_cards(chat)
                try:
                    with self.store.transaction():
                        self._route(message)
                except Exception as error:
                    if is_disk_full(error):
                        raise
                    log.exception(
                        "A message in %s:%s could not be handled", chat.platform, chat.chat
                    )
                    self.outbox.say(
                        message.place, "Something went wrong on my side. It is in the log."
                    )

    def _is_followed(self, message: Message) -> bool:
        agent = self.store.agents.answering(message.audience)
        followed = self.store.conversations.at(message.place, agent)
        return bool(followed or self._card_answered(message))

    def _route(self, message: Message) -> None:
        if self.strangers.pairs(message) or self._answers_card(message):
            return
        agent = self.store.agents.answering(message.audience)
        conversation = self.store.conversations.at(message.place, agent)
        if not (message.addressed or conversation):
            return
        if not self.access.may_talk(message):
            if message.addressed:
                self.strangers.meet(message)
            return
        conversation = conversation or self.store.conversations.add(
            agent, message.place, message.private
        )
        if not (command := commands.parse(message.text)):
            if excess := over_limit(message, self.store.conversations.mail(conversation.id)):
                self.outbox.say(message.place, excess)
            else:
                self.turns.post(conversation.id, message)
        elif answer := self.commands.run(
            command[0], Invocation(message, conversation, command[1].split())
        ):
            self.outbox.say(message.place, answer)

    def _card_answered(self, message: Message) -> Card | None:
        if not message.reply_to:
            return None
        return self.store.posts.card_shown_as(message.place, message.reply_to)

    def _answers_card(self, message: Message) -> bool:
        """A reply to a card gives the reason for its rejection, before the tap or after it."""
        if not (card := self._card_answered(message)):
            return False
        name, reason = commands.parse(message.text) or ("", message.text)
        is_late_reason = (
            name in ("", "reject")
            and reason.strip()
            and message.addressed
            and self.access.is_admin(message.sender.id)
            and self._desk(card.id) is self.approvals
        )
        if is_late_reason and self.approvals.add_reason(card.id, message.sender, reason):
            return True
        if name != "reject":
            return False
        tap = Tap(message.sender, card.id, approve=False, reason=reason)
        if refusal := self.refusal(tap):
            self.outbox.say(message.place, refusal)
        else:
            self._desk(card.id).decide(tap)
        return True
