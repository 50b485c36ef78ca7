"""A model's Markdown as styled text. Whatever formatting would drop is shown as it was written."""

import re
from collections import Counter
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node

from selfwright_bot.platforms.telegram.text import (
    BOLD,
    CODE,
    ITALIC,
    QUOTE,
    STRUCK,
    Style,
    Text,
    join,
    link,
    text,
)

_EMPHASIS = {"strong": BOLD, "em": ITALIC, "s": STRUCK}
_LANGUAGE = re.compile(r"[\w+#.-]{0,32}", re.ASCII)
_OPERAND = re.compile(r"[A-Za-z0-9)\]/]")
_TABLE_RULE = re.compile(r"[\s>|:-]+")
_WIDEST_COLUMN = 60  # A longer cell sticks out, and does not widen the other rows.
_MOST_GROWTH = 4  # How many times longer than its source a block may become.
_DEEPEST = 30


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url


class Cell(NamedTuple):
    text: Text
    align: str


Tables = dict[str, list[list[Cell]]]  # The rows of each, by its fixed-width form.


@cache
def _parser(*, tables: bool) -> MarkdownIt:
    # With these rules off, List<T>, <a@b.org>, &lt; and "[1]: source" stay as they are.
    parser = _Parser("commonmark", {"html": False}).enable("strikethrough")
    parser.disable(["autolink", "entity", "reference"])
    return parser.enable("table") if tables else parser


def formatted(markdown: str) -> tuple[Text, Tables]:
    lines = re.split(r"\r\n?|\n", markdown)
    try:
        tokens = _parser(tables=_cells(lines) <= len(markdown) + 1000).parse(markdown)
        for token in tokens:
            if max(accumulate(each.nesting for each in token.children or ()), default=0) > _DEEPEST:
                token.children = [Token("text", "", 0, content=token.content)]
        blocks = [(node, _in_full(node, lines)) for node in Node(tokens).children]
        tables = {
            shown.chars: _rows(node)
            for node, shown in blocks
            if node.type == "table" and any(shown.styles)  # Not one that is shown as written.
        }
        return join("\n\n", (shown for _, shown in blocks)), tables
    except RecursionError:
        return text(markdown), {}


def _rows(table: Node) -> list[list[Cell]]:
    return [
        [
            Cell(_inline(cell), str(cell.attrs.get("style", "left")).removeprefix("text-align:"))
            for cell in row.children
        ]
        for section in table.children
        for row in section.children
    ]


def _cells(lines: list[str]) -> int:
    """At most how many the tables have. The parser gives each row as many as its heading."""
    cells = width = 0
    for line in lines:
        if not line.strip(" \t"):
            width = 0
        elif _TABLE_RULE.fullmatch(line):
            width = max(width, line.count("|"))
        cells += width
    return cells


def _in_full(node: Node, lines: list[str]) -> Text:
    """The parser leaves out link titles, surplus table cells and very deep nesting."""
    source = "\n".join(lines[slice(*node.map or (0, 0))]).rstrip()
    shown = _block(node)
    lost = Counter(source) - Counter(shown.chars + "".join(map(_unseen, node.walk())))
    if any(char.isalnum() or not (char.isascii() or char.isspace()) for char in lost):
        return text(source)
    is_modest = len(shown.chars) <= _MOST_GROWTH * len(source)
    return shown if shown.chars.strip() and is_modest else text(source)


def _unseen(node: Node) -> str:
    """A link's target, or the language of a block that has code in it."""
    if node.type == "fence":
        return node.info if node.content.strip() else ""
    return str(node.attrs.get("href", node.attrs.get("src", "")))


def _block(node: Node) -> Text:
    match node.type:
        case "heading":
            return _inline(node).styled(BOLD)
        case "blockquote":
            return join("\n\n", map(_block, node.children)).styled(QUOTE)
        case "bullet_list" | "ordered_list":
            return join("\n", map(_item, node.children))
        case "fence" | "code_block":
            return _code(node.info.strip(), node.content.rstrip("\n"))
        case "table":
            return _table(node)
        case "hr":
            return text("———")
    return _inline(node)


def _item(node: Node) -> Text:
    depth, above = -1, node.parent
    while above:
        depth += above.type.endswith("_list")
        above = above.parent
    marker = f"{node.info}{node.markup}" if node.info else "•"
    return text(f"{'    ' * depth}{marker} ") + join("\n", map(_block, node.children))


def _code(info: str, code: str) -> Text:
    if _LANGUAGE.fullmatch(info):
        return text(code, Style("pre", info))
    return text(info + "\n") + text(code, Style("pre"))


def _table(node: Node) -> Text:
    """For a message that is not rich, the columns are lined up in a fixed-width block."""
    rows = [
        [_inline(cell, links=False).chars for cell in row.children]
        for section in node.children
        for row in section.children
    ]
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN), default=3)
        for column in zip(*rows, strict=True)
    ]
    unpadded = sum(len(cell) + 1 for row in rows for cell in row)
    rows.insert(1, ["-" * width for width in widths])
    if len(rows) * (sum(widths) + 3 * len(widths)) > _MOST_GROWTH * unpadded:
        widths = [0] * len(widths)
    lines = (" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return text("\n".join(lines), Style("pre"))


def _inline(node: Node, links: bool = True, before: Node | None = None) -> Text:
    match node.type:
        case "text":
            return text(node.content)
        case "code_inline":
            return text(node.content, CODE)
        case "softbreak" | "hardbreak":
            return text("\n")
    if node.type in ("link", "image"):
        label = _children(node, links=False)
        url = _unseen(node)
        return link(label, url) if links else label + text(f" ({url})")
    inner = _children(node, links)
    if node.type not in _EMPHASIS:
        return inner
    if _is_literal(node, before):
        return text(node.markup) + inner + text(node.markup)
    return inner.styled(_EMPHASIS[node.type])


def _children(node: Node, links: bool) -> Text:
    # The library finds a node's neighbour by searching all of them.
    pairs = pairwise([None, *node.children])
    return join("", (_inline(child, links, before) for before, child in pairs if child))


def _is_literal(emphasis: Node, before: Node | None) -> bool:
    """As in 2*3*4, src/*/a* and __init__.py, where the marks are part of what is said."""
    last = before.content[-1:] if before and before.type == "text" else ""
    return emphasis.markup == "__" or bool(_OPERAND.match(last))
