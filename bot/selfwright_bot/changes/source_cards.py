"""What a card has more when a builder wrote its source: its part, its history and its diff."""

import re
from dataclasses import replace

from selfwright_bot.domain.change import Change
from selfwright_bot.domain.chat import Card, Choice
from selfwright_bot.domain.descriptions import describe
from selfwright_bot.domain.diffs import lines_of
from selfwright_bot.domain.edits import Diffs, Edit, diff_of, is_source, texts
from selfwright_bot.domain.text import clip

REVISE = Choice("revise", "Request changes", asks="What should the builder change?")
_NO_NEWLINE = "\\ No newline at end of file"


def with_source(card: Card, change: Change) -> Card:
    if not (task := change.authorship):
        return card
    facts, since = [], []
    if task.follows:
        facts.append(("Builds on", f"change {task.follows}, which has to be live first"))
    if again := task.reworked:
        facts.append(("Reworked", f"{again.by} asked: {clip(' '.join(again.words.split()), 400)}"))
        lines = [line for edit in again.since for line in describe(edit, change.diffs)]
        since = ["Changed since the last card:", *(lines or ["nothing"]), "", "The whole change:"]
    files = [edit for edit in change.edits if is_source(edit)]
    rest = card.details
    for edit in files:
        headline, *lines = describe(edit, change.diffs)
        rest = rest.replace("\n".join([headline, *lines]), headline, 1)
    # As comments, so that the file stays a patch that applies.
    patch = [f"# {line}".rstrip() for line in [*since, *rest.split("\n")]]
    patch += [line for edit in files for line in _patch(edit, change.diffs)]
    return replace(
        card,
        title=f"Part {task.part}: {card.title}" if task.part else card.title,
        facts=(*card.facts, *facts),
        details="\n".join([*since, card.details]),
        diff="\n".join([*patch, ""]),
        choices=(*card.choices, REVISE),
    )


def _patch(edit: Edit, known: Diffs) -> list[str]:
    """As `git diff` writes it."""
    old, new = f"a/{edit.key}", f"b/{edit.key}"
    head = [f"diff --git {old} {new}"]
    if not (edit.before and edit.after):
        head.append(f"{'new' if edit.after else 'deleted'} file mode 100644")
    if not (lines := list(diff_of(edit, known).lines)):
        return head
    head += [f"--- {old if edit.before else '/dev/null'}"]
    head += [f"+++ {new if edit.after else '/dev/null'}"]
    last_hunk = next(line for line in reversed(lines) if line.startswith("@@"))
    spans = re.findall(r"(\d+)(?:,(\d+))?", last_hunk)
    unended = set()
    for sign, text, (start, length) in zip("-+", texts(edit), spans, strict=True):
        if text[-1:] not in ("", "\n") and int(start) + int(length or 1) > len(lines_of(text)):
            unended.add(max(at for at, line in enumerate(lines) if line[0] in (sign, " ")))
    for at in sorted(unended, reverse=True):
        lines.insert(at + 1, _NO_NEWLINE)
    return [*head, *lines]
