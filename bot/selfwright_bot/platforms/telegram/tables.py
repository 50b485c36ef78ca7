"""A message with a table in it, as the blocks of a rich message. No text is read as markup."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, TypeVar

from selfwright_bot.base.types import Json
from selfwright_bot.platforms.telegram.markdown import Cell, Tables
from selfwright_bot.platforms.telegram.text import QUOTE, Piece, Style, Text, with_addresses_linked

_MOST_COLUMNS = 20
_MOST_BLOCKS = 500  # A table's rows count too.

Key = TypeVar("Key")


def rich_blocks(piece: Piece, tables: Tables) -> list[Json]:
    """Empty, unless it holds a whole table that Telegram takes."""
    shown = (piece.text[start:end] for start, end, style in piece.spans if style.kind == "pre")
    if not any(each in tables and len(tables[each][0]) <= _MOST_COLUMNS for each in shown):
        return []
    blocks = [
        _block(part, layout, tables)
        for layout, part in _runs(piece.whole(), _layout)
        if part.chars.strip()
    ]
    size = sum(1 + len(each.get("cells") or each.get("blocks", ())) for each in blocks)
    return blocks if size <= _MOST_BLOCKS else []


def _layout(styles: frozenset[Style]) -> frozenset[Style]:
    return frozenset(each for each in styles if each.kind == "pre" or each == QUOTE)


def _block(part: Text, layout: frozenset[Style], tables: Tables) -> Json:
    if QUOTE in layout:
        return {"type": "blockquote", "blocks": [_block(part, layout - {QUOTE}, {})]}
    if not layout:
        start = len(part.chars) - len(part.chars.lstrip("\n"))
        return {"type": "paragraph", "text": _rich_text(part[start : len(part.chars.rstrip())])}
    if (rows := tables.get(part.chars)) and len(rows[0]) <= _MOST_COLUMNS:
        cells = [[_cell(each, is_header=row is rows[0]) for each in row] for row in rows]
        return {"type": "table", "cells": cells, "is_bordered": True}
    language = min(layout).value
    return {"type": "pre", "text": part.chars} | ({"language": language} if language else {})


def _cell(cell: Cell, *, is_header: bool) -> Json:
    # One with no text at all would be invisible, and so have no borders.
    found = {"text": _rich_text(cell.text) or " ", "align": cell.align, "valign": "top"}
    return found | ({"is_header": True} if is_header else {})


def _rich_text(whole: Text) -> list[Any]:
    """Telegram is told to find nothing in it, so addresses are linked here."""
    result = []
    for styles, run in _runs(with_addresses_linked(whole, every=True), lambda each: each):
        node: Any = run.chars
        for kind, url in sorted(styles - {QUOTE}):
            node = (
                {"type": "url", "text": node, "url": url} if url else {"type": kind, "text": node}
            )
        result.append(node)
    return result


def _runs(whole: Text, key: Callable[[frozenset[Style]], Key]) -> Iterator[tuple[Key, Text]]:
    start = 0
    for found, group in groupby(whole.styles, key):
        end = start + len(list(group))
        yield found, whole[start:end]
        start = end
