"""What an admin's tap does to a change, and what becomes of a card that nobody answers."""

import re
import time

from selfwright_bot.changes import cards
from selfwright_bot.changes.change import Change, State
from selfwright_bot.changes.ledger import Ledger
from selfwright_bot.changes.road import Road
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.events import Person, Tap
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.errors import Refused
from selfwright_bot.settings import Settings
from selfwright_bot.store.store import Store

_LONGEST_REASON = 2000


class Approvals:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        ledger: Ledger,
        road: Road,
        outbox: Outbox,
        access: Access,
    ) -> None:
        self._settings = settings
        self._store = store
        self._ledger = ledger
        self._road = road
        self._outbox = outbox
        self._access = access

    def vet(self, tap: Tap) -> None:
        """Raises `Refused` unless this admin's tap would count."""
        self.check()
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
        with self._ledger.editing(self._change_on(tap.card).id, tap.sender) as change:
            if tap.approve:
                still_admins = [each for each in change.approvers if self._access.is_admin(each.id)]
                change.approvers = [*still_admins, tap.sender]
                if len(change.approvers) < self._settings.approvals:
                    return "Approved. It needs a second admin."
                change.state = State.APPLYING
            else:
                change.state, change.outcome = State.REJECTED, _rejection(tap.sender, tap.reason)
        self._road.advance(change.id)
        return "Approved." if tap.approve else "Rejected."

    def add_reason(self, card: str, admin: Person, reason: str) -> bool:
        """Pass on a reason that follows its rejection. False if that card was not rejected."""
        if self._change_on(card).state is not State.REJECTED:
            return False
        with self._ledger.editing(self._change_on(card).id) as change:
            # Added, so that the card goes on saying who decided.
            change.outcome += f" {admin.name} adds: {reason.strip()[:_LONGEST_REASON]}"
            self._ledger.tell_agent(change, cards.for_agent(change))
        return True

    def show_open(self) -> None:
        """The admins may be reached somewhere else than when these cards were made."""
        for change in self._store.changes.having([State.AWAITING]):
            self._outbox.show_card(cards.card(change))

    def check(self) -> None:
        self.show_open()
        now = time.time()
        for waiting in self._store.changes.having([State.AWAITING]):
            if now >= waiting.expires_at:
                with self._ledger.editing(waiting.id) as change:
                    change.state = State.EXPIRED
                self._road.advance(change.id)
            elif waiting.remind_at and now >= waiting.remind_at:
                with self._ledger.editing(waiting.id) as change:
                    change.remind_at = None
                    self._outbox.tell_admins(
                        f"Reminder: {cards.name(change)}. {cards.status(change)}"
                    )

    def _change_on(self, card: str) -> Change:
        """A card's id holds a hash of its content, so it can approve nothing else."""
        number = re.match(r"change:([0-9]{1,15}):", card)
        change = self._store.changes.find(int(number[1])) if number else None
        if not change or change.card != card:
            raise Refused("This card is not one of mine, so it can't be answered.")
        return change


def _rejection(admin: Person, reason: str) -> str:
    reason = reason.strip()[:_LONGEST_REASON]
    return f"Rejected by {admin.name}: {reason}" if reason else f"Rejected by {admin.name}."
