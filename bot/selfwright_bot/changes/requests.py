"""How a change comes onto the road, and how one is taken back."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from selfwright_bot.changes import cards
from selfwright_bot.changes.change import (
    MOVING,
    OPEN,
    OPERATOR,
    Asker,
    Authorship,
    Change,
    Findings,
    Reversal,
    State,
)
from selfwright_bot.changes.edits import (
    Conflict,
    Edit,
    Entry,
    SourceFile,
    entries,
    laid_on,
    new_servers,
    towards,
)
from selfwright_bot.changes.ledger import Ledger
from selfwright_bot.changes.road import Road
from selfwright_bot.chat.events import Person
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.errors import Refused
from selfwright_bot.store.store import Store
from selfwright_bot.vault import Vault, secrets_of
from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Manager, Package

MOST_PACKAGES = 20
MOST_OPEN = 5
_PROBATION_SECONDS = 24 * 3600


class Requests:
    def __init__(
        self, store: Store, ledger: Ledger, road: Road, outbox: Outbox, vault: Vault
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._road = road
        self._outbox = outbox
        self._vault = vault

    def install(
        self, agent: str, asker: Asker, names: Mapping[Manager, list[str]], reason: str
    ) -> Change:
        typed = [(manager, text) for manager, texts in names.items() for text in texts]
        if not 1 <= len(typed) <= MOST_PACKAGES:
            raise Refused(
                f"Name from 1 to {MOST_PACKAGES} packages in a request, not {len(typed)}."
            )
        held = entries(self._store.agents.live(agent).content)
        wanted: dict[str, Package] = {}
        for manager, text in typed:
            try:
                package = Package.parse(manager, text)
            except ValueError as error:
                raise Refused(str(error)) from None
            have = held.get(package.key)
            if isinstance(have, Package) and have.name == package.name and not package.version:
                package = have  # A pin moves only when another version is asked for.
            if wanted.setdefault(package.key, package) != package:
                raise Refused(f"{package.key} is named twice, in different ways. Name it once.")
        return self.ask(agent, asker, wanted, reason)

    def ask(
        self, agent: str, asker: Asker, wanted: Mapping[str, Entry | None], reason: str
    ) -> Change:
        """`wanted` says what each entry should become. Asking twice makes one change."""
        asked = towards(self._store.agents.live(agent).content, dict(sorted(wanted.items())))
        if not asked:
            raise Refused("That is installed already. To move to another version, name it.")
        for server in new_servers(asked):
            self._vault.require(secrets_of(server))
        return self.propose(agent, asker, asked, reason)

    def propose(
        self,
        agent: str,
        asker: Asker,
        asked: list[Edit],
        reason: str,
        authorship: Authorship | None = None,
    ) -> Change:
        waiting = self._store.changes.having(OPEN, agent)
        if same := next((each for each in waiting if each.asked == asked), None):
            return self._follow(same.id, asker)
        if len(waiting) >= MOST_OPEN:
            raise Refused(f"{MOST_OPEN} requests are open. Wait for an answer, or withdraw one.")
        reason = self._vault.hide(reason)
        return self._open(agent, State.ON_TRIAL, asked, [asker], reason, authorship=authorship)

    def upgrade(self, agent: str, edits: list[Edit]) -> None:
        reason = "This version of Selfwright ships another runner."
        self._open(agent, State.APPLYING, edits, [], reason, approvers=[OPERATOR])

    def _open(
        self,
        agent: str,
        state: State,
        edits: list[Edit],
        askers: list[Asker],
        reason: str,
        **more: Any,
    ) -> Change:
        change = Change(
            id=self._store.changes.next_id(),
            agent=agent,
            state=state,
            at=time.time(),
            askers=askers,
            reason=reason,
            asked=edits,
            edits=edits,
            **more,
        )
        self._ledger.add(change)
        self._road.advance(change.id)
        return change

    def withdraw(self, agent: str, id: int, why: str = "") -> None:
        change = self._store.changes.find(id)
        if not change or change.agent != agent:
            raise Refused(f"You have no request {id}. list_environment shows the open ones.")
        if change.state not in (State.ON_TRIAL, State.AWAITING):
            raise Refused(f"It is too late for that: change {id} is {change.state.value}.")
        with self._ledger.editing(id) as change:
            change.state, change.outcome = State.WITHDRAWN, f"Withdrawn{why or ' by the agent'}."
        self._road.abandon(id)

    def wake_no_more(self, conversation: int) -> None:
        """Its open requests stay open, but their outcome will start no turn there."""
        for waiting in self._store.changes.having(OPEN):
            if any(each.conversation == conversation for each in waiting.askers):
                with self._ledger.editing(waiting.id) as change:
                    change.askers = [
                        each.model_copy(update={"resumes": False})
                        if each.conversation == conversation
                        else each
                        for each in change.askers
                    ]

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

    def roll_back(self, agent: str, crash: JobFailed) -> None:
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
        held = entries(self._store.agents.live(change.agent).content)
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

    def _follow(self, id: int, asker: Asker) -> Change:
        with self._ledger.editing(id) as change:
            for index, known in enumerate(change.askers):
                same_person = known.cause.sender.id == asker.cause.sender.id
                if same_person and known.conversation == asker.conversation:
                    resumes = known.resumes or asker.resumes
                    change.askers[index] = known.model_copy(update={"resumes": resumes})
                    return change
            change.askers.append(asker)
            return change

    def _reverse(
        self, old: Change, reason: str, askers: list[Asker], admin: Person | None
    ) -> Change:
        changes = self._store.changes
        if any(each.reverses and each.reverses.of == old.id for each in changes.having(MOVING)):
            raise Refused(f"Change {old.id} is being taken back already.")
        live = self._store.agents.live(old.agent).content
        held = entries(live)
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
        return self._open(
            old.agent,
            State.APPLYING,
            edits,
            askers,
            reason,
            findings=Findings(brings=lost),
            reverses=Reversal(of=old.id, automatic=admin is None),
            approvers=[admin] if admin else [],
        )
