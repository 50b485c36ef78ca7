"""Text for people: measuring and shortening it, lists and times, and how a card hides nothing."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from selfwright_bot.domain.chat import Card

# Letters, marks and symbols that draw nothing, and those that Telegram removes.
_BLANK = re.compile(
    "[\u030a\u0333\u033f\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164"
    "\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def units(text: str) -> int:
    """Length in UTF-16 units, in which an emoji counts as two."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def mended(value: Any) -> Any:
    """JSON can carry half of a surrogate pair, which UTF-8 can't. This makes each half a U+FFFD."""
    match value:
        case str() if not value.isascii():
            return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        case list():
            return [mended(each) for each in value]
        case dict():
            return {mended(key): mended(each) for key, each in value.items()}
    return value


def clip(text: str, limit: int) -> str:
    if units(text) <= limit:
        return text
    kept = text[:limit].encode("utf-16-le", "surrogatepass")[: 2 * (limit - 1)]
    return kept.decode("utf-16-le", "ignore") + "…"


def few(names: Sequence[str], most: int = 3) -> str:
    """Such as "a, b, c and 2 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def utc_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d %H:%M UTC")


def visible(text: str) -> str:
    """Spell out the characters that could hide or reorder what an admin approves."""

    def shown(before: str, character: str) -> str:
        # One selector after a symbol is how an emoji is written.
        emoji = character == "\ufe0f" and unicodedata.category(before) == "So"
        hidden = not character.isprintable() or _BLANK.match(character)
        if hidden and not emoji and character not in "\n\t":
            return f"⟨U+{ord(character):04X}⟩"
        return character

    return "".join(map(shown, " " + text, text))


def one_line(value: str) -> str:
    """So that a value cannot start a line, and pass for another fact."""
    return visible(value).replace("\n", " ⏎ ")


def in_full(card: Card) -> tuple[str, bytes]:
    """The name and content of the file that goes before a card that does not fit."""
    facts = [*card.facts, ("Link", card.link)] if card.link else card.facts
    lines = [card.title, *(f"{label}: {value}" for label, value in facts)]
    name = "-".join(re.findall("[A-Za-z0-9]+", card.id)[:2])
    if card.diff:
        comments = (f"# {one_line(line)}" for line in lines)
        return f"{name}.diff", "\n".join([*comments, "#", visible(card.diff)]).encode()
    return f"{name}.txt", "\n".join([*map(one_line, lines), "", visible(card.details)]).encode()
