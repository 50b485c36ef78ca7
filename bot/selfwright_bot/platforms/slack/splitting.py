"""Cutting long text into pieces. A piece that has a successor never changes as the text grows."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token


@dataclass(frozen=True)
class Piece:
    opening: str  # Takes up the code fence or the table that the last piece was in.
    body: str  # The bodies, joined, are the text.
    closing: str

    def __str__(self) -> str:
        return self.opening + self.body + self.closing


def split_plain(text: str, limit: int) -> list[str]:
    pieces = []
    while text:
        pieces.append(_head(text, limit))
        text = text[len(pieces[-1]) :]
    return pieces


def split_markdown(text: str, limit: int) -> list[Piece]:
    """Half of the limit is the most that an opening and a closing take together."""
    pieces, opening = [], ""
    while text:
        body = _head(text, limit - len(opening) - limit // 8)
        text = text[len(body) :]
        closing, reopening = _seam(opening + body, text) if text else ("", "")
        if len(closing) > limit // 8 or len(reopening) > limit * 3 // 8:
            closing = reopening = ""
        pieces.append(Piece(opening, body, closing))
        opening = reopening
    return pieces


def lines_of(markdown: str) -> list[str]:
    """With their ends, and numbered as the parser numbers them."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", markdown)


def blocks_of(markdown: str) -> list[tuple[Token, range]]:
    """Each block, with the numbers of its lines."""
    tokens = MarkdownIt("commonmark", {"html": False}).enable("table").parse(markdown)
    return [(token, range(*token.map)) for token in tokens if token.map]


def _head(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    for gap, earliest in (("\n\n", room // 2), ("\n", room // 4), (". ", room // 2), (" ", 1)):
        if (found := text.rfind(gap, earliest, room)) >= 0:
            return text[: found + len(gap)]
    return text[:room]


def _seam(before: str, after: str) -> tuple[str, str]:
    """What ends the text before a cut, and what starts the text after it."""
    newline = "" if before.endswith("\n") else "\n"
    lines = lines_of(before + newline)
    for token, span in blocks_of(before + newline):
        if span.stop < len(lines):
            continue
        if token.type == "fence" and token.content.count("\n") == len(span) - 1:
            lead = lines[span.start].partition(token.markup)[0]
            fence = re.sub(r"[^>\s]", " ", lead) + token.markup
            return newline + fence, f"{fence}{token.info}\n"
        if token.type == "table_open" and not newline and not after.startswith(("\r", "\n")):
            return "", "".join(lines[span.start : span.start + 2])
    return "", ""
