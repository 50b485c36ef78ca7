"""`make picture`: the README's picture. The model's lines are scripted, and all else is real."""

import itertools
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from xml.sax.saxutils import escape

from pyte.screens import Char

from selfwright_bot.demo.digest import HEADLINES
from tests.installation import Installation
from tests.support.terminal_window import Window

COLUMNS, CELL, LINE, MARGIN = 88, 8.4, 17, 16
COLOURS = {
    "default": "#d8dee9",
    "red": "#f07178",
    "green": "#8fd19e",
    "brown": "#ebcb8b",
    "blue": "#81a1f1",
    "magenta": "#c792ea",
    "cyan": "#88d0e0",
}
SHOWN = (
    ("Give me a morning digest", "a builder is on it"),
    ("╭", "+ src/tools/read_feed.py"),
    ("The new check", "nothing changes"),
    ("Waiting for an admin", "you> /approve"),
    ("⚙ read_feed", HEADLINES[-1]),
)
CUT = [Char(" "), Char(" "), Char("⋮")]


def run(folder):
    """The tour, from the wish to the digest, without its longest parts."""
    with Installation(folder, "local", LOGNAME="you") as selfwright:
        command = [sys.executable, "-m", "selfwright_bot", "demo"]
        with closing(Window(command, selfwright.environment, 300, COLUMNS, folder=folder)) as chat:
            lines = chat.until(lambda text: "That was the tour" in text).split("\n")
            rows, y = [], 0
            for first, last in SHOWN:
                y = next(at for at in range(y, len(lines)) if first in lines[at])
                end = next(at for at in range(y, len(lines)) if last in lines[at])
                rows += [CUT] if rows else []
                rows += [
                    [chat.screen.buffer[at][x] for x in range(COLUMNS)] for at in range(y, end + 1)
                ]
                y = end + 1
            return rows


def svg(rows):
    """Each word is placed by its column, so that any fixed-width font lines up."""
    texts = []
    for y, row in enumerate(rows, start=1):
        x = 0
        for (colour, bold, blank), cells in itertools.groupby(
            row, lambda cell: (cell.fg, cell.bold, cell.data == " ")
        ):
            word = "".join(cell.data for cell in cells)
            if not blank:
                texts.append(
                    f'<text x="{MARGIN + x * CELL:.1f}" y="{MARGIN / 2 + y * LINE:g}" '
                    f'textLength="{len(word) * CELL:.1f}" font-weight="{700 if bold else 400}" '
                    f'fill="{COLOURS.get(colour, COLOURS["default"])}">{escape(word)}</text>'
                )
            x += len(word)
    size = f'width="{COLUMNS * CELL + 2 * MARGIN:g}" height="{len(rows) * LINE + 2 * MARGIN}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-size="14" '
        'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace">\n'
        f'<rect {size} rx="8" fill="#1d2129"/>\n' + "\n".join(texts) + "\n</svg>\n"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(sys.argv[1]).write_text(svg(run(Path(scratch))), encoding="utf-8")
