"""Makes anyone's text safe to put on a terminal."""

import re
import unicodedata

_COLOURS_AND_MOVES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LINE_BREAKS = re.compile(r"\r\n|[\r\v\f\x85\u2028\u2029]")
_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_UNSEEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def clean(text: str) -> str:
    """For prose: drops all that could steer the terminal or reorder what is read."""
    return _CONTROLS.sub("", _LINE_BREAKS.sub("\n", _COLOURS_AND_MOVES.sub("", text)))


def exact(text: str) -> str:
    """For cards, where nothing may be hidden: spells out each character that can't be seen."""
    return "".join(
        ascii(char)[1:-1] if char not in "\n\t" and unicodedata.category(char) in _UNSEEN else char
        for char in text
    )
