"""How each entry looks on a terminal. Only our own labels and frames start in the first column."""

from dataclasses import dataclass
from typing import assert_never

from rich.cells import chop_cells
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.panel import Panel
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from selfwright_bot.domain.chat import Card, File, Notice, Reply
from selfwright_bot.platforms.terminal.markdown import Markdown
from selfwright_bot.platforms.terminal.screen import Entry, NewStatus, ToolUse, Typed, how_to_answer
from selfwright_bot.platforms.terminal.text import clean, exact


def look(entry: Entry) -> RenderableType:
    match entry:
        case Typed():
            return _Under("you> ", "bold green", Text(clean(entry.text)))
        case Reply():
            return _Under("agent> ", "bold cyan", Markdown(entry.markdown))
        case ToolUse():
            return _Under("⚙ ", "dim", Text(clean(entry.text), "dim"))
        case Notice():
            return _Under("* ", "bold blue", Text(clean(entry.text)))
        case File():
            return _file(entry)
        case NewStatus(card):
            text = Text.assemble((exact(card.title) + ": ", "dim"), exact(card.status))
            return _Under("[status] ", "yellow", text)
        case Card():
            return _card(entry)
        case _:
            assert_never(entry)


def progress(spinner: str, text: str) -> RenderableType:
    stage, _, latest = clean(text).partition("\n")
    output = [Text(latest, "dim", no_wrap=True, overflow="ellipsis")] if latest else []
    return _Under(f"{spinner} ", "cyan", Group(Text(stage), *output))


def _file(file: File) -> RenderableType:
    label, path = "[file] ", clean(file.path)
    head = _Under(label, "bold magenta", Text(clean(f"{file.name}\n{file.caption}").rstrip()))
    if path.split() != [path]:
        return Group(head, _Under(" " * len(label), "none", Text(path)))
    # Left for the terminal to wrap, so that it can be copied. One word can't pass for a prompt.
    return Group(head, Segments([Segment(" " * len(label) + path), Segment.line()]))


def _card(card: Card) -> Panel:
    # A panel's own title is cut to fit, so ours goes inside.
    parts: list[RenderableType] = [Text(exact(card.title), "bold")]
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", overflow="fold")
    facts.add_column(overflow="fold")
    for label, value in card.facts:
        facts.add_row(Text(exact(label)), Text(exact(value)))
    parts.append(facts)
    if card.details:
        parts += [Text(), _Details(exact(card.details))]
    parts.append(Text())
    if card.status:
        parts.append(Text(exact(card.status)))
    if card.open:
        parts.append(Text(how_to_answer(card), "bold yellow"))
    return Panel(Group(*parts), border_style="yellow" if card.open else "dim")


@dataclass(frozen=True)
class _Under:
    """A label, and a body whose later lines are indented to clear it."""

    label: str
    style: str
    body: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        inner = options.update_width(max(options.max_width - len(self.label), 2))
        margin = Segment(self.label, console.get_style(self.style))
        for line in console.render_lines(self.body, inner, pad=False) or [[]]:
            yield from (margin, *line, Segment.line())
            margin = Segment(" " * len(self.label))


@dataclass(frozen=True)
class _Details:
    """Keeps every space, and marks where a line goes on, so that no rest passes for a line."""

    text: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in self.text.expandtabs(4).splitlines():
            style = {"+": "green", "-": "red"}.get(line[:1], "")
            piece, rest = _first_row(line, options.max_width)
            yield Text(piece, style)
            while rest:
                piece, rest = _first_row(rest, options.max_width - 2)
                yield Text.assemble(("↪ ", "dim"), (piece, style))


def _first_row(line: str, width: int) -> tuple[str, str]:
    """It breaks before a space if it can, since one at a row's end can't be seen."""
    row = next(filter(None, chop_cells(line, max(width, 2))), "")
    words = line[: len(row) + 1].rpartition(" ")[0].rstrip(" ")
    if row != line and len(words) > len(row) // 2:
        row = words
    return row, line[len(row) :]
