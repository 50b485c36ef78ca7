"""What an admin's tap does to a change, and what becomes of a card that nobody answers."""

import re

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.settings import Settings
from selfwright_bot.changes import cards
from selfwright_bot.changes.pipeline import ChangePipeline
from selfwright_bot.changes.recorder import ChangeRecorder
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.cards import NOT_MINE
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.change import Change, State
from selfwright_bot.domain.chat import Tap
from selfwright_bot.domain.transitions import Approved, ReasonAdded, Rejected, TimePassed
from selfwright_bot.store.store import Store


class Approvals:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        recorder: ChangeRecorder,
        pipeline: ChangePipeline,
        outbox: Outbox,
        access: Access,
    ) -> None:
        self._settings = settings
        self._store = store
        self._recorder = recorder
        self._pipeline = pipeline
        self._outbox = outbox
        self._access = access

    def vet(self, tap: Tap) -> None:
        """Raises `Refused` unless this admin's tap would count."""
        self.reconcile()
        change = self._change_on(tap.card)
        if change.state is not State.AWAITING:
            raise Refused(f"This card is closed. {cards.card(change).status}")
        if not tap.approve:
            return
        askers = {asker.cause.sender.id for asker in change.askers}
        if tap.sender.id in askers and not self._settings.self_approval:
            raise Refused("You asked for this, so another admin has to approve it.")
        if tap.sender.id in {person.id for person in change.approvers}:
            raise Refused("You have approved this already. It needs a second admin.")

    def decide(self, tap: Tap) -> str:
        approval = Approved(tap.sender, self._access.admins(), self._settings.approvals)
        event = approval if tap.approve else Rejected(tap.sender, tap.reason)
        change = self._recorder.record(self._change_on(tap.card).id, event, tap.sender)
        if change.state is State.AWAITING:
            return "Approved. It needs a second admin."
        self._pipeline.advance(change.id)
        answers = {State.APPLYING: "Approved.", State.REJECTED: "Rejected."}
        return answers.get(change.state, cards.status(change))

    def add_reason(self, tap: Tap) -> bool:
        """Pass on a reason that follows its rejection. False if that card was not rejected."""
        if (change := self._change_on(tap.card)).state is not State.REJECTED:
            return False
        with self._store.transaction(durable=True):
            change = self._recorder.record(change.id, ReasonAdded(tap.sender, tap.reason))
            self._recorder.tell_agent(change, cards.for_agent(change))
        return True

    def reconcile(self) -> None:
        for waiting in self._store.changes.having([State.AWAITING]):
            # The admins may be reached somewhere else than when the card was made.
            self._outbox.show_card(cards.card(waiting))
            with self._store.transaction(durable=True):
                change = self._recorder.record(waiting.id, TimePassed())
                if change.state is State.EXPIRED:
                    self._pipeline.advance(change.id)
                elif change.remind_at != waiting.remind_at:
                    reminder = f"Reminder: {cards.name(change)}. {cards.status(change)}"
                    self._outbox.tell_admins(reminder)

    def _change_on(self, card: str) -> Change:
        number = re.match(r"change:([0-9]{1,15}):", card)
        change = self._store.changes.find(int(number[1])) if number else None
        if not change or change.card != card:
            raise Refused(NOT_MINE)
        return change
