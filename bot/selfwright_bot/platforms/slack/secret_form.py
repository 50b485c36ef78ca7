"""The form in which an admin enters a card's secrets."""

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Card
from selfwright_bot.domain.text import clip, one_line
from selfwright_bot.platforms.slack.parts import plain_text

_LONGEST_VALUE = 3000  # Slack's limit for a field.
_LONGEST_HINT = 300
_WARNING = (
    "What you enter passes through Slack, and is not masked as you type. It is posted nowhere, and "
    "the agent is not told it. To keep a value from Slack, or if it has over "
    f"{_LONGEST_VALUE:,} characters, use the command on the card."
)


def secret_form(metadata: str, card: Card) -> Json:
    return {
        "type": "modal",
        "callback_id": "secrets",
        "private_metadata": metadata,
        "title": plain_text("Set secrets"),
        "submit": plain_text("Set"),
        "close": plain_text("Cancel"),
        "blocks": [
            {"type": "section", "text": plain_text(_WARNING)},
            *(_field(name, card) for name in card.secrets),
        ],
    }


def entered(view: Json) -> dict[str, str]:
    """Without the whitespace around each value, and without the fields that were left empty."""
    fields = view["state"]["values"].items()
    values = {name: (field["value"].get("value") or "").strip() for name, field in fields}
    return {name: value for name, value in values.items() if value}


def errors(view: Json, problem: str) -> dict[str, str]:
    """Slack shows an error only under a field: the one whose name it starts with, or the first."""
    names = list(view["state"]["values"])
    return {next((name for name in names if problem.startswith(f"{name} ")), names[0]): problem}


def _field(name: str, card: Card) -> Json:
    facts = [f"{label} {value}" for label, value in card.facts if label.startswith(f"{name} ")]
    return {
        "type": "input",
        "block_id": name,
        "optional": len(card.secrets) > 1,  # Another admin may hold the others.
        "label": plain_text(name),
        "hint": plain_text(clip(one_line("; ".join(facts)), _LONGEST_HINT) or name),
        "element": {
            "type": "plain_text_input",
            "action_id": "value",
            "multiline": True,
            "max_length": _LONGEST_VALUE,
        },
    }
