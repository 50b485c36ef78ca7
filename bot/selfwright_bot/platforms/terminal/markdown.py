"""Markdown for the terminal. Left to itself, rich drops HTML, link targets and long table cells."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from selfwright_bot.platforms.terminal.text import clean


@dataclass(frozen=True)
class Markdown:
    """Drawn block by block, so that a growing reply costs only its last block."""

    source: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        blocks = _blocks(clean(self.source))
        for number, block in enumerate(blocks, 1):
            if number > 1:
                yield Segment.line()
            draw = _draw if number == len(blocks) else _draw_once  # The last may still grow.
            for line in draw(block, console, options.max_width):
                yield from line
                yield Segment.line()


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return clean(url)  # The parser has just decoded any "&#x202e;" in it.


@cache
def _parser() -> MarkdownIt:
    # What these rules would hide or decode stays as it was written.
    as_written = ["html_block", "html_inline", "entity", "reference", "image", "autolink"]
    return _Parser().enable(["strikethrough", "table"]).disable(as_written)


def _blocks(source: str) -> list[str]:
    tokens: list[Token] = []
    _parser().block.parse(source, _parser(), {}, tokens)
    lines = source.split("\n")
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    return ["\n".join(lines[start:end]).rstrip() for start, end in pairwise([*starts, len(lines)])]


def _draw(block: str, console: Console, width: int) -> list[list[Segment]]:
    options = console.options.update_width(width)
    formatted = _Formatted(block)
    lines = console.render_lines(formatted, options, pad=False)
    drawn = _letters(segment.text for line in lines for segment in line)
    # A token's info is a code block's language or a list item's number, which may differ.
    if _letters([block]) - _letters(token.info for token in formatted.parsed) - drawn:
        # Such as a table with too many columns for the window, or a row with a cell too many.
        return console.render_lines(Text(block), options, pad=False)
    written = [n for n, line in enumerate(lines) if any(part.text.strip() for part in line)]
    return lines[written[0] : written[-1] + 1] if written else [[Segment(block[:width].strip())]]


_draw_once = lru_cache(maxsize=1024)(_draw)


def _letters(texts: Iterable[str]) -> Counter[str]:
    return Counter(filter(str.isalnum, "".join(texts)))


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar = {}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(self.text.plain.rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Formatted(markdown.Markdown):
    elements: ClassVar = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }

    def __init__(self, block: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _parser().parse(block)
        for token in self._flatten_tokens(self.parsed):
            if token.type == "softbreak":  # In a chat, a new line is meant as one.
                token.type = "hardbreak"
            elif token.markup == "__" and token.tag == "strong":  # As in __init__.py.
                token.type, token.content = "text", "__"
