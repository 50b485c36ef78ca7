"""The one place where a change's state is stored. Those who follow it are told at once."""

import logging
import time
from collections.abc import Sequence

from selfwright_bot.base.compute import compute
from selfwright_bot.changes import cards
from selfwright_bot.changes.skill_reviews import prepare_reviews
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import Conversation, mention
from selfwright_bot.domain.change import MOVING, OPEN, Change, State
from selfwright_bot.domain.chat import Notice, Person
from selfwright_bot.domain.edits import Edit, compare, text_size, uncompared
from selfwright_bot.domain.transitions import ChangeEvent, Compared, Withdrawn, transition
from selfwright_bot.store.audit import ITSELF
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue

log = logging.getLogger(__name__)

_TAKEN_BACK = (State.UNDONE, State.ROLLED_BACK)  # The change that did it has told everyone.
_FATES = {state: f"was {state.value}" for state in State} | {
    State.REFUSED: "failed its trial",
    State.FAILED: "failed",
    State.EXPIRED: "expired",
}


class ChangeRecorder:
    def __init__(self, store: Store, outbox: Outbox, queue: TurnQueue) -> None:
        self._store = store
        self._outbox = outbox
        self._queue = queue
        self._outages: dict[int, str] = {}

    def add(self, change: Change) -> None:
        with self._store.transaction(durable=True):
            self._store.changes.save(change)
            asking = change.approvers or change.people
            automatic = change.reverses and change.reverses.automatic
            self._audit(change, None if automatic else asking[0], "requested")
            self.progress(change.id, "")

    def record(self, id: int, event: ChangeEvent, by: Person | None = None) -> Change:
        """Store what the event makes of the change, and return that."""
        with self._store.transaction(durable=True):
            was = self._store.changes.get(id)
            if (change := transition(was, event, time.time())) == was:
                return change
            self._store.changes.save(change)
            if change.approvers != was.approvers:
                self._audit(change, by, "approved")
            elif change.state is not was.state:
                self._audit(change, by, change.state.value)
            if change.card and not isinstance(event, Compared):
                self._outbox.show_card(cards.card(change, self._store.skills))
            if change.state is not was.state and change.state not in _TAKEN_BACK:
                self._announce(change, was.state, isinstance(event, Withdrawn) and event.comes_back)
            if change.state is not was.state and change.state not in (*OPEN, State.LIVE):
                self._withdraw_those_above(change, event)
            return change

    def built_on(self, change: Change) -> list[Change]:
        """The open changes that need this one, the nearest first."""
        found = [change]
        if change.authorship:
            for later in self._store.changes.having(OPEN, change.agent, after=change.id):
                found += [later] if later.follows == found[-1].id else []
        return found[1:]

    def _withdraw_those_above(self, below: Change, event: ChangeEvent) -> None:
        comes_back = isinstance(event, Withdrawn) and event.comes_back
        fate = "is being reworked. A new card will follow" if comes_back else _FATES[below.state]
        outcome = Withdrawn(f"Withdrawn: it builds on change {below.id}, which {fate}.", comes_back)
        if below.authorship:
            for later in self._store.changes.having(OPEN, below.agent, after=below.id):
                if later.follows == below.id:
                    self.record(later.id, outcome)

    async def compare(self, id: int, edits: Sequence[Edit]) -> None:
        """Work out the diffs off the event loop, and keep them for all that shows the change."""
        is_on_trial = self._store.changes.get(id).state is State.ON_TRIAL
        await prepare_reviews(self._store.skills, edits, for_a_card=is_on_trial)
        if new := uncompared(edits, self._store.changes.get(id).diffs):
            self.record(id, Compared(await compute(compare, new, size=text_size(new))))

    def progress(self, id: int, line: str) -> None:
        change = self._store.changes.get(id)
        if change.state in MOVING:
            lines = (f"{cards.name(change)}: {cards.status(change)}", line, self._outages.get(id))
            notice = Notice("\n".join(filter(None, lines)), done=False)
            for each in self._askers(change):
                self._outbox.put(_key(change, change.state), each.place, notice, under=each.root)

    def held_up(self, id: int, why: str) -> None:
        """It stays below later steps, since a try may hang for longer than the pause before it."""
        if self._store.changes.get(id).state in MOVING:
            self._outages[id] = f"It is tried again, since an earlier try failed. {why}"
            self.progress(id, "")

    def tell_agent(self, change: Change, note: str) -> None:
        resuming_last = sorted(change.askers, key=lambda each: each.resumes)
        for asker in {each.conversation: each for each in resuming_last}.values():
            wakes = asker.resumes and change.state is not State.WITHDRAWN
            self._queue.post(asker.conversation, asker.cause, note, wakes)

    def _audit(self, change: Change, by: Person | None, action: str) -> None:
        name = f"Change {change.id}" if change.audience else cards.name(change)
        subject = f"{name} of {change.agent}"
        if action == State.LIVE.value:
            subject += f", as revision {change.revision}"
        self._store.audit.add(str(by or ITSELF), action, subject, change.content)
        log.info("%s: %s%s", subject, action, f" ({by.id})" if by else "")

    def _announce(self, change: Change, was: State, comes_back: bool) -> None:
        self._outages.pop(change.id, None)
        if change.state in MOVING:
            self.progress(change.id, "")
            return
        key = _key(change, was)
        text = cards.awaiting(change) if change.state is State.AWAITING else cards.status(change)
        # Where the card is, it says the same. Only a failure's lines don't fit on it.
        has_card = self._store.posts.places(change.card) if change.state is not State.FAILED else []
        self._outbox.remove(key)
        notice = Notice(f"{cards.name(change)}: {text}")
        for each in self._askers(change):
            if each.place not in has_card:
                self._outbox.put(key, each.place, notice, under=each.root)
        if change.is_upgrade and not change.audience:
            self._outbox.tell_admins(f"{cards.name(change)} of {mention(change.agent)}: {text}")
        if comes_back:
            self.tell_agent(change, f"{notice.text}\nThe builder sees to that. Do nothing.")
        elif change.state not in OPEN:
            self.tell_agent(change, cards.for_agent(change))

    def _askers(self, change: Change) -> list[Conversation]:
        return [self._store.conversations.get(each.conversation) for each in change.askers]


def _key(change: Change, state: State) -> str:
    """One message for the trial, and one for all that follows the decision.

    A draft's askers have had enough messages, and the agent tells them its outcome.
    """
    if change.authorship:
        return f"change:{change.id}:trial"
    return f"change:{change.id}:{'trial' if state is State.ON_TRIAL else 'outcome'}"
