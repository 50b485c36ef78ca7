"""The card that `selfwright init` ends with. It may be tapped long after, so the bot knows it."""

from selfwright_bot.chat.events import Card, Tap


class TestCard:
    ID = "test"

    @classmethod
    def card(cls, tapped_by: str | None = None) -> Card:
        waiting = "Tap a button. Selfwright must be running to hear it."
        return Card(
            id=cls.ID,
            title="A test card from Selfwright",
            facts=(("Why", "When the agent wants to change itself, it asks with such a card."),),
            details="This one changes nothing.",
            status=waiting if tapped_by is None else f"Tapped by {tapped_by}. Cards work.",
            open=tapped_by is None,
        )

    def vet(self, tap: Tap) -> None:
        """Any admin may tap it, at any time."""

    def decide(self, tap: Tap) -> str:
        return "Cards work. This test changed nothing."
