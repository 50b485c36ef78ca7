"""Line diffs: to show, to count and to merge. Time and memory are near-linear on any input."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter

_CONTEXT = 3
_WINDOW = 4096  # Lines. Comparing two windows takes 2 MB.

_Pair = tuple[int, int]  # Where one line is in the old text and in the new.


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
    return _hunks(lines_of(old), lines_of(new))


def count(old: str, new: str) -> tuple[int, int]:
    """New and modified lines. In a hunk, lines removed are modified, and those beyond are new."""
    found = hunks(old, new)
    added = sum(max(0, len(hunk.lines) - (hunk.end - hunk.start)) for hunk in found)
    return added, sum(hunk.end - hunk.start for hunk in found)


def unified(old: str, new: str) -> list[str]:
    """As `diff -u` writes it, without the names of the files."""
    before = lines_of(old)
    groups: list[list[Hunk]] = []
    for hunk in _hunks(before, lines_of(new)):
        if not groups or hunk.start - groups[-1][-1].end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(hunk)
    shown: list[str] = []
    growth = 0
    for group in groups:
        start, end = max(0, group[0].start - _CONTEXT), min(len(before), group[-1].end + _CONTEXT)
        new_start = start + growth
        growth += sum(len(hunk.lines) - (hunk.end - hunk.start) for hunk in group)
        shown.append(f"@@ -{_span(start, end)} +{_span(new_start, end + growth)} @@")
        for hunk in (*group, Hunk(end, end, ())):
            shown += [f" {line}" for line in before[start : hunk.start]]
            shown += [f"-{line}" for line in before[hunk.start : hunk.end]]
            shown += [f"+{line}" for line in hunk.lines]
            start = hunk.end
    return [line.removesuffix("\n") for line in shown]


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{min(start + 1, end)},{end - start}"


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


def _hunks(before: list[str], after: list[str]) -> list[Hunk]:
    ids: dict[str, int] = {}
    old, new = ([ids.setdefault(line, len(ids)) for line in lines] for lines in (before, after))
    found = []
    start = first = 0
    for end, last in (*_kept(old, new), (len(old), len(new))):
        if (start, first) != (end, last):
            found.append(Hunk(start, end, tuple(after[first:last])))
        start, first = end + 1, last + 1
    return found


def _kept(old: list[int], new: list[int]) -> Iterator[_Pair]:
    """The lines that stay. Landmarks come first, so that blank lines don't decide what is what."""
    start = first = 0
    for end, last in (*_landmarks(old, new), (len(old), len(new))):
        if start < end and first < last:
            yield from ((start + i, first + j) for i, j in _common(old[start:end], new[first:last]))
        if end < len(old):
            yield end, last
        start, first = end + 1, last + 1


def _landmarks(old: list[int], new: list[int]) -> list[_Pair]:
    """The most lines that each text has once, in the same order in both: a patience diff."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    ends: list[_Pair] = []  # For each length of chain, the one that ends earliest in `new`.
    previous: dict[_Pair, _Pair | None] = {}
    for pair in ((i, places[line]) for i, line in enumerate(old) if line in places):
        length = bisect_left(ends, pair[1], key=itemgetter(1))
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain = ends[-1:]
    while chain and (earlier := previous[chain[-1]]):
        chain.append(earlier)
    return chain[::-1]


def _common(old: list[int], new: list[int]) -> Iterator[_Pair]:
    """A longest common subsequence. That costs the square, so long texts go a window at a time."""
    from rapidfuzz.distance import LCSseq, Postfix  # A bot that shows no diff saves its memory.

    tail = Postfix.similarity(old, new) if max(len(old), len(new)) > _WINDOW else 0
    end, last = len(old) - tail, len(new) - tail
    i = j = 0
    while i < end and j < last:
        ours, theirs = old[i : min(i + _WINDOW, end)], new[j : min(j + _WINDOW, last)]
        blocks = LCSseq.editops(ours, theirs).as_matching_blocks()
        pairs = [(i + b.a + k, j + b.b + k) for b in blocks for k in range(b.size)]
        if max(end - i, last - j) <= _WINDOW:
            yield from pairs
            break
        # The far half may pair better with what follows, so the next window takes it up again.
        half = _WINDOW // 2
        near = [(a, b) for a, b in pairs if a < i + half and b < j + half]
        taken = pairs[: len(near) + 1]
        yield from taken
        if taken:
            i, j = taken[-1][0] + 1, taken[-1][1] + 1
        if len(taken) == len(near):  # Nothing pairs further on. The longer side must have more.
            i, j = (i + half, j) if end - i > last - j else (i, j + half)
    yield from ((end + k, last + k) for k in range(tail))
