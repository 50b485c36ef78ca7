"""Cutting long text into pieces, in linear time: only one piece is ever parsed at once."""

import re
from dataclasses import dataclass
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_block.table import escapedSplit, getLine
from markdown_it.token import Token

# Slack turns Markdown into blocks, and refuses a message if those break its limits.
MOST_BLOCKS, MOST_ROWS, MOST_COLUMNS = 50, 100, 20
_OWN_BLOCK = ("heading_open", "hr", "table")  # Each also ends the block of text before it.
_LONGEST_HEADER = 1000  # That is repeated after a hundred rows.


@dataclass(frozen=True)
class Piece:
    opening: str  # Takes up the code fence or the table that the last piece was in.
    body: str  # The bodies, joined, are the text.
    closing: str

    def __str__(self) -> str:
        return self.opening + self.body + self.closing


def split_plain(text: str, limit: int) -> list[str]:
    pieces, start = [], 0
    while start < len(text):
        pieces.append(_head(text, start, limit))
        start += len(pieces[-1])
    return pieces


def split_markdown(text: str, limit: int) -> list[Piece]:
    """A piece that has a successor never changes as the text grows."""
    pieces, opening, start = [], "", 0
    while start < len(text):
        body = _head(text, start, limit - len(opening) - limit // 8)
        start += len(body)
        closing, reopening = _seam(opening + body, text[start]) if start < len(text) else ("", "")
        if len(closing) > limit // 8 or len(reopening) > limit // 4:
            closing = reopening = ""
        pieces.append(Piece(opening, body, closing))
        opening = reopening
    return pieces


def split_blocks(piece: str) -> list[str]:
    """Cut it further, so that each message has one table at most, and not too many blocks."""
    lines = lines_of(piece)
    cuts = [(0, "")]  # The number of a message's first line, and what goes before that.
    blocks, has_table = 1, False
    for token, span in blocks_of(piece):
        if token.type not in _OWN_BLOCK:
            continue
        if blocks + 2 > MOST_BLOCKS or (has_table and token.type == "table"):
            cuts.append((span.start, ""))
            blocks, has_table = 1, False
        blocks += 2
        if token.type == "table":
            has_table = True
            header = "".join(lines[span.start : span.start + 2])
            if len(header) <= _LONGEST_HEADER and token.meta["columns"] <= MOST_COLUMNS:
                cuts += [(row, header) for row in span[MOST_ROWS + 1 :: MOST_ROWS - 1]]
    ends = [start for start, _ in cuts[1:]] + [len(lines)]
    return [
        header + "".join(lines[start:end]) for (start, header), end in zip(cuts, ends, strict=True)
    ]


def fits(blocks: list[tuple[Token, range]]) -> bool:
    """Whether Slack takes these in one message."""
    tables = [(token, span) for token, span in blocks if token.type == "table"]
    return (
        1 + 2 * sum(token.type in _OWN_BLOCK for token, _ in blocks) <= MOST_BLOCKS
        and len(tables) <= 1
        and all(t.meta["columns"] <= MOST_COLUMNS and len(s) <= MOST_ROWS + 1 for t, s in tables)
    )


def lines_of(markdown: str) -> list[str]:
    """With their ends, and numbered as the parser numbers them."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", markdown)


@lru_cache(maxsize=2)  # Each step of rendering asks about the same piece.
def blocks_of(markdown: str) -> list[tuple[Token, range]]:
    """Each block, with the numbers of its lines. What is inside a paragraph is not parsed."""
    return [(token, range(*token.map)) for token in _PARSER.parse(markdown) if token.map]


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table as one token. The library's rule fills up short rows, which is quadratic."""
    if not table(state, start, end, True):
        return False
    if silent:
        return True
    enders = state.md.block.ruler.getRules("blockquote")
    stop = start + 2
    while (
        stop < end
        and getLine(state, stop).strip()
        and state.sCount[stop] >= state.blkIndent
        and not state.is_code_block(stop)
        and not any(ends(state, stop, end, True) for ends in enders)
    ):
        stop += 1
    token = state.push("table", "table", 0)
    token.map = [start, stop]
    token.meta["columns"] = len(re.findall("-+", getLine(state, start + 1)))
    rows = (getLine(state, row) for row in range(start, stop))
    token.meta["cells"] = [cell for row in rows for cell in escapedSplit(row)]
    state.line = stop
    return True


_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
_PARSER.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})


def _head(text: str, start: int, room: int) -> str:
    end = start + room
    if len(text) > end:
        for gap, share in (("\n\n", 2), ("\n", 4), (". ", 2), (" ", 4)):
            if (found := text.rfind(gap, start + room // share, end)) >= 0:
                return text[start : found + len(gap)]
    return text[start:end]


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
            return newline + fence, f"{fence}{token.info[:40]}\n"
        if token.type == "table" and not newline and after not in "\r\n":
            return "", "".join(lines[span.start : span.start + 2])
    return "", ""
