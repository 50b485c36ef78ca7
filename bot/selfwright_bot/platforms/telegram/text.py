"""Styled text, and how it is cut into messages that fit, ping nobody and run no command."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from selfwright_bot.domain.text import units

MAX_TEXT = 4096
MAX_ENTITIES = 100

_MAX_URL = 1000
_WEB_ADDRESS = re.compile(r"https?://(?:[a-z0-9-]+\.)+[a-z]{2,}(?::\d+)?(?:[/?#][^\s<>]*)?", re.I)
_MENTION = re.compile(r"(?<![A-Za-z0-9_])@[A-Za-z0-9_]+")
# Telegram links these, and a tap sends one without its arguments. It first removes the characters
# that are listed after the word's own. A number goes with its command, to be copied with it.
_COMMAND = re.compile(
    r"(?<![\w/<>])/[A-Za-z0-9_\r\u2028-\u202e\u030a\u0333\u033f]++(?![\w/<>])"
    r"(?:@[A-Za-z0-9_]+)?(?:(?: [a-z]{1,10})? #?[0-9]+(?![\w/]))?"
)
_ACTIVE = re.compile(f"{_COMMAND.pattern}|{_MENTION.pattern}")
_SLASH = "\u2215"
_INK = re.compile(r"\S")
_MOST_INDENT = 200
_SPARE_ENTITIES = 2  # A cut can leave a new command at each end of a piece.
_SURROGATE = re.compile("[\ud800-\udfff]")
_BREAKS = ("\n\n", "\n", ". ", "。", " ")


class Style(NamedTuple):
    kind: str  # Telegram's name for the entity.
    value: str = ""  # A link's target, or a code block's language.


BOLD = Style("bold")
ITALIC = Style("italic")
UNDERLINE = Style("underline")
STRUCK = Style("strikethrough")
CODE = Style("code")
QUOTE = Style("blockquote")


class Span(NamedTuple):
    start: int
    end: int
    style: Style


@dataclass(frozen=True)
class Piece:
    """Text that fits one message. Spans count characters, not UTF-16 units."""

    text: str
    spans: tuple[Span, ...] = ()

    def whole(self) -> "Text":
        styles = [frozenset[Style]()] * len(self.text)
        for start, end, style in self.spans:
            styles[start:end] = (each | {style} for each in styles[start:end])
        return Text(self.text, tuple(styles))

    def plain(self) -> "Piece":
        """Links are spelled out, mentions get a harmless @, and only commands keep an entity."""
        text = self.text
        for _, end, style in reversed(self.spans):
            if style.kind == "text_link":
                text = text[:end] + _spelled_out(style) + text[end:]
        text = _MENTION.sub(lambda found: "\uff20" + found[0][1:], text)
        spans = [Span(*found.span(), CODE) for found in _COMMAND.finditer(text)]
        for start, _, _ in spans[MAX_ENTITIES:]:
            text = text[:start] + _SLASH + text[start + 1 :]
        return Piece(text, tuple(spans[:MAX_ENTITIES]))

    def bare(self) -> "Piece":
        """With no entities at all, so that commands need a harmless slash."""
        text = _COMMAND.sub(lambda found: _SLASH + found[0][1:], self.plain().text)
        return Piece(text)


@dataclass(frozen=True)
class Text:
    """Characters, and the styles of each."""

    chars: str = ""
    styles: tuple[frozenset[Style], ...] = ()

    def __add__(self, other: "Text") -> "Text":
        return Text(self.chars + other.chars, self.styles + other.styles)

    def __getitem__(self, where: slice) -> "Text":
        return Text(self.chars[where], self.styles[where])

    def styled(self, *added: Style) -> "Text":
        merged = {old: _compatible(old.union(added)) for old in set(self.styles)}
        return Text(self.chars, tuple(merged[old] for old in self.styles))


def text(chars: str, *styles: Style) -> Text:
    return Text(_SURROGATE.sub("\ufffd", chars), (frozenset(styles),) * len(chars))


def join(separator: str, texts: Iterable[Text]) -> Text:
    every = [each for item in texts for each in (text(separator), item)][1:]
    styles = tuple(style for each in every for style in each.styles)
    return Text("".join(each.chars for each in every), styles)


def link(label: Text, url: str) -> Text:
    """Only a web address hides behind its label, since a tg:// link can ping."""
    if label.chars.strip() and _is_linkable(url):
        return label.styled(Style("text_link", url))
    return label + text(f" ({url})") if url and url != label.chars else label


def split(whole: Text, limit: int = MAX_TEXT) -> Iterator[Piece]:
    """Each cut depends only on the text near it, so earlier pieces stay put as more arrives."""
    whole = _inactive(with_addresses_linked(whole))
    at, last = 0, len(whole.chars.rstrip())
    while ink := _INK.search(whole.chars, at):
        start = _indented(whole, at, ink.start())
        near = whole[start : min(start + limit + 1, last)]
        end = _longest_fit(near, limit)
        if end < len(near.chars):
            end = _sensible_cut(near.chars, end)
        if length := len(near.chars[:end].rstrip()):
            piece = _inactive(near[:length])
            yield Piece(piece.chars, _spans(piece))
        at = start + end


def _is_linkable(url: str) -> bool:
    return len(url) <= _MAX_URL and url.isprintable() and bool(_WEB_ADDRESS.fullmatch(url))


def _is_fixed(styles: frozenset[Style]) -> bool:
    return any(style.kind in ("code", "pre") for style in styles)


def _compatible(styles: frozenset[Style]) -> frozenset[Style]:
    """Telegram lets neither links nor emphasis overlap code, nor one link another."""
    if links := sorted(style for style in styles if style.kind == "text_link"):
        return styles - {CODE, *links[1:]}
    return styles - {BOLD, ITALIC, UNDERLINE, STRUCK} if _is_fixed(styles) else styles


def _is_covered(styles: frozenset[Style]) -> bool:
    """Telegram finds @names and commands by itself, except in code and links."""
    return any(style.kind in ("code", "pre", "text_link") for style in styles)


def with_addresses_linked(whole: Text, *, every: bool = False) -> Text:
    """Those with an @name or a command in them, to keep them whole. Telegram links the others."""
    styles = list(whole.styles)
    for found in _WEB_ADDRESS.finditer(whole.chars):
        url = found[0].rstrip(".,;:!?)")
        where = slice(found.start(), found.start() + len(url))
        is_meant = every or _ACTIVE.search(url)
        if is_meant and _is_linkable(url) and not any(map(_is_covered, styles[where])):
            styles[where] = whole[where].styled(Style("text_link", url)).styles
    return Text(whole.chars, tuple(styles))


def _inactive(whole: Text) -> Text:
    """With each @name and command as code. The characters stay the same."""
    styles = list(whole.styles)
    as_code = {old: old if _is_covered(old) else _compatible(old | {CODE}) for old in set(styles)}
    for pattern in (_COMMAND, _MENTION):
        for found in pattern.finditer(whole.chars):
            where = slice(*found.span())
            styles[where] = map(as_code.__getitem__, whole.styles[where])
    return Text(whole.chars, tuple(styles))


def _indented(whole: Text, earliest: int, start: int) -> int:
    """Where a piece begins whose first character is at `start`: code keeps its indentation."""
    earliest = max(earliest, start - _MOST_INDENT)
    while (
        start > earliest and whole.chars[start - 1] != "\n" and _is_fixed(whole.styles[start - 1])
    ):
        start -= 1
    return start


def _spelled_out(style: Style) -> str:
    return f" ({style.value.replace('@', '%40')}) "


def _longest_fit(whole: Text, limit: int) -> int:
    """Links count as spelled out, so that the plain form of a piece fits too."""
    size = entities = 0
    before: frozenset[Style] = frozenset()
    for at, (char, styles) in enumerate(zip(whole.chars, whole.styles, strict=True)):
        size += 2 if char > "\uffff" else 1
        for style in styles - before:
            entities += 1
            size += units(_spelled_out(style)) if style.kind == "text_link" else 0
        if size > limit or entities > MAX_ENTITIES - _SPARE_ENTITIES:
            return max(at, 1)
        before = styles
    return len(whole.chars)


def _sensible_cut(chars: str, end: int) -> int:
    for mark in _BREAKS:
        if (at := chars.rfind(mark, end // 2, end)) >= 0:
            return at + len(mark)
    return next((at for at in range(end, 0, -1) if not _holds_together(chars, at)), end)


def _holds_together(chars: str, at: int) -> bool:
    """An accent, the rest of an emoji, or an @ that would become a mention at a message's start."""
    return (
        unicodedata.category(chars[at]) in ("Mn", "Mc", "Me", "Sk")
        or "\u200d" in chars[at - 1 : at + 1]
        or (chars[at] == "@" and chars[at - 1] != "@")
    )


def _spans(whole: Text) -> tuple[Span, ...]:
    spans = []
    since: dict[Style, int] = {}
    for at, styles in enumerate((*whole.styles, frozenset())):
        if styles != since.keys():
            spans += [Span(since.pop(style), at, style) for style in since.keys() - styles]
            since |= dict.fromkeys(styles - since.keys(), at)
    return tuple(sorted(spans, key=lambda span: (span.start, -span.end, span.style)))
