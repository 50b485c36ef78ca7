"""Line diffs of source files: to show, to count and to merge."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff


@dataclass(frozen=True)
class Hunk:
    """Lines `start` to `end` of the old text become `lines`."""

    start: int
    end: int
    lines: tuple[str, ...]


def lines_of(text: str) -> list[str]:
    """Only a newline ends a line, as for Python itself. `splitlines` knows eight more."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def hunks(old: str, new: str) -> list[Hunk]:
    after = lines_of(new)
    opcodes = SequenceMatcher(None, lines_of(old), after, autojunk=False).get_opcodes()
    return [
        Hunk(start, end, tuple(after[first:last]))
        for kind, start, end, first, last in opcodes
        if kind != "equal"
    ]


def count(old: str, new: str) -> tuple[int, int]:
    """New and modified lines. In a hunk, lines removed are modified, and those beyond are new."""
    found = hunks(old, new)
    added = sum(max(0, len(hunk.lines) - (hunk.end - hunk.start)) for hunk in found)
    return added, sum(hunk.end - hunk.start for hunk in found)


def unified(old: str, new: str) -> list[str]:
    return [line.removesuffix("\n") for line in unified_diff(lines_of(old), lines_of(new))][2:]


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Both sides' edits, or None if they touch the same or neighbouring lines in different ways."""
    both = sorted({*hunks(base, ours), *hunks(base, theirs)}, key=lambda hunk: hunk.start)
    old = lines_of(base)
    merged: list[str] = []
    reached = 0
    for index, hunk in enumerate(both):
        if index and hunk.start <= reached:
            return None
        merged += [*old[reached : hunk.start], *hunk.lines]
        reached = hunk.end
    return "".join([*merged, *old[reached:]])
