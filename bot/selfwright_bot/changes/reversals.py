"""Taking a change back: an admin's undo, or a rollback. Either is a change like any other."""

import time
from contextlib import suppress

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes import cards
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.change import MOVING, Asker, Change, Findings, Reversal, State
from selfwright_bot.domain.chat import Person
from selfwright_bot.domain.edits import Conflict, Edit, SourceFile, components, laid_on, towards
from selfwright_bot.domain.transitions import Preapproved
from selfwright_bot.store.store import Store

_PROBATION_SECONDS = 24 * 3600


class Reversals:
    def __init__(self, store: Store, requests: ChangeRequests, outbox: Outbox) -> None:
        self._store = store
        self._requests = requests
        self._outbox = outbox

    def undo(self, admin: Person, agent: str, id: int | None, asker: Asker | None) -> Change:
        """Take back change `id`, or the agent's last. The admin's word is the approval."""
        if id is None and (busy := self._store.changes.having([State.APPLYING], agent)):
            raise Refused(f"Change {busy[-1].id} is being applied. Try again when it has ended.")
        in_force = reversed(self.in_force(agent))
        last = next((each for each in in_force if each.applied or self._alone(each)), None)
        old = last if id is None else self._store.changes.find(id)
        if not old:
            missing = "There is nothing to undo." if id is None else f"There is no change {id}."
            raise Refused(f"{missing} /changes lists what was done.")
        if old.state is not State.LIVE:
            raise Refused(f"Change {old.id} is {old.state.value}. Only a live one can be undone.")
        if self._store.agents.get(old.agent).retired:
            raise Refused(f"Change {old.id} was made to {old.agent}, which is retired.")
        quiet = [each.model_copy(update={"resumes": False}) for each in old.askers]
        askers = [asker] if asker else []
        askers += [each for each in quiet if not asker or each.conversation != asker.conversation]
        return self._reverse(old, f"Undone by {admin.name}.", askers, admin)

    def roll_back(self, agent: str, crash: str) -> None:
        """Take back the change that is on probation, unless that restores what was taken away."""
        if any(change.reverses for change in self._store.changes.having(MOVING, agent)):
            return
        news = f"{agent} keeps crashing."
        advice = "/changes lists what was done to it, and /undo takes a change back."
        failed = [each.reverses for each in self._store.changes.having([State.FAILED], agent)]
        if (old := self._on_probation(agent)) and Reversal(of=old.id, automatic=True) in failed:
            advice = f"Rolling back change {old.id} failed. {advice}"
        elif old:
            try:
                self._reverse(old, f"Rolled back, since {news} {crash}", old.askers, None)
                advice = f"{cards.name(old)} is being rolled back."
            except Refused as refusal:
                advice = str(refusal)
        revision = self._store.agents.get(agent).revision
        once = f"crashing:{agent}:{revision}:{advice}"
        self._outbox.tell_admins(f"{news} {advice}\n{crash}", once=once)

    def _live(self, agent: str) -> list[Change]:
        """In the order in which they went live."""
        live = self._store.changes.having([State.LIVE], agent)
        return sorted(live, key=lambda each: each.live_at)

    def in_force(self, agent: str) -> list[Change]:
        """So that undoing twice goes two steps back, an undo counts only if it undid an undo."""

        def takes_back(change: Change) -> bool:
            undo = change.reverses
            return undo is not None and not takes_back(self._store.changes.get(undo.of))

        return [change for change in self._live(agent) if not takes_back(change)]

    def _twins(self, change: Change, edit: Edit) -> list[Change]:
        """The changes that were approved for the same edit, with no other edit of it between."""
        line = [c for c in self.in_force(change.agent) if edit.key in (e.key for e in c.edits)]
        at = next((index for index, each in enumerate(line) if each.id == change.id), None)
        beside = [] if at is None else [*line[:at][-1:], *line[at + 1 :][:1]]
        return [each for each in beside if edit in each.edits]

    def _alone(self, change: Change) -> list[Edit]:
        """Its edits that no other change stands for, also those that it found in place."""
        held = components(self._store.agents.live(change.agent).content)
        found = [edit for edit in change.edits if edit.after == held.get(edit.key)]
        edits = {edit.key: edit for edit in (*found, *change.applied)}
        return [edit for edit in edits.values() if not self._twins(change, edit)]

    def _on_probation(self, agent: str) -> Change | None:
        """The last thing that an admin decided, if it is new, is no undo and removed nothing."""
        live = reversed(self._live(agent))
        last = next((each for each in live if each.approvers and each.applied), None)
        if not last or last.reverses or not (last.is_upgrade or all(e.after for e in last.applied)):
            return None
        return last if time.time() - last.live_at < _PROBATION_SECONDS else None

    def _reverse(
        self, old: Change, reason: str, askers: list[Asker], admin: Person | None
    ) -> Change:
        changes = self._store.changes
        if any(each.reverses and each.reverses.of == old.id for each in changes.having(MOVING)):
            raise Refused(f"Change {old.id} is being taken back already.")
        live = self._store.agents.live(old.agent).content
        held = components(live)
        if not (taken := self._alone(old)):
            twins = (twin for edit in old.edits for twin in self._twins(old, edit))
            if twin := next((each for each in twins if each.applied), None):
                raise Refused(f"Change {twin.id} brought all of that too. Undo it first.")
            taken = old.applied
        wanted = {edit.key: edit.before for edit in taken}
        merged = set()
        for edit in taken:
            if isinstance(current := held.get(edit.key), SourceFile):
                with suppress(Conflict):
                    back = Edit(key=edit.key, before=edit.after, after=edit.before)
                    wanted[edit.key] = laid_on(current, back)
                    merged.add(edit.key)
        for later in reversed(self.in_force(old.agent)):
            shared = [edit.key for edit in later.applied if edit.key in wanted.keys() - merged]
            if shared and later.live_at > old.live_at:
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
