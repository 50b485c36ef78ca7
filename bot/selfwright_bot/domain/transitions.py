"""A change's life: what can happen to it, and what each of those does.

on trial ──> awaiting approval ──> applying ──> live ──> undone, or rolled back
   │                 │                 └──> failed
   │                 └──> rejected, expired or withdrawn
   └──> refused or withdrawn
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

from selfwright_bot.domain.change import Asker, Change, Findings, State
from selfwright_bot.domain.chat import Person
from selfwright_bot.domain.checks import CheckResult
from selfwright_bot.domain.edits import Diffs, Edit
from selfwright_bot.domain.rules import ListedTool

_LONGEST_REASON = 2000


@dataclass(frozen=True)
class TrialPassed:
    edits: list[Edit]
    findings: Findings
    base: int
    candidate: int
    card_seconds: float


@dataclass(frozen=True)
class Preapproved:
    """It needs no card: it is an undo, an upgrade, or (by nobody) a rollback."""

    by: Person | None


@dataclass(frozen=True)
class Approved:
    by: Person
    admins: Collection[str]  # An approval counts only while the person who gave it is one.
    needed: int


@dataclass(frozen=True)
class Rejected:
    by: Person
    reason: str


@dataclass(frozen=True)
class ReasonAdded:
    by: Person
    reason: str


@dataclass(frozen=True)
class WordsAwaited:
    """An admin has tapped Request changes where that opens no form."""

    by: Person


@dataclass(frozen=True)
class TimePassed:
    pass


@dataclass(frozen=True)
class ClockWentBack:
    card_seconds: float


@dataclass(frozen=True)
class Compared:
    diffs: Diffs


@dataclass(frozen=True)
class ToolsListed:
    """Of the servers that could not be started before approval."""

    listed: dict[str, list[ListedTool]]


@dataclass(frozen=True)
class ChecksRan:
    """After approval."""

    results: tuple[CheckResult, ...]


@dataclass(frozen=True)
class Withdrawn:
    outcome: str
    comes_back: bool = False  # On a new card, without anyone asking again.


@dataclass(frozen=True)
class Failed:
    cause: str


@dataclass(frozen=True)
class WentLive:
    applied: list[Edit]
    replaced: int
    revision: int


@dataclass(frozen=True)
class TakenBack:
    automatic: bool
    outcome: str


@dataclass(frozen=True)
class AskersChanged:
    askers: list[Asker]


ChangeEvent = (
    TrialPassed
    | Preapproved
    | Approved
    | Rejected
    | ReasonAdded
    | WordsAwaited
    | TimePassed
    | ClockWentBack
    | Compared
    | ToolsListed
    | ChecksRan
    | Withdrawn
    | Failed
    | WentLive
    | TakenBack
    | AskersChanged
)


def transition(change: Change, event: ChangeEvent, now: float) -> Change:
    """An event that is not listed for the change's state comes too late, and does nothing."""

    def to(state: State, **fields: object) -> Change:
        return change.model_copy(update={"state": state, **fields})

    def found_later(**found: object) -> Change:
        return to(change.state, found_later=change.found_later.model_copy(update=found))

    match change.state, event:
        case State.ON_TRIAL, TrialPassed() as trial:
            return to(State.AWAITING, **_card_fields(change, trial, now))
        case State.ON_TRIAL, Preapproved(by):
            return to(State.APPLYING, approvers=[by] if by else [])
        case State.ON_TRIAL, Failed(cause):
            return to(State.REFUSED, outcome=cause)
        case State.ON_TRIAL | State.AWAITING, Withdrawn(outcome):
            return to(State.WITHDRAWN, outcome=outcome)

        case State.AWAITING, Approved() | Rejected() | TimePassed() if now >= change.expires_at:
            return to(State.EXPIRED)
        case State.AWAITING, TimePassed() if change.remind_at and now >= change.remind_at:
            return to(State.AWAITING, remind_at=None)
        case State.AWAITING, ClockWentBack(seconds) if change.expires_at > now + seconds:
            remind_at = change.remind_at and now + seconds / 2
            return to(State.AWAITING, remind_at=remind_at, expires_at=now + seconds)
        case State.AWAITING, Approved(by, admins, needed):
            others = [each for each in change.approvers if each.id in admins and each.id != by.id]
            enough = len(others) + 1 >= needed
            return to(State.APPLYING if enough else State.AWAITING, approvers=[*others, by])
        case State.AWAITING, Rejected(by, reason):
            why = f": {_trimmed(reason)}" if reason.strip() else "."
            return to(State.REJECTED, outcome=f"Rejected by {by.name}{why}")
        case State.AWAITING, WordsAwaited(by) if by.id not in change.revisers:
            return to(State.AWAITING, revisers=[*change.revisers, by.id])
        case State.REJECTED, ReasonAdded(by, reason):
            outcome = f"{change.outcome} {by.name} adds: {_trimmed(reason)}"
            return to(State.REJECTED, outcome=outcome)

        case State.APPLYING, ToolsListed(listed):
            return found_later(listed=listed)
        case State.APPLYING, ChecksRan(results):
            return found_later(checks=results)
        case State.APPLYING, WentLive(applied, old, new):
            return to(State.LIVE, applied=applied, replaced=old, revision=new, live_at=now)
        case State.APPLYING, Failed(cause):
            return to(State.FAILED, outcome=cause)
        case State.LIVE, TakenBack(automatic, outcome):
            return to(State.ROLLED_BACK if automatic else State.UNDONE, outcome=outcome)

        case State.ON_TRIAL | State.AWAITING | State.APPLYING, AskersChanged(askers):
            return to(change.state, askers=askers)
        case _, Compared(diffs):
            return to(change.state, diffs={**change.diffs, **diffs})
    return change


def _card_fields(change: Change, trial: TrialPassed, now: float) -> dict[str, object]:
    """The card's id holds a hash of what was tried, so that it can approve nothing else."""
    tried: dict[str, object] = {
        "edits": trial.edits,
        "findings": trial.findings,
        "base": trial.base,
        "candidate": trial.candidate,
    }
    content = hashlib.sha256(change.model_copy(update=tried).model_dump_json().encode())
    return tried | {
        "card": f"change:{change.id}:{content.hexdigest()[:16]}",
        "remind_at": now + trial.card_seconds / 2,
        "expires_at": now + trial.card_seconds,
    }


def _trimmed(reason: str) -> str:
    return reason.strip()[:_LONGEST_REASON]
