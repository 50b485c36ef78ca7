"""The card with which a person confirms a draft, before any admin is asked."""

import secrets
import time
from dataclasses import replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import Conversation
from selfwright_bot.domain.assignment import Assignment, Stage
from selfwright_bot.domain.chat import Card, Tap
from selfwright_bot.domain.text import clip, utc_time
from selfwright_bot.store.store import Store
from selfwright_bot.team import stacks
from selfwright_bot.turns.queue import TurnQueue

KIND = "draft"
_GLIMPSE = 300
_GONE = "Closed: a newer task has taken this draft's place, or its builder is gone."
_SUBMIT = (
    "call submit_change, or request_change if packages, hosts, skills or a check go with it. "
    "As `reason`, say why the user wants it, and not what the builder was told"
)
_IN_ORDER = "Submit each part that has passed, in order, and give the next part if one is left."


class Confirmations:
    def __init__(
        self, store: Store, queue: TurnQueue, outbox: Outbox, access: Access, card_seconds: float
    ) -> None:
        self._store = store
        self._queue = queue
        self._outbox = outbox
        self._access = access
        self._card_seconds = card_seconds

    def ask(self, task: Assignment, report: str, size: str) -> str:
        """For a draft that has just passed. Returns what its parent is to do."""
        if stacks.is_confirmed(self._store, task):
            return f"The user has confirmed this feature, so don't ask. Review it, and {_SUBMIT}."
        if any(self._is_open(each.card) for each in stacks.beneath(self._store, task)):
            return f"Review it. The user's card covers it, and they have yet to answer. {_IN_ORDER}"
        task.card = f"{KIND}:{task.id}:{secrets.token_hex(8)}"
        task.confirm_by = time.time() + self._card_seconds
        self._store.assignments.save(task)
        here = self._asking(task)
        self._outbox.put(task.card, here.place, _card(task, report, size), under=here.root)
        more = " You can give the next part now: one confirmation covers all." if task.part else ""
        return (
            "Review it. The user has a card to confirm it with, which says what it does and its "
            f"size, so don't repeat that. Once they confirm, there or in words, {_SUBMIT}.{more}"
        )

    def vet(self, tap: Tap) -> None:
        task = self._task_on(tap.card)
        if not (task and self._is_open(tap.card)) or _closing(task):
            raise Refused("This card is closed. If you still want the draft, tell the agent.")
        if tap.sender.id != task.cause.sender.id:
            raise Refused(f"Only {task.cause.sender.name}, who asked for it, can answer this card.")
        if not self._access.may_talk(task.cause):
            raise Refused("You may no longer talk to the agent here. Ask an admin.")

    def decide(self, tap: Tap) -> str:
        task, name = self._task_on(tap.card), tap.sender.name
        assert task
        draft = f"the draft of task {task.id} (agentGroupId {task.builder})"
        if tap.approve:
            self._store.assignments.save(task.model_copy(update={"confirmed": True}))
            self._close(tap.card, f"Confirmed by {name}.")
            note = f"{name} has confirmed {draft}. Don't ask again: {_SUBMIT}."
            note += f" {_IN_ORDER}" if task.part else ""
        else:
            self._store.assignments.save(task.model_copy(update={"rejected": True}))
            why = f": {clip(' '.join(tap.reason.split()), 2000)}" if tap.reason.strip() else "."
            self._close(tap.card, clip(f"Rejected by {name}{why}", _GLIMPSE))
            note = f"{name} has rejected {draft}{why}\nDon't submit it. Find out what they want."
        self._queue.post(self._asking(task).id, task.cause, note)
        return "Confirmed." if tap.approve else "Rejected."

    def reconcile(self) -> None:
        """Closes each card whose draft was submitted, has gone, or has waited too long."""
        for card in self._store.posts.open_cards_of(KIND):
            task = self._task_on(card)
            if status := _closing(task) if task else _GONE:
                self._close(card, status)

    def _task_on(self, card: str) -> Assignment | None:
        number = card.split(":")[1] if card.count(":") == 2 else ""
        is_number = number.isdecimal() and len(number) < 16
        task = self._store.assignments.get(int(number)) if is_number else None
        return task if task and task.card == card else None

    def _is_open(self, card: str) -> bool:
        shown = self._store.posts.card(card)
        return bool(shown and shown.open)

    def _close(self, card: str, status: str) -> None:
        if shown := self._store.posts.card(card):
            self._outbox.show_card(replace(shown, status=status, open=False))

    def _asking(self, task: Assignment) -> Conversation:
        origin = self._store.conversations.get(task.conversation).origin
        assert origin
        return self._store.conversations.get(origin)


def _closing(task: Assignment) -> str:
    """The last status of its card, once that can't be answered."""
    if task.submitted:
        return "Submitted."
    if task.stage is not Stage.PASSED:
        return _GONE
    if time.time() >= task.confirm_by:
        return "Expired. If you still want it, tell the agent to submit it."
    return ""


def _card(task: Assignment, report: str, size: str) -> Card:
    facts = [("What it does", clip(" ".join(report.split()), _GLIMPSE)), ("How big", size)]
    if task.part:
        facts.append(("Part", f"{task.part}. Your answer covers the other parts too."))
    until = utc_time(task.confirm_by)
    who = clip(task.cause.sender.name, 80)
    return Card(
        id=task.card,
        title="The draft is ready. Send it to the admins?",
        facts=tuple(facts),
        details="",
        status=f"Only {who} can answer, until {until}. Nothing changes before an admin agrees.",
        open=True,
        asked_by=(task.cause.sender.id,),
        for_admins=False,
    )
