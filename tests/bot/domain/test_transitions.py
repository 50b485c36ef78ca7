"""In any order of events, only what was approved goes live, and at most once."""

import random
import re
from collections import Counter
from pathlib import Path

import pytest

import selfwright_bot
from selfwright_bot.domain.change import Asker, Change, Findings, State
from selfwright_bot.domain.chat import Message, Person, Place
from selfwright_bot.domain.edits import Edit
from selfwright_bot.domain.transitions import (
    Approved,
    AskersChanged,
    Failed,
    Preapproved,
    ReasonAdded,
    Rejected,
    TakenBack,
    TimePassed,
    TrialPassed,
    WentLive,
    Withdrawn,
    transition,
)
from selfwright_workers.revision import Package

SEQUENCES = 5000
CARD_SECONDS = 100
PEOPLE = [Person(f"telegram:{number}", f"admin {number}") for number in (1, 2, 3)]
EVERYONE = [person.id for person in PEOPLE]
ASKER = Asker(
    conversation=1, cause=Message(Place("telegram", "1"), "1", PEOPLE[0], "", True), resumes=True
)
# As docs/changes.md draws them.
MOVES = {
    ("on trial", "awaiting approval"),
    ("on trial", "applying"),
    ("on trial", "refused"),
    ("on trial", "withdrawn"),
    ("awaiting approval", "applying"),
    ("awaiting approval", "rejected"),
    ("awaiting approval", "expired"),
    ("awaiting approval", "withdrawn"),
    ("applying", "live"),
    ("applying", "failed"),
    ("live", "undone"),
    ("live", "rolled back"),
}


def jq(version=None):
    package = Package(manager="apt", name="jq", version=version)
    return [Edit(key=package.key, before=None, after=package)]


def trial(version="1.6", candidate=2):
    return TrialPassed(jq(version), Findings(), 1, candidate, CARD_SECONDS)


NEW = Change(id=1, agent="main", at=0, askers=[ASKER], reason="", asked=jq(), edits=jq())
AWAITING = transition(NEW, trial(), 0)
TRIALS = [trial(), trial("1.7", 3)]


def any_event(chance, needed):
    by = chance.choice(PEOPLE)
    admins = {by.id, *chance.sample(EVERYONE, chance.choice([1, 3, 3]))}
    weights = [
        (chance.choice(TRIALS), 6),
        (Approved(by, admins, needed), 8),
        (WentLive(TRIALS[0].edits, 1, chance.randint(2, 9)), 4),
        (TimePassed(), 3),
        (Preapproved(chance.choice([by, None])), 1),
        (Rejected(by, chance.choice(["", "no"])), 1),
        (ReasonAdded(by, "since"), 1),
        (Withdrawn("Withdrawn."), 1),
        (Failed("It broke."), 1),
        (TakenBack(chance.random() < 0.5, "Taken back."), 1),
        (AskersChanged([ASKER] * chance.randint(1, 3)), 1),
    ]
    return chance.choices(*zip(*weights, strict=True))[0]


def follow(seed):
    """Keeps its own account of one change's life, and returns the moves that it made."""
    chance = random.Random(seed)
    needed, change, now, moves = chance.choice([1, 2]), NEW, 0, []
    tapped, card, asked_at, reminders = set(), None, None, 0
    for _ in range(20):
        now += chance.choice([0, 1, 1, 10, CARD_SECONDS / 2])
        was, event = change, any_event(chance, needed)
        change = transition(was, event, now)
        move = (was.state.value, change.state.value)
        moves += [move] if change.state is not was.state else []
        reminders += bool(was.remind_at and not change.remind_at)

        if move == ("on trial", "awaiting approval"):
            card, asked_at = (change.card, event.edits, event.candidate), now
        assert not card or (change.card, change.edits, change.candidate) == card
        if was.state is State.AWAITING and isinstance(event, Approved):
            tapped = (tapped & event.admins) | {event.by.id}
            in_time = now < asked_at + CARD_SECONDS
            assert (change.state is State.APPLYING) == (in_time and len(tapped) >= needed)
        elif change.state is State.APPLYING and was.state is not State.APPLYING:
            assert was.state is State.ON_TRIAL and isinstance(event, Preapproved)
        if move == ("awaiting approval", "expired"):
            assert now >= asked_at + CARD_SECONDS
        if was.state not in (State.ON_TRIAL, State.AWAITING):
            assert change.approvers == was.approvers
        if was.revision:
            assert (change.revision, change.live_at) == (was.revision, was.live_at)
        assert change.outcome.startswith(was.outcome)
    assert reminders <= 1
    assert len({end for _, end in moves}) == len(moves)
    return moves


def test_every_order_of_events_keeps_to_the_legal_moves_and_to_what_was_approved():
    met = Counter()
    for seed in range(SEQUENCES):
        try:
            met.update(follow(seed))
        except AssertionError as failure:
            raise AssertionError(f"With seed {seed}: {failure}") from failure
    assert set(met) == MOVES


@pytest.mark.parametrize("event", [Approved(PEOPLE[0], EVERYONE, 1), Rejected(PEOPLE[0], "no")])
def test_a_late_tap_cannot_revive_an_expired_card(event):
    assert transition(AWAITING, event, CARD_SECONDS - 1).state is not State.EXPIRED
    assert transition(AWAITING, event, CARD_SECONDS).state is State.EXPIRED


def test_a_card_for_another_version_has_another_id():
    assert len({transition(NEW, each, 0).card for each in TRIALS}) == 2


def test_the_reminder_is_due_half_way():
    assert transition(AWAITING, TimePassed(), CARD_SECONDS / 2 - 1) == AWAITING
    assert transition(AWAITING, TimePassed(), CARD_SECONDS / 2).remind_at is None


def test_a_reason_is_added_to_the_rejection_and_does_not_replace_it():
    rejected = transition(AWAITING, Rejected(PEOPLE[0], " "), 1)
    explained = transition(rejected, ReasonAdded(PEOPLE[1], " too big "), 2)
    assert explained.outcome == "Rejected by admin 1. admin 2 adds: too big"


def test_no_other_code_sets_a_changes_state():
    setting = re.compile(r"""\bstate=State\.|["']state["']: *(State\.|state\b)""")
    sources = Path(selfwright_bot.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if setting.search(path.read_text())] == ["transitions.py"]
