"""On whose word an agent is retired, and the card that anyone else's word makes."""

import time
from dataclasses import replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.cards import NOT_MINE
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import MAIN, Agent, Conversation
from selfwright_bot.domain.chat import Card, Message, Person, Tap
from selfwright_bot.domain.text import clip
from selfwright_bot.store.agents import Retirement
from selfwright_bot.store.store import Store
from selfwright_bot.team.registry import AgentRegistry

KIND = "retire"
_LONGEST_REASON = 200


class Retirements:
    def __init__(
        self,
        store: Store,
        registry: AgentRegistry,
        access: Access,
        outbox: Outbox,
        card_seconds: float,
        *,
        team_mode: bool,
    ) -> None:
        self.team_mode = team_mode
        self._store = store
        self._registry = registry
        self._access = access
        self._outbox = outbox
        self._card_seconds = card_seconds

    def needs_card(self, agent: Agent, person: Person) -> bool:
        if not self.team_mode or self._access.is_admin(person.id) or agent.id == MAIN:
            return False
        return self._registry.is_bound(agent) or not self._registry.is_created_by(agent, person)

    def ask(self, agent: Agent, here: Conversation, cause: Message) -> str:
        """Returns what to tell the asker."""
        if any(each.agent == agent.id for each in self._store.agents.retirements()):
            return f"The admins have been asked to retire {agent.name} already."
        what = "a private agent" if agent.audience else f"{agent.name} ({agent.id})"
        creator = self._store.people.named(agent.creator) or "Not known"
        with self._store.transaction(durable=True):
            request = self._store.agents.ask_to_retire(agent.id, here.id)
            card = Card(
                id=_card_id(request),
                title=f"Retire {what}?",
                facts=(("Asked by", str(cause.sender)), ("Created by", creator)),
                details=f"- {what}, with its own agents, memory, files and schedules, for good",
                status="Waiting for an admin.",
                open=True,
                link=cause.public_link,
                asked_by=(cause.sender.id,),
            )
            self._outbox.show_card(card)
            self._store.audit.add(str(cause.sender), "requested", f"Retiring {agent.id}")
        return f"Retiring {agent.name} takes an admin's word, so I have asked the admins."

    def vet(self, tap: Tap) -> None:
        self.reconcile()
        self._request_on(tap.card)

    def decide(self, tap: Tap) -> str:
        request = self._request_on(tap.card)
        if tap.approve:
            try:
                self._registry.retire(self._store.agents.get(request.agent), str(tap.sender))
            except Refused:
                return "A change to it is being applied. Try again in a moment."
        verdict = "Approved" if tap.approve else "Rejected"
        reason = f": {clip(tap.reason, _LONGEST_REASON)}" if tap.reason else "."
        self._store.audit.add(str(tap.sender), verdict.lower(), f"Retiring {request.agent}")
        self._close(request, f"{verdict} by {tap.sender.name}{reason}")
        return f"{verdict}."

    def reconcile(self) -> None:
        for request in self._store.agents.retirements():
            if self._store.agents.get(request.agent).retired:
                self._close(request, "It was retired meanwhile.")
            elif time.time() >= request.at + self._card_seconds:
                self._close(request, "Expired: no admin answered in time.")

    def _close(self, request: Retirement, outcome: str) -> None:
        with self._store.transaction():
            self._store.agents.close_retirement(request.id)
            if card := self._store.posts.card(_card_id(request)):
                self._outbox.show_card(replace(card, status=outcome, open=False))
            place = self._store.conversations.get(request.conversation).place
            name = self._store.agents.get(request.agent).name
            self._outbox.say(place, f"Retiring {name}: {outcome}")

    def _request_on(self, id: str) -> Retirement:
        for request in self._store.agents.retirements():
            if _card_id(request) == id:
                return request
        card = self._store.posts.card(id)
        raise Refused(f"This card is closed. {card.status}" if card and not card.open else NOT_MINE)


def _card_id(request: Retirement) -> str:
    return f"{KIND}:{request.id}:{request.at:.0f}"
