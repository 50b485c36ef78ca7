"""Posts as Telegram messages."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import assert_never

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Card, Choice, File, Notice, Post, Reply
from selfwright_bot.domain.text import clip, in_full, mended, one_line, visible
from selfwright_bot.platforms.adapter import TOOL_MARK
from selfwright_bot.platforms.telegram.markdown import formatted
from selfwright_bot.platforms.telegram.tables import rich_blocks
from selfwright_bot.platforms.telegram.text import (
    BOLD,
    ITALIC,
    UNDERLINE,
    Piece,
    Style,
    Text,
    join,
    link,
    split,
    text,
)

_MAX_CAPTION = 1024
_MAX_CARD = 2900  # Leaves room for the hint and a status of 500 characters, even emoji.
_GLIMPSE = 300  # How much of each field shows when the card is attached.
_HINT = "To reject with a reason, reply to this card: /reject your reason"


@dataclass(frozen=True)
class Words:
    piece: Piece
    answering: str = ""
    card: str = ""  # The card whose buttons go under it.
    buttons: tuple[str, ...] = ()
    choices: tuple[Choice, ...] = ()
    silent: bool = False  # It comes without a sound.
    growing: bool = False  # It is the end of a reply that is still being written.
    rich: list[Json] = field(default_factory=list)  # The same with real tables, if it has any.


@dataclass(frozen=True)
class Upload:
    name: str
    content: Path | bytes
    caption: Piece


Part = Words | Upload


def render(post: Post) -> list[Part]:
    match post:
        case Reply():
            return _reply(post)
        case Notice():
            notice = f"⚙️ {post.text}" if post.done else f"⏳ {post.text.removeprefix(TOOL_MARK)}"
            return [Words(piece, silent=not post.done) for piece in split(text(notice))]
        case Card():
            return _card(post)
        case File():
            name, caption = mended(post.name), text(post.caption)
            content = Path(post.path) if post.path else mended(post.text).encode()
            if _fits(caption, _MAX_CAPTION):
                return [Upload(name, content, next(split(caption), Piece("")))]
            return [Upload(name, content, Piece("")), *map(Words, split(caption))]
    assert_never(post)


def _reply(reply: Reply) -> list[Part]:
    """An answer rings once, with its first message."""
    whole, tables = formatted(reply.markdown)
    pieces = list(split(whole))
    return [
        Words(
            piece,
            "" if index else reply.answering,
            silent=reply.interim or index > 0,
            growing=not reply.done and piece is pieces[-1],
            rich=rich_blocks(piece, tables) if reply.done else [],
        )
        for index, piece in enumerate(pieces)
    ]


def _fits(whole: Text, limit: int) -> bool:
    if len(whole.chars.strip()) > limit:
        return False
    pieces = split(whole, limit)
    next(pieces, None)
    return next(pieces, None) is None


def _card(card: Card) -> list[Part]:
    title = one_line(card.title)
    facts = [(one_line(label), one_line(value)) for label, value in card.facts]
    details = visible(card.details)
    body = _body(title, facts, details, card.link)
    attached: list[Part] = []
    if not _fits(body, _MAX_CARD):
        name, content = in_full(card)
        attached = [Upload(name, content, Piece("The next request, in full."))]
        facts = [(label, clip(value, _GLIMPSE)) for label, value in facts]
        body = _body(clip(title, _GLIMPSE), facts, clip(details, _GLIMPSE), card.link)
        body += text(f"\n\nThis is only the start. All of it is in {name}, above.", BOLD)
    if card.afterwards:
        body += text("\n\n") + text(visible(card.afterwards), Style("pre"))
    body += text("\n\n") + text(one_line(card.status), BOLD)
    if card.open and "Reject" in card.buttons:
        body += text("\n") + text(_HINT, ITALIC)
    for choice in card.choices if card.open else ():
        if choice.asks:
            hint = f"{choice.label}: reply to this card with /{choice.name} and your words"
            body += text("\n") + text(hint, ITALIC)
    *first, last = map(Words, split(body))
    return [
        *attached,
        *first,
        replace(
            last, card=card.id if card.open else "", buttons=card.buttons, choices=card.choices
        ),
    ]


def _body(title: str, facts: list[tuple[str, str]], details: str, url: str) -> Text:
    # No Markdown gives an underline, so no reply can have a card's heading.
    lines = [text(title, BOLD, UNDERLINE)]
    lines += [text(f"{label}:", BOLD) + text(f" {value}") for label, value in facts]
    if url:
        lines.append(link(text("See where it was asked for"), url))
    if details.strip():
        lines.append(text("\n") + text(details.rstrip("\n"), Style("pre")))
    return join("\n", lines)
