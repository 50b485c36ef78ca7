"""Taking a change back: an admin's undo, or a rollback. Either is a change like any other."""

import time
from collections.abc import Awaitable, Mapping
from functools import partial

from selfwright_bot.base.compute import SMALL, compute
from selfwright_bot.base.errors import Refused
from selfwright_bot.changes import cards
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import mention, title
from selfwright_bot.domain.change import MOVING, Asker, Change, Findings, Reversal, State
from selfwright_bot.domain.chat import Person
from selfwright_bot.domain.checks import is_check
from selfwright_bot.domain.edits import (
    Component,
    Edit,
    changes_only_rules,
    components,
    merges,
    merging_size,
    opposite,
    towards,
)
from selfwright_bot.domain.transitions import Preapproved
from selfwright_bot.store.changes import Unreadable
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Instructions

_PROBATION_SECONDS = 24 * 3600


class Reversals:
    def __init__(self, store: Store, requests: ChangeRequests, outbox: Outbox) -> None:
        self._store = store
        self._requests = requests
        self._outbox = outbox

    def undo(
        self, admin: Person, agent: str, id: int | None, asker: Asker | None
    ) -> Change | Awaitable[Change]:
        """Take back change `id`, or the agent's last. The admin's word is the approval.

        It is stored at once, unless long files have to be merged first, off the event loop.
        """
        old = self._chosen(agent, id)
        quiet = [each.model_copy(update={"resumes": False}) for each in old.askers]
        askers = [asker] if asker else []
        askers += [each for each in quiet if not asker or each.conversation != asker.conversation]
        live, back = self._store.agents.live(old.agent), self._back(old)
        reverse = partial(self._reverse, old, back, f"Undone by {admin.name}.", askers, admin)
        if (size := merging_size(back, live.content)) <= SMALL:
            return reverse(merges(back, live.content))

        async def merging_first() -> Change:
            merged = await compute(merges, back, live.content, size=size)
            self._chosen(agent, old.id)
            if self._store.agents.get(old.agent).revision != live.id:
                raise Refused("Another change went live just now. Try again.")
            return reverse(merged)

        return merging_first()

    def _chosen(self, agent: str, id: int | None) -> Change:
        changes = self._store.changes
        if id is not None:
            old = changes.find(id)
        elif busy := changes.having([State.APPLYING], agent):
            raise Refused(
                f"Change {busy[-1].id} is being applied. Try again when it has ended. "
                "To take back an earlier one now, give its number."
            )
        else:
            # One that can't be read stops this, since the one before it is not the last.
            in_force = map(changes.get, changes.went_live(agent, in_force=True))
            old = next((each for each in in_force if each.applied or self._alone(each)), None)
        if not old:
            missing = "There is nothing to undo." if id is None else f"There is no change {id}."
            raise Refused(f"{missing} /changes lists what was done.")
        if old.state is not State.LIVE:
            raise Refused(f"Change {old.id} is {old.state.value}. Only a live one can be undone.")
        if self._store.agents.get(old.agent).retired:
            raise Refused(f"Change {old.id} was made to {mention(old.agent)}, which is retired.")
        if old.authorship:
            for later in changes.read(changes.ids([State.LIVE], old.agent, after=old.id)):
                if later.follows == old.id:
                    raise Refused(f"Change {later.id} builds on change {old.id}. Undo that first.")
        return old

    async def roll_back(self, agent: str, crash: str) -> None:
        """Take back the change that is on probation, unless that restores what was taken away."""
        if any(change.reverses for change in self._store.changes.having(MOVING, agent)):
            return
        news = f"{title(agent)} keeps crashing."
        advice = "/changes lists what was done to it, and /undo takes a change back."
        old = self._on_probation(agent)
        since = self._store.changes.having([State.FAILED], agent, after=old.id) if old else []
        if old and Reversal(of=old.id, automatic=True) in (each.reverses for each in since):
            advice = f"Rolling back change {old.id} failed. {advice}"
        elif old:
            try:
                back, reason = (
                    self._back(old),
                    f"Rolled back, since {mention(agent)} keeps crashing. {crash}",
                )
                live = self._store.agents.live(agent)
                size = merging_size(back, live.content)
                merged = await compute(merges, back, live.content, size=size)
                if self._store.agents.get(agent).revision != live.id:
                    return  # The revision that crashed is no longer the live one.
                self._reverse(old, back, reason, old.askers, None, merged)
                advice = f"{cards.name(old)} is being rolled back."
            except Refused as refusal:
                advice = str(refusal)
        revision = self._store.agents.get(agent).revision
        once = f"crashing:{agent}:{revision}:{advice}"
        self._outbox.tell_admins(f"{news} {advice}\n{crash}", once=once)

    def _twins(self, change: Change, edit: Edit) -> list[Change]:
        """The changes that were approved for the same edit, with no other edit of it between."""
        changes = self._store.changes
        line = changes.went_live(change.agent, in_force=True, touching=[edit.key])
        if change.id not in line:
            return []
        at = line.index(change.id)
        beside = changes.read([*line[at + 1 :][:1], *line[:at][-1:]])
        return [each for each in beside if edit in each.edits]

    def _alone(self, change: Change) -> list[Edit]:
        """Its edits that no other change stands for, also those that it found in place."""
        held = components(self._store.agents.live(change.agent).content)
        found = [edit for edit in change.edits if edit.after == held.get(edit.key)]
        edits = {edit.key: edit for edit in (*found, *change.applied)}
        return [edit for edit in edits.values() if not self._twins(change, edit)]

    def _on_probation(self, agent: str) -> Change | None:
        """The last thing that an admin decided, if it is new, is no undo and removed nothing."""
        live = map(self._store.changes.get, self._store.changes.went_live(agent))
        try:
            decided = (each for each in live if each.approvers)
            last = next((each for each in decided if any(map(_can_crash, each.applied))), None)
        except Unreadable:
            return None
        if not last or last.reverses:
            return None
        if not (last.is_upgrade or all(edit.after or is_check(edit) for edit in last.applied)):
            return None
        return last if time.time() - last.live_at < _PROBATION_SECONDS else None

    def _back(self, old: Change) -> list[Edit]:
        """The edits that take it back."""
        if not (taken := self._alone(old)):
            twins = (twin for edit in old.edits for twin in self._twins(old, edit))
            if twin := next((each for each in twins if each.applied), None):
                raise Refused(f"Change {twin.id} brought all of that too. Undo it first.")
            taken = old.applied
        return [opposite(edit) for edit in taken]

    def _reverse(
        self,
        old: Change,
        back: list[Edit],
        reason: str,
        askers: list[Asker],
        admin: Person | None,
        merged: Mapping[str, Component | None],
    ) -> Change:
        changes = self._store.changes
        moving = changes.having(MOVING, old.agent)
        if any(each.reverses and each.reverses.of == old.id for each in moving):
            raise Refused(f"Change {old.id} is being taken back already.")
        live = self._store.agents.live(old.agent).content
        wanted = {edit.key: merged.get(edit.key, edit.after) for edit in back}
        whole = wanted.keys() - merged.keys() - {edit.key for edit in back if is_check(edit)}
        since = changes.went_live(old.agent, in_force=True, touching=whole, after=old.id)
        for later in changes.read(since):
            if shared := [edit.key for edit in later.applied if edit.key in whole]:
                raise Refused(
                    f"Change {old.id} can't be undone, since change {later.id} changed "
                    f"{shared[0]} again. Undo change {later.id} first."
                )
        if not (edits := towards(live, wanted)):
            raise Refused(f"Nothing of change {old.id} is left to take back.")
        assert old.replaced and old.revision
        had, got = (self._store.agents.revision(id).content for id in (old.replaced, old.revision))
        lost = tuple(each for each in had.dependencies if each not in got.dependencies)
        return self._requests.open(
            old.agent,
            edits,
            askers,
            reason,
            Preapproved(admin),
            findings=Findings(brings=lost),
            reverses=Reversal(of=old.id, automatic=admin is None),
        )


def _can_crash(edit: Edit) -> bool:
    """A rule, a check or instructions crash nothing, and no crash may loosen one."""
    is_instructions = isinstance(edit.after or edit.before, Instructions)
    return not (changes_only_rules(edit) or is_check(edit) or is_instructions)
