"""The card that shows the admins an edit to the team's instructions, and its Revert button."""

import re
import time
from dataclasses import replace
from functools import partial

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.cards import NOT_MINE
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.merging import diff
from selfwright_bot.domain.agents import title
from selfwright_bot.domain.chat import Card, Tap
from selfwright_bot.store.reviews import Review
from selfwright_bot.store.store import Store

KIND = "edit"
_SHORT_DETAILS = 2000  # Longer ones go as a file, which is sent anew with each update.
_LONG_PAUSE = 300
_PURGED = "The instructions were purged from history."


class ReviewCards:
    def __init__(
        self, store: Store, memory: Memory, outbox: Outbox, tasks: Tasks, card_seconds: float
    ) -> None:
        self._store = store
        self._memory = memory
        self._outbox = outbox
        self._tasks = tasks
        self._card_seconds = card_seconds
        self._shown: dict[int, tuple[int, float]] = {}  # How many edits, and when to show more.

    def vet(self, tap: Tap) -> None:
        review = self._review_on(tap.card)
        if review.outcome or review.reverter:
            raise Refused(f"This card is closed. {review.outcome or 'It is being reverted.'}")
        if not tap.approve:
            raise Refused("This edit is in force already. Tap Revert to take it back.")

    def decide(self, tap: Tap) -> str:
        self._store.reviews.ask_to_revert(self._review_on(tap.card).id, str(tap.sender))
        self.reconcile()
        return "Reverting. The card will say how it went."

    def reconcile(self) -> None:
        for review in self._store.reviews.open():
            count, not_before = self._shown.get(review.id, (0, 0))
            has_grown = count < len(review.edits) and time.time() >= not_before
            if has_grown or review.reverter or self._lapse(review):
                self._tasks.ensure((KIND, review.id), partial(self._advance, review.id))

    def _lapse(self, review: Review) -> str:
        if self._store.agents.get(review.agent).retired:
            return "The agent has been retired."
        if not self._store.memories.edit(review.agent, review.edits[0]):
            return _PURGED
        is_old = time.time() >= review.at + self._card_seconds
        return "It stays. /memory restore can still take it back." if is_old else ""

    async def _advance(self, id: int) -> None:
        if not (review := self._store.reviews.get(id)) or review.outcome:
            return
        card = await self._card(review)

        def close(outcome: str) -> None:
            self._shown.pop(id, None)
            with self._store.transaction():
                self._store.reviews.close(id, outcome)
                self._outbox.show_card(replace(card, status=outcome, open=False))

        if review.reverter:
            done = partial(close, f"Reverted by {review.reverter}.")
            try:
                await self._memory.revert(review.agent, review.edits, review.reverter, done)
            except Refused as refusal:
                close(f"{review.reverter} could not revert it. {refusal}")
        elif lapse := self._lapse(review):
            close(lapse)
        else:
            pause = _LONG_PAUSE if len(card.details) > _SHORT_DETAILS else 0
            self._shown[id] = len(review.edits), time.time() + pause
            self._outbox.show_card(card)

    async def _card(self, review: Review) -> Card:
        """Edits that follow one another make one diff."""
        memories, runs = self._store.memories, list[tuple[str | None, str | None]]()
        for id in review.edits:
            if edit := memories.edit(review.agent, id):
                before, after = await memories.around(edit)
                runs.append((runs.pop()[0] if runs and runs[-1][1] == before else before, after))
        diffs = [await diff(before, after, whole=True) for before, after in runs]
        first, *more = review.edits
        return Card(
            id=_card_id(review),
            title="The team's standing instructions were changed",
            facts=(
                ("Prompted by", review.author),
                ("Agent", title(self._store.agents.get(review.agent).name)),
                ("In /memory", f"edit {first}" + f" and {len(more)} more" * bool(more)),
            ),
            details="\n".join(filter(None, diffs)) or "(No line is different.)",
            status="This is in force, and needs no answer.",
            open=True,
            buttons=("Revert",),
        )

    def _review_on(self, card: str) -> Review:
        number = re.match(rf"{KIND}:([0-9]{{1,15}}):", card)
        review = self._store.reviews.get(int(number[1])) if number else None
        if not review or _card_id(review) != card:
            raise Refused(NOT_MINE)
        return review


def _card_id(review: Review) -> str:
    return f"{KIND}:{review.id}:{review.at:.0f}"
