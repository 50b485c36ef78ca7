"""`make picture`: the README's picture. The model's lines are scripted, and all else is real."""

import itertools
import sys
import tempfile
import wave
from contextlib import closing
from pathlib import Path
from xml.sax.saxutils import escape

from tests.installation import Installation
from tests.standins.model import ModelStandIn, call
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


def run(folder, model):
    asking = call("install_packages", apt=["ffmpeg"], reason="to convert audio")
    model.on("convert clip.wav", asking, "I need ffmpeg, and have asked an admin.")
    converting = call("bash", command="ffmpeg -v error -i clip.wav clip.mp3")
    model.on("Live.", converting, "Done: clip.mp3 is in my workspace.")
    with Installation(folder, "docker", **model.settings, LOGNAME="you") as selfwright:
        selfwright.run("chat", input="hello\n/new\n")  # So that the first image is there.
        with wave.open(str(selfwright.workspace / "clip.wav"), "wb") as clip:
            clip.setparams((1, 2, 8000, 0, "NONE", ""))
            clip.writeframes(bytes(16000))
        command = [sys.executable, "-m", "selfwright_bot", "chat"]
        with closing(Window(command, selfwright.environment, 60, COLUMNS, folder=folder)) as chat:
            chat.sees("Selfwright")
            chat.type("convert clip.wav to mp3\r")
            chat.sees("Waiting for an admin")
            chat.type("/approve\r")
            lines = chat.sees("Done: clip.mp3").count("\n")
            assert not model.requests[-1].errors, model.requests[-1].errors
            return [[chat.screen.buffer[y][x] for x in range(COLUMNS)] for y in range(lines)]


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
    with tempfile.TemporaryDirectory() as scratch, ModelStandIn() as stand_in:
        Path(sys.argv[1]).write_text(svg(run(Path(scratch), stand_in)), encoding="utf-8")
