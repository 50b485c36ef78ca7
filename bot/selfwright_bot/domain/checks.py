"""Which checks a change has to pass, how each went, and that in words."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from selfwright_bot.domain.edits import Edit, changes_only_rules
from selfwright_bot.domain.text import clip, mended, visible
from selfwright_workers.revision import Check, Frozen, Revision, Server

_KEPT_LINES, _ON_A_CARD = 30, 8
_LONGEST_LINE = 200
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")

# "waits" is for approval. "failed before" is one that fails without the change too.
CheckOutcome = Literal["passed", "failed", "waits", "failed before"]


class CheckResult(Frozen):
    check: Check
    outcome: CheckOutcome
    output: tuple[str, ...] = ()  # Its last lines.
    needs: str = ""  # What it waits for.


def is_check(edit: Edit) -> bool:
    return isinstance(edit.after or edit.before, Check)


def due(edits: Sequence[Edit], candidate: Revision) -> list[Check]:
    """The earlier ones first, so that no new one has a say in how they go."""
    new = [edit.after for edit in edits if isinstance(edit.after, Check)]
    if all(is_check(edit) or _only_allows(edit) for edit in edits):
        return new  # Nothing that ran before can have been broken.
    return [*(each for each in candidate.checks if each not in new), *new]


def _only_allows(edit: Edit) -> bool:
    old, new = edit.before, edit.after
    if not (isinstance(old, Server) and isinstance(new, Server) and changes_only_rules(edit)):
        return False
    changed = {rule for name, rule in new.tools.items() if old.tools.get(name) != rule}
    return changed == {"allow"}


def end_of(output: str) -> tuple[str, ...]:
    lines = _COLOURS.sub("", mended(output)).strip("\n").splitlines()[-_KEPT_LINES:]
    return tuple(_end_of_line(visible(line[-_LONGEST_LINE - 1 :])) for line in lines)


def _end_of_line(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"…{line[-_LONGEST_LINE:]}"


def command_lines(check: Check) -> list[str]:
    return [f"  $ {line}" for line in check.command.splitlines()]


def output_lines(result: CheckResult, most: int = _KEPT_LINES) -> list[str]:
    """Each is marked, so that none can pass for a line of ours."""
    return [f"  > {line}" for line in result.output[-most:]]


def in_short(check: Check) -> str:
    return f"{check.key} ({clip(' '.join(check.command.split()), 150)})"


def card_lines(results: Iterable[CheckResult], edits: Iterable[Edit]) -> list[str]:
    new, lines, earlier = [edit.after for edit in edits], [], 0
    for result in results:
        name = f"The {'new' if result.check in new else 'earlier'} {result.check.key}"
        if result.outcome == "waits":
            lines.append(
                f"{name} has not run yet, since it needs {result.needs}. It runs after approval, "
                "before the switch. If it fails then, nothing changes."
            )
        elif result.outcome == "failed before":
            lines.append(f"{name} fails, with this change and without it:")
            lines += [*command_lines(result.check), *output_lines(result, 3)]
        elif result.check in new:
            printed = "The end of its output:" if result.output else "It printed nothing."
            lines += [f"{name} passed. {printed}", *output_lines(result, _ON_A_CARD)]
        else:
            earlier += 1
    if earlier:
        lines.append(f"{earlier} earlier {'checks pass' if earlier > 1 else 'check passes'} too.")
    return lines


def failing_anyway(results: Iterable[CheckResult]) -> str:
    """A sentence for whoever hears the outcome, or ""."""
    keys = [each.check.key for each in results if each.outcome == "failed before"]
    if not keys:
        return ""
    return (
        f" Failing with this change and without it, and so proving nothing: {', '.join(keys)}. "
        "A service may be down. If it lasts, ask the agent to mend or drop that check."
    )
