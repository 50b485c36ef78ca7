"""Merges and diffs of notes. Unlike in source, edits to neighbouring lines don't collide."""

from selfwright_bot.base.compute import compute
from selfwright_bot.domain.diffs import hunks, lines_of

_LONGEST_DIFF = 3000


async def merged(base: str, ours: str, theirs: str) -> str | None:
    return await compute(merge, base, ours, theirs, size=len(base) + len(ours) + len(theirs))


def merge(base: str, ours: str, theirs: str) -> str | None:
    """None if both changed one line. Of lines added in one place, theirs come first."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if base == ours else ours
    if not base.endswith("\n") and ours.startswith(base) and theirs.startswith(base):
        return _ended(theirs) + ours[len(base) :].removeprefix("\n")
    base, ours, theirs = map(_ended, (base, ours, theirs))
    both = dict.fromkeys([*hunks(base, theirs), *hunks(base, ours)])
    old, new, reached = lines_of(base), [], 0
    for hunk in sorted(both, key=lambda hunk: (hunk.start, hunk.end)):
        if hunk.start < reached:
            return None
        new += [*old[reached : hunk.start], *hunk.lines]
        reached = hunk.end
    return "".join([*new, *old[reached:]])


def _ended(text: str) -> str:
    return text if text.endswith("\n") or not text else f"{text}\n"


async def diff(before: str | None, after: str | None, *, whole: bool = False) -> str:
    """The changed lines alone, for a chat."""
    old, new = before or "", after or ""
    text = await compute(_diff, old, new, size=len(old) + len(new))
    rest = 0 if whole else len(text) - _LONGEST_DIFF
    return f"{text[:_LONGEST_DIFF]}\n… and {rest:,} more characters" if rest > 0 else text


def _diff(before: str, after: str) -> str:
    old, new = ("".join(f"{line}\n" for line in text.splitlines()) for text in (before, after))
    old_lines, shown = lines_of(old), []
    for hunk in hunks(old, new):
        shown += [f"- {line}" for line in old_lines[hunk.start : hunk.end]]
        shown += [f"+ {line}" for line in hunk.lines]
    return "".join(shown).removesuffix("\n")
