"""How a change begins, and how it is withdrawn."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.asking.checks import require_room
from selfwright_bot.changes.asking.packages import wanted_packages
from selfwright_bot.changes.missing_secrets import MissingSecrets
from selfwright_bot.changes.pipeline import ChangePipeline
from selfwright_bot.changes.recorder import ChangeRecorder
from selfwright_bot.domain.change import OPEN, Asker, Authorship, Change, State
from selfwright_bot.domain.edits import Component, Edit, apply, towards
from selfwright_bot.domain.secret_uses import uses_of
from selfwright_bot.domain.transitions import AskersChanged, Preapproved, Withdrawn, transition
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_workers.revision import Check, Manager

MOST_OPEN = 5


class ChangeRequests:
    def __init__(
        self,
        store: Store,
        recorder: ChangeRecorder,
        pipeline: ChangePipeline,
        vault: Vault,
        missing: MissingSecrets,
    ) -> None:
        self._store = store
        self._recorder = recorder
        self._pipeline = pipeline
        self._vault = vault
        self._missing = missing

    def install(
        self, agent: str, asker: Asker, names: Mapping[Manager, list[str]], reason: str
    ) -> Change:
        wanted = wanted_packages(names, self._store.agents.live(agent).content)
        return self.ask(agent, asker, wanted, reason)

    def ask(
        self,
        agent: str,
        asker: Asker,
        wanted: Mapping[str, Component | None],
        reason: str,
        source: Sequence[Edit] = (),
        authorship: Authorship | None = None,
    ) -> Change:
        """For a request from an agent or a chat command. Asking twice makes one change.

        `wanted` says what each component should become, and `source` holds edits of files.
        Call it in no transaction: a refusal for an unset secret has stored a card.
        """
        live = self._store.agents.live(agent).content
        asked = towards(live, dict(sorted(wanted.items())))
        if not (asked or source):
            if wanted and all(isinstance(each, Check) for each in wanted.values()):
                raise Refused("You have that check already. Every trial runs it.")
            raise Refused("That is installed already. To move to another version, name it.")
        if checks := [edit.after.command for edit in asked if isinstance(edit.after, Check)]:
            require_room(apply(asked, live), live)
            if any(self._vault.hide(command) != command for command in checks):
                raise Refused("The check holds a secret. Use a host or a server that has it.")
        self._missing.require(agent, asker, uses_of(edit.after for edit in asked), reason)
        return self.propose(agent, asker, [*asked, *source], reason, authorship)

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
            return self._recorder.record(same.id, AskersChanged(_joined(same.askers, asker)))
        here = self.audience_of(asker)
        if sum(here in self._audiences(each) for each in waiting) >= MOST_OPEN:
            raise Refused(f"{MOST_OPEN} requests are open. Wait for an answer, or withdraw one.")
        reason = self._vault.hide(reason)
        return self.open(agent, asked, [asker], reason, authorship=authorship)

    def open(
        self,
        agent: str,
        edits: list[Edit],
        askers: list[Asker],
        reason: str,
        preapproval: Preapproved | None = None,
        **more: Any,
    ) -> Change:
        change = Change(
            id=self._store.changes.next_id(),
            agent=agent,
            audience=self._store.agents.get(agent).audience,
            at=time.time(),
            askers=askers,
            reason=reason,
            asked=edits,
            edits=edits,
            **more,
        )
        if preapproval:
            change = transition(change, preapproval, change.at)
        self._recorder.add(change)
        self._pipeline.advance(change.id)
        return change

    def audience_of(self, asker: Asker) -> str:
        """Of the space that asked."""
        return self._store.conversations.get(asker.conversation).space().audience

    def take_back(self, agent: str, id: int, asker: Asker) -> bool:
        """Withdraws it for the asker's space. False if it stays open for another."""
        change, here = self._store.changes.find(id), self.audience_of(asker)
        if not change or change.agent != agent or here not in self._audiences(change):
            raise Refused(f"You have no request {id}. list_environment shows the open ones.")
        if change.state not in (State.ON_TRIAL, State.AWAITING):
            raise Refused(f"It is too late for that: change {id} is {change.state.value}.")
        if self._audiences(change) == {here}:
            self.withdraw(id, " by the agent")
            return True
        out = {"withdrew": True, "resumes": False}
        askers = [
            each.model_copy(update=out) if self.audience_of(each) == here else each
            for each in change.askers
        ]
        self._recorder.record(id, AskersChanged(askers))
        return False

    def withdraw(self, id: int, why: str) -> None:
        self._recorder.record(id, Withdrawn(f"Withdrawn{why}."))
        self._pipeline.abandon(id)

    def _audiences(self, change: Change) -> set[str]:
        """Of the spaces that want it."""
        return {self.audience_of(each) for each in change.askers if not each.withdrew} or {""}

    def wake_no_more(self, conversation: int) -> None:
        """Its open requests stay open, but their outcome will start no turn there."""
        agent = self._store.agents.get(self._store.conversations.get(conversation).agent)
        for change in self._store.changes.having(OPEN, agent.owner):
            askers = [
                each.model_copy(update={"resumes": False})
                if each.conversation == conversation
                else each
                for each in change.askers
            ]
            self._recorder.record(change.id, AskersChanged(askers))


def _joined(askers: list[Asker], new: Asker) -> list[Asker]:
    """A person is listed once for each conversation in which they asked."""
    for index, known in enumerate(askers):
        if (known.cause.sender.id, known.conversation) == (new.cause.sender.id, new.conversation):
            resumes = known.resumes or new.resumes
            merged = known.model_copy(update={"resumes": resumes, "withdrew": False})
            return [*askers[:index], merged, *askers[index + 1 :]]
    return [*askers, new]
