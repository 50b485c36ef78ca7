"""The card that `selfwright init` ends with. It may be tapped long after, so every bot knows it."""

import secrets
from dataclasses import replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import Card, Tap
from selfwright_bot.store.store import Store

KIND = "test"


class SetupCards:
    def __init__(self, store: Store, outbox: Outbox) -> None:
        self._store = store
        self._outbox = outbox

    def show(self) -> str:
        card = Card(
            id=f"{KIND}:{secrets.token_hex(4)}",
            title="A test card from Selfwright",
            facts=(("Why", "When the agent wants to change itself, it asks with such a card."),),
            details="This one changes nothing.",
            status="Tap either button.",
            open=True,
        )
        self._outbox.show_card(card)
        return card.id

    def is_answered(self, id: str) -> bool:
        return not ((card := self._store.posts.card(id)) and card.open)

    def vet(self, tap: Tap) -> None:
        if self.is_answered(tap.card):
            raise Refused("This card is closed.")

    def decide(self, tap: Tap) -> str:
        card = self._store.posts.card(tap.card)
        assert card
        status = f"Tapped by {tap.sender.name}. Cards work."
        self._outbox.show_card(replace(card, status=status, open=False))
        return "Cards work. This one changed nothing."
