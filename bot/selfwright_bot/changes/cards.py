"""A change in words: for the admins' card, the thread that asked, the agent, and /changes."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import assert_never

from selfwright_bot.changes.findings import rebuilds, tried, what_comes_along
from selfwright_bot.changes.rules import tool_lines
from selfwright_bot.changes.skill_reviews import review_lines
from selfwright_bot.changes.source_cards import with_source
from selfwright_bot.changes.trials.suite import is_test
from selfwright_bot.domain import checks
from selfwright_bot.domain.agents import title
from selfwright_bot.domain.change import Change, State
from selfwright_bot.domain.chat import Card, Message
from selfwright_bot.domain.descriptions import describe, summarize
from selfwright_bot.domain.edits import Edit, SourceFile, changes_only_rules, count_lines
from selfwright_bot.domain.text import few, utc_time
from selfwright_bot.store.skills import Skills
from selfwright_workers.revision import Check, Host, Instructions

LISTED = 15
_LONGEST_STATUS = 500


def asked_by(cause: Message) -> str:
    if cause.place.platform == "terminal":
        return f"{cause.sender}, in the terminal"
    return f"{cause.sender}, in {_where(cause)} on {cause.place.platform.title()}"


def _where(cause: Message) -> str:
    if cause.private:
        return "a direct message"
    kind = "channel" if cause.place.platform == "slack" else "group"
    if cause.private_channel:
        return f"a private {kind}"
    named = cause.chat_name and cause.private_to == ""
    return f'the {kind} "{cause.chat_name}"' if named else f"a {kind}"


def _who(change: Change) -> str:
    return "A private agent" if change.audience else title(change.agent)


def card(change: Change, skills: Skills) -> Card:
    return with_source(_card(change, skills), change)


def _card(change: Change, skills: Skills) -> Card:
    cause = None if change.imported else change.askers[0].cause
    is_source = all(isinstance(e.after or e.before, SourceFile | Check) for e in change.edits)
    kind = "a change of source: " if change.authorship and is_source else ""
    return Card(
        id=change.card,
        title=f"{_who(change)} wants {kind}{summarize(change.edits)}",
        facts=(
            ("Why", change.reason or "No reason was given."),
            ("Asked by", asked_by(cause) if cause else "the operator, with selfwright import"),
            *_dropped_checks(change),
            *_authorship(change),
            *_source(change),
            *_left_out(change),
            *(("Warning", each) for each in change.findings.warnings),
            ("Change", str(change.id)),
        ),
        details="\n".join([*_details(change), *review_lines(skills, change.edits)]),
        afterwards="\n".join(_afterwards(change)),
        status=_shorten(status(change), _LONGEST_STATUS),
        open=change.state is State.AWAITING,
        link=cause.public_link if cause else "",
        asked_by=tuple(each.cause.sender.id for each in change.askers if not each.withdrew),
    )


def _dropped_checks(change: Change) -> list[tuple[str, str]]:
    dropped = [edit.before for edit in change.edits if isinstance(edit.before, Check)]
    if not dropped:
        return []
    names = few([checks.in_short(each) for each in dropped])
    return [("Attention", f"It drops {names}. What that proved may stop working.")]


def _authorship(change: Change) -> list[tuple[str, str]]:
    if not (task := change.authorship):
        return []
    scope = _shorten(", ".join(task.scope), 300)
    allowed = f"only {scope}" if scope else "any file, since its task named none"
    return [("Written by", f"{task.name}, an AI agent. It was allowed to edit {allowed}.")]


def _left_out(change: Change) -> list[tuple[str, str]]:
    parts = (
        [each.partition(": ")[0] for each in change.imported.left_out] if change.imported else []
    )
    return [("Left out", _shorten("; ".join(parts), 400))] if parts else []


def _source(change: Change) -> list[tuple[str, str]]:
    if change.named_tests is None:
        return []
    rebuilt = rebuilds(change)
    size = "{} new and {} modified lines".format(*count_lines(change.edits, change.diffs))
    return [
        ("Size", f"{size}, and {'a' if rebuilt else 'no'} rebuild"),
        ("Tests", change.findings.tests + (" They ran on the old image." if rebuilt else "")),
        *(
            ("Attention", _test_warning(edit, edit.key in change.findings.rewritten_tests))
            for edit in change.edits
            if edit.before and is_test(edit.key)
        ),
    ]


def _test_warning(edit: Edit, named: bool) -> str:
    """Also where the old form passed, since later changes will be held to the new one."""
    if not edit.after:
        ran = "did not run" if named else "still passed"
        return f"It deletes the existing test {edit.key}, which {ran}."
    ran = "ran in its new form only" if named else "passed in its old form too"
    return f"It changes the existing test {edit.key}, which {ran}."


def _details(change: Change) -> list[str]:
    found = change.findings
    described = (describe(each, change.diffs, team_mode=found.team_mode) for each in change.edits)
    lines = [line for each in described for line in each]
    lines += ["", *tried(change)]
    if found.added_bytes:
        lines.append(f"Adds {_size(found.added_bytes)}.")
    if found.commands:
        lines.append(f"New commands: {_one_line(', '.join(found.commands))}")
    for server, tools in found.tools.items():
        names = ", ".join(tool.removeprefix(f"mcp__{server}__") for tool in tools)
        lines.append(f"Tools of {server}: {_one_line(names) or 'none'}")
    lines += map(_one_line, [*tool_lines(change, found.listed), *found.notes])
    lines += checks.card_lines(found.checks, change.edits)
    if found.skipped:
        lines += ["", "Not tried yet. After approval this runs, and is tried:"]
        lines += [f"  {_one_line(each)}" for each in found.skipped]
    if found.looked_up:
        lines += ["", *found.looked_up]
    if change.imported and change.imported.left_out:
        lines += ["", "Left out:", *(f"  {each}" for each in change.imported.left_out)]
    if along := what_comes_along(change):
        lines += ["", *along]
    return lines


def _afterwards(change: Change) -> list[str]:
    before, later = change.findings, change.found_later
    listed = {name: tools for name, tools in later.listed.items() if name not in before.listed}
    ran = [each for each in later.checks if each not in before.checks]
    lines = [*map(_one_line, tool_lines(change, listed)), *checks.card_lines(ran, change.edits)]
    return ["After approval:", *lines] if lines else []


def awaiting(change: Change) -> str:
    """For those who asked, once its card is up."""
    later = " Part of it can be tried only after that, so it may still fail."
    return "The admins have been asked to approve it." + later * bool(change.findings.skipped)


def status(change: Change) -> str:
    approved = f"Approved by {_names(change)}. " if change.approvers and not change.reverses else ""
    match change.state:
        case State.ON_TRIAL:
            return "On trial."
        case State.AWAITING:
            second = "Waiting for a second admin" if approved else "Waiting for an admin"
            return f"{approved}{second} until {utc_time(change.expires_at)}."
        case State.APPLYING:
            return f"{approved}Applying…"
        case State.LIVE:
            return f"{approved}Live.{checks.failing_anyway(change.checks)}"
        case State.REFUSED:
            return f"It failed its trial, so no admin was asked. {change.outcome}"
        case State.FAILED:
            return f"{approved}It failed, and everything is as it was. {change.outcome}"
        case State.EXPIRED:
            return "Expired: no admin answered in time."
        case State.REJECTED | State.WITHDRAWN | State.UNDONE | State.ROLLED_BACK:
            return approved + change.outcome
        case _:
            assert_never(change.state)


def name(change: Change) -> str:
    undoing = f", taking back change {change.reverses.of}" if change.reverses else ""
    return f"Change {change.id} ({summarize(change.edits)}{undoing})"


def for_agent(change: Change) -> str:
    """The outcome, and what to do about it."""
    lines = [f"{name(change)}: {status(change)}"]
    if change.state is State.LIVE:
        lines += [describe(edit, change.diffs)[0] for edit in change.applied]
        lines += checks.card_lines(change.checks, change.edits)
        if change.reverses:
            lines.append(f"{change.reason} Don't ask for it again unless someone wants you to.")
        elif all(
            isinstance(edit.after or edit.before, Host | Check | Instructions)
            for edit in change.edits
        ):
            lines.append("Nothing was restarted. Check that it works, and carry on.")
        elif all(map(changes_only_rules, change.edits)):
            lines += map(_one_line, tool_lines(change, change.listed))
        else:
            lines += map(_one_line, tool_lines(change, change.listed))
            lines.append("You were restarted with it. Check that it works, and carry on.")
    elif change.state in (State.REFUSED, State.FAILED):
        lines.append("Mend the request and ask again, or tell the user what stands in the way.")
        if (task := change.authorship) and task.reworked:
            lines.append(
                "Its draft was reworked for an admin, so the old check may no longer fit. To keep "
                f"that draft, call request_change with agentGroupId {task.builder}, task "
                f"{task.task}, the request's other parts, and a check that fits."
            )
    else:
        lines.append("Tell the user, and don't ask for it again unless they want you to.")
    return "\n".join(lines)


def history(changes: list[Change], discreet: Callable[[Change], bool] = lambda _: False) -> str:
    """Of a `discreet` one, it tells what was asked for and how that ended, but not who or why."""

    def entry(change: Change) -> str:
        if change.reverses:
            by = f"asked by {_names(change)}" if change.approvers else "after repeated crashes"
            who = f"takes back change {change.reverses.of}, {by}"
        elif change.is_upgrade:
            who = "came with a new version"
        elif discreet(change):
            who = "asked for in private"
        else:
            who = f"asked by {change.people[0]}"
        head = f"{change.id}. {title(change.agent)}, {utc_time(change.at)}, {who}"
        lines = [describe(edit, change.diffs)[0] for edit in change.edits]
        outcome = f"{change.state.value.capitalize()}." if discreet(change) else status(change)
        lines.append(_shorten(outcome, 200))
        return "\n".join([_shorten(head, 200), *(f"   {line}" for line in lines)])

    return "\n".join(map(entry, changes)) or "No changes yet."


def record(change: Change) -> dict[str, object]:
    """For programs, and so a public form, which the stored one is not."""
    return {
        "id": change.id,
        "agent": change.agent,
        "state": change.state.value,
        "time": datetime.fromtimestamp(change.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "summary": summarize(change.edits),
        "reason": change.reason,
        "asked_by": [person.id for person in change.people],
        "approved_by": [person.id for person in change.approvers],
        "takes_back": change.reverses.of if change.reverses else None,
        "revision": change.revision,
        "status": status(change),
    }


def _names(change: Change) -> str:
    return " and ".join(person.name for person in change.approvers)


def _size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e5 else f"{max(1, size // 1000)} kB"


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n").replace("\r", "\\r")


def _shorten(text: str, length: int) -> str:
    """The middle goes, since an error's cause is in its last line."""
    text, half = " ".join(text.split()), length // 2 - 2
    return text if len(text) <= length else f"{text[:half]} … {text[-half:]}"
