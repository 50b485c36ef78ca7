"""An admin has asked for changes: the draft goes back to its builder, and then to a next card."""

from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.domain.assignment import Assignment, Rework, Stage
from selfwright_bot.domain.change import Asker, Authorship, Change, Reworked
from selfwright_bot.domain.edits import Component, Edit, is_source, towards
from selfwright_bot.domain.events import ChangesRequested
from selfwright_bot.store.store import Store
from selfwright_bot.team import stacks
from selfwright_bot.team.task_queue import TaskQueue
from selfwright_workers.revision import Check


class Reworks:
    def __init__(self, store: Store, requests: ChangeRequests, waiting: TaskQueue) -> None:
        self._store = store
        self._requests = requests
        self._waiting = waiting

    def begin(self, event: ChangesRequested) -> None:
        """Its task is queued again. The draft itself is kept by the change."""
        old = self._store.changes.get(event.change)
        assert old.authorship
        task = self._store.assignments.get(old.authorship.task)
        if not task or task.stage in stacks.UNDER_WAY:
            task = self._new_task(old)
        check = next((edit.after for edit in old.asked if isinstance(edit.after, Check)), None)
        task.rework = Rework(
            change=old.id, by=event.by.name, words=event.words, above=event.above, check=check
        )
        task.stage, task.refusals, task.ending = Stage.QUEUED, 0, None
        task.packages, task.lacking = [], []  # The change has its packages.
        task.change, task.submitted, task.confirmed = None, False, True
        self._store.assignments.save(task)
        self._waiting.advance(task.builder)

    def _new_task(self, old: Change) -> Assignment:
        """For a change whose task is no longer on record, or is being reworked for another card."""
        assert old.authorship
        asker, builder = _askers(old)[0], self._store.agents.get(old.authorship.builder)
        there = self._waiting.branch(self._store.conversations.get(asker.conversation), builder)
        return Assignment(
            builder=builder.id,
            conversation=there.id,
            cause=asker.cause,
            text=old.reason or "Change your parent's source.",
            scope=old.authorship.scope,
            base=builder.revision,
            deadline=0,
        )

    def submit(self, task: Assignment, kept: list[Edit]) -> Change:
        """With the request's other parts. `kept` is the draft as the builder got it back."""
        assert task.rework
        old = self._store.changes.get(task.rework.change)
        assert old.authorship
        since = Reworked(
            by=task.rework.by, words=task.rework.words, since=_since(kept, task.frozen)
        )
        live = self._store.agents.live(old.agent).content
        own: list[Component] = [*task.packages, *filter(None, [task.rework.check])]
        added = towards(live, {each.key: each for each in own})
        asked = [edit for edit in old.asked if not isinstance(edit.after, Check)]
        others = {e.key: e for e in (*asked, *added) if not is_source(e)}.values()
        follows = stacks.followed(self._store, task)
        authorship = old.authorship.model_copy(update={"follows": follows, "reworked": since})
        new = below = self._again(old, [*others, *task.frozen], authorship, task)
        for above in self._store.changes.read(task.rework.above):
            assert above.authorship
            upper = self._store.assignments.get(above.authorship.task)
            if not upper or upper.change != above.id:
                break  # It has been given anew since.
            authorship = above.authorship.model_copy(update={"follows": below.id})
            below = self._again(above, above.asked, authorship, upper)
        return new

    def _again(
        self, old: Change, asked: list[Edit], authorship: Authorship, task: Assignment
    ) -> Change:
        authorship = authorship.model_copy(update={"task": task.id})
        new = self._requests.open(old.agent, asked, _askers(old), old.reason, authorship=authorship)
        self._store.assignments.save(task.model_copy(update={"submitted": True, "change": new.id}))
        return new


def _askers(change: Change) -> list[Asker]:
    return [each for each in change.askers if not each.withdrew] or change.askers


def _since(old: list[Edit], new: list[Edit]) -> list[Edit]:
    """From one draft to another. Both are edits of the same source."""
    base = {edit.key: edit.before for edit in (*old, *new)}
    was, now = (base | {edit.key: edit.after for edit in each} for each in (old, new))
    return [Edit(key=key, before=was[key], after=now[key]) for key in base if was[key] != now[key]]
