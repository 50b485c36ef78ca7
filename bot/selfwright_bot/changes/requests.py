"""How a change comes onto the road."""

import time
from collections.abc import Mapping
from typing import Any

from selfwright_bot.changes.change import (
    OPEN,
    Asker,
    Authorship,
    Change,
    State,
)
from selfwright_bot.changes.edits import (
    Edit,
    Entry,
    entries,
    new_servers,
    towards,
)
from selfwright_bot.changes.ledger import Ledger
from selfwright_bot.changes.road import Road
from selfwright_bot.errors import Refused
from selfwright_bot.store.store import Store
from selfwright_bot.vault import Vault, secrets_of
from selfwright_workers.revision import Manager, Package

MOST_PACKAGES = 20
MOST_OPEN = 5


class Requests:
    def __init__(self, store: Store, ledger: Ledger, road: Road, vault: Vault) -> None:
        self._store = store
        self._ledger = ledger
        self._road = road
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
        return self.open(agent, State.ON_TRIAL, asked, [asker], reason, authorship=authorship)

    def open(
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
