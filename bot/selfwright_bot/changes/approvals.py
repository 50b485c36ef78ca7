"""What an admin's tap does to a change, and what becomes of a card that nobody answers."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.settings import Settings
from selfwright_bot.changes import cards
from selfwright_bot.changes.faults import Faults
from selfwright_bot.changes.pipeline import ChangePipeline
from selfwright_bot.changes.recorder import ChangeRecorder
from selfwright_bot.changes.source_cards import REVISE
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.cards import NOT_MINE
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.change import Change, State
from selfwright_bot.domain.chat import Place, Tap
from selfwright_bot.domain.edits import uncompared
from selfwright_bot.domain.events import ChangesRequested, Publish
from selfwright_bot.domain.text import clip
from selfwright_bot.domain.transitions import (
    Approved,
    ClockWentBack,
    ReasonAdded,
    Rejected,
    TimePassed,
    Withdrawn,
    WordsAwaited,
)
from selfwright_bot.store.store import Store

_LONGEST_WORDS = 4000
_CLOCK_SLACK = 60  # Seconds. A clock that is set back by less is no reason to edit a card.


@dataclass(frozen=True)
class _Look:
    """When an open card was last looked at, and what would call for another look."""

    at: float
    due: float
    places: list[Place]


class Approvals:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        recorder: ChangeRecorder,
        pipeline: ChangePipeline,
        outbox: Outbox,
        access: Access,
        faults: Faults,
        publish: Publish,
    ) -> None:
        self._settings = settings
        self._store = store
        self._recorder = recorder
        self._pipeline = pipeline
        self._outbox = outbox
        self._access = access
        self._faults = faults
        self._publish = publish
        self._looks: dict[int, _Look] = {}

    def vet(self, tap: Tap) -> None:
        """Raises `Refused` unless this admin's tap would count."""
        change = self._keep_time(self._change_on(tap.card))
        if change.state is not State.AWAITING:
            raise Refused(f"This card is closed. {cards.card(change, self._store.skills).status}")
        if tap.choice == REVISE.name:
            self._require_builder(change, tap)
        if not tap.approve:
            return
        if change.follows and self._store.changes.get(change.follows).state is not State.LIVE:
            raise Refused(
                f"This builds on change {change.follows}, which is not live yet. "
                "Approve that first, and this once it is live."
            )
        askers = {asker.cause.sender.id for asker in change.askers}
        if tap.sender.id in askers and not self._settings.self_approval:
            raise Refused("You asked for this, so another admin has to approve it.")
        if tap.sender.id in {person.id for person in change.approvers}:
            raise Refused("You have approved this already. It needs a second admin.")

    def _require_builder(self, change: Change, tap: Tap) -> None:
        if not change.authorship:
            raise Refused("This card has no such button.")
        if self._store.agents.get(change.authorship.builder).retired:
            raise Refused("Its builder is retired. Reject it, and give your words as the reason.")
        if len(tap.reason) > _LONGEST_WORDS:
            raise Refused(f"That is over {_LONGEST_WORDS:,} characters. Say it in fewer.")

    def _send_back(self, change: Change, tap: Tap) -> str:
        if not (words := tap.reason.strip()):
            self._recorder.record(change.id, WordsAwaited(tap.sender))
            return f"Say what should change: reply to the card, or write /{REVISE.name} and that."
        above = tuple(each.id for each in self._recorder.built_on(change))
        said = clip(" ".join(words.split()), 300)
        outcome = f"{tap.sender.name} asked for changes, and a new card will follow: {said}"
        self._recorder.record(change.id, Withdrawn(outcome, comes_back=True), tap.sender)
        self._pipeline.advance(change.id)
        self._publish(ChangesRequested(change.id, tap.sender, words, above))
        return "Sent to the builder. A new card will follow."

    def decide(self, tap: Tap) -> str:
        if tap.choice == REVISE.name:
            return self._send_back(self._change_on(tap.card), tap)
        approval = Approved(tap.sender, self._access.admins(), self._settings.approvals)
        event = approval if tap.approve else Rejected(tap.sender, tap.reason)
        change = self._recorder.record(self._change_on(tap.card).id, event, tap.sender)
        if change.state is State.AWAITING:
            return "Approved. It needs a second admin."
        self._pipeline.advance(change.id)
        answers = {State.APPLYING: "Approved.", State.REJECTED: "Rejected."}
        return answers.get(change.state, cards.status(change))

    def add_reason(self, tap: Tap) -> bool:
        """Pass on words that follow a tap on Reject or Request changes. False if none did."""
        change = self._change_on(tap.card)
        if change.state is State.AWAITING and tap.sender.id in change.revisers:
            with suppress(Refused), self._store.transaction(durable=True):
                self.vet(replace(tap, choice=REVISE.name))
                return bool(self._send_back(change, tap))
        if change.state is not State.REJECTED:
            return False
        with self._store.transaction(durable=True):
            change = self._recorder.record(change.id, ReasonAdded(tap.sender, tap.reason))
            self._recorder.tell_agent(change, cards.for_agent(change))
        return True

    def reconcile(self) -> None:
        now, places = time.time(), self._access.admin_places()
        waiting = self._store.changes.ids([State.AWAITING])
        self._looks = {id: self._looks[id] for id in waiting if id in self._looks}
        for id in waiting:
            look = self._looks.get(id)
            if look and look.at - _CLOCK_SLACK < now < look.due and look.places == places:
                continue
            with self._faults.kept_to(f"Change {id}"):
                change = self._store.changes.get(id)
                if not uncompared(change.edits, change.diffs):
                    # The admins may be reached somewhere else than when the card was made.
                    self._outbox.show_card(cards.card(change, self._store.skills))
                    change = self._keep_time(change)
                    self._looks[id] = _Look(now, change.remind_at or change.expires_at, places)

    def _keep_time(self, waiting: Change) -> Change:
        seconds = self._settings.card_seconds
        with self._store.transaction(durable=True):
            if waiting.expires_at > time.time() + seconds + _CLOCK_SLACK:
                return self._recorder.record(waiting.id, ClockWentBack(seconds))
            change = self._recorder.record(waiting.id, TimePassed())
            if change.state is not waiting.state:
                self._pipeline.advance(change.id)
            elif change.remind_at != waiting.remind_at:
                self._outbox.tell_admins(f"Reminder: {cards.name(change)}. {cards.status(change)}")
            return change

    def _change_on(self, card: str) -> Change:
        number = re.match(r"change:([0-9]{1,15}):", card)
        change = self._store.changes.find(int(number[1])) if number else None
        if not change or change.card != card:
            raise Refused(NOT_MINE)
        return change
