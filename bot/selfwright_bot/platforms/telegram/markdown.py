"""A model's Markdown as styled text. Whatever formatting would drop is shown as it was written."""

import re
from collections import Counter

from markdown_it import MarkdownIt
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


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url


def formatted(markdown: str) -> Text:
    # With these rules off, List<T>, <a@b.org>, &lt; and "[1]: source" stay as they are.
    parser = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.disable(["autolink", "entity", "reference"])
    lines = re.split(r"\r\n?|\n", markdown)
    try:
        nodes = Node(parser.parse(markdown)).children
        return join("\n\n", (_in_full(node, lines) for node in nodes))
    except RecursionError:
        return text(markdown)


def _in_full(node: Node, lines: list[str]) -> Text:
    """The parser leaves out link titles, surplus table cells and very deep nesting."""
    source = "\n".join(lines[slice(*node.map or (0, 0))]).rstrip()
    shown = _block(node)
    lost = Counter(source) - Counter(shown.chars + "".join(map(_unseen, node.walk())))
    if any(char.isalnum() or not (char.isascii() or char.isspace()) for char in lost):
        return text(source)
    return shown if shown.chars.strip() else text(source)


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
    """Telegram has no tables, so the columns are lined up in a fixed-width block."""
    rows = [
        [_inline(cell, links=False).chars for cell in row.children]
        for section in node.children
        for row in section.children
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = (" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return text("\n".join(lines), Style("pre"))


def _inline(node: Node, links: bool = True) -> Text:
    match node.type:
        case "text":
            return text(node.content)
        case "code_inline":
            return text(node.content, CODE)
        case "softbreak" | "hardbreak":
            return text("\n")
    if node.type in ("link", "image"):
        label = join("", (_inline(child, links=False) for child in node.children))
        url = _unseen(node)
        return link(label, url) if links else label + text(f" ({url})")
    inner = join("", (_inline(child, links) for child in node.children))
    if node.type not in _EMPHASIS:
        return inner
    if _is_literal(node):
        return text(node.markup) + inner + text(node.markup)
    return inner.styled(_EMPHASIS[node.type])


def _is_literal(emphasis: Node) -> bool:
    """As in 2*3*4, src/*/a* and __init__.py, where the marks are part of what is said."""
    before = emphasis.previous_sibling
    last = before.content[-1:] if before and before.type == "text" else ""
    return emphasis.markup == "__" or bool(_OPERAND.match(last))
