"""Posts as Telegram messages."""

import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from typing import assert_never

from selfwright_bot.chat.events import Card, File, Notice, Post, Reply
from selfwright_bot.chat.telegram.markdown import formatted
from selfwright_bot.chat.telegram.text import (
    BOLD,
    ITALIC,
    UNDERLINE,
    Piece,
    Style,
    Text,
    join,
    link,
    shorten,
    split,
    text,
)

_MAX_CAPTION = 1024
_MAX_CARD = 2900  # Leaves room for the hint and a status of 500 characters, even emoji.
_GLIMPSE = 300  # How much of each field shows when the card is attached.
_HINT = "To reject with a reason, reply /reject and the reason."
# Letters and marks that show as nothing, and those that Telegram removes.
_BLANK = re.compile(
    "[\u030a\u0333\u033f\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164"
    "\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


@dataclass(frozen=True)
class Words:
    piece: Piece
    answering: str = ""
    card: str = ""  # The card whose buttons go under it.


@dataclass(frozen=True)
class Upload:
    name: str
    content: Path | bytes
    caption: Piece


Part = Words | Upload


def render(post: Post) -> list[Part]:
    match post:
        case Reply():
            pieces = enumerate(split(formatted(post.markdown)))
            return [Words(piece, "" if index else post.answering) for index, piece in pieces]
        case Notice():
            mark = "⚙️" if post.done else "⏳"
            return [Words(piece) for piece in split(text(f"{mark} {post.text}"))]
        case Card():
            return _card(post)
        case File():
            caption = text(post.caption)
            if _fits(caption, _MAX_CAPTION):
                return [Upload(post.name, Path(post.path), next(split(caption), Piece("")))]
            return [Upload(post.name, Path(post.path), Piece("")), *map(Words, split(caption))]
    assert_never(post)


def _fits(whole: Text, limit: int) -> bool:
    pieces = split(whole, limit)
    next(pieces, None)
    return next(pieces, None) is None


def _card(card: Card) -> list[Part]:
    title = _one_line(card.title)
    facts = [(_one_line(label), _one_line(value)) for label, value in card.facts]
    details = _visible(card.details)
    body = _body(title, facts, details, card.link)
    attached: list[Part] = []
    if not _fits(body, _MAX_CARD):
        name = f"request-{re.sub(r'[^A-Za-z0-9_-]', '_', card.id)}.txt"
        lines = [title, *(f"{label}: {value}" for label, value in facts), "", details]
        attached = [Upload(name, "\n".join(lines).encode(), Piece("The next request, in full."))]
        facts = [(label, shorten(value, _GLIMPSE)) for label, value in facts]
        body = _body(shorten(title, _GLIMPSE), facts, shorten(details, _GLIMPSE), card.link)
        body += text(f"\n\nThis is only the start. All of it is in {name}, above.", BOLD)
    body += text("\n\n") + text(_one_line(card.status), BOLD)
    if card.open:
        body += text("\n") + text(_HINT, ITALIC)
    *first, last = map(Words, split(body))
    return [*attached, *first, replace(last, card=card.id if card.open else "")]


def _body(title: str, facts: list[tuple[str, str]], details: str, url: str) -> Text:
    # No Markdown gives an underline, so no reply can have a card's heading.
    lines = [text(title, BOLD, UNDERLINE)]
    lines += [text(f"{label}:", BOLD) + text(f" {value}") for label, value in facts]
    if url:
        lines.append(link(text("See the request"), url))
    if details.strip():
        lines.append(text("\n") + text(details.rstrip("\n"), Style("pre")))
    return join("\n", lines)


def _one_line(value: str) -> str:
    """So that a value cannot start a line, and pass for another fact."""
    return _visible(value).replace("\n", " ⏎ ")


def _visible(value: str) -> str:
    """Spell out the characters that could hide or reorder what an admin approves."""

    def shown(before: str, char: str) -> str:
        is_emoji = char == "\ufe0f" and unicodedata.category(before) == "So"
        if is_emoji or char in "\n\t" or (char.isprintable() and not _BLANK.match(char)):
            return char
        return f"<U+{ord(char):04X}>"

    return "".join(map(shown, " " + value, value))
