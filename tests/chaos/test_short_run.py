"""Each kind of fault once, on the local sandbox. `make chaos` adds Docker, and judges the time."""

from dataclasses import replace

import pytest

from chaos import checks
from chaos.run import WEIGHTS, plan, running


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    with running(tmp_path_factory.mktemp("chaos"), "team") as run:
        facts = run.go(1, len(run.kinds), timed=False)
    assert set(run.struck) == set(WEIGHTS) - {"restart engine"}
    assert facts.approved and facts.undone and facts.ran
    return facts


@pytest.mark.parametrize("check", checks.UNTIMED)
def test_it_holds_through_every_kind_of_fault(facts, check):
    assert check(facts) == []


def without_results(messages):
    return [each for each in messages if each["content"][0]["type"] != "tool_result"]


SPOILED = [
    (checks.messages_are_answered, lambda f: {"answers": f.answers | {"t0": 0}}),
    (checks.replies_repeat_only_in_the_window, lambda f: {"answers": f.answers | {"t0": 9}}),
    (checks.approvals_apply_once, lambda f: {"states": f.states | {min(f.approved): "failed"}}),
    (checks.approvals_apply_once, lambda f: {"audit": f.audit * 2}),
    (checks.approvals_apply_once, lambda f: {"undos": {}}),
    (checks.approvals_apply_once, lambda f: {"installed": (["ms"], [])}),
    (checks.calls_run_once, lambda f: {"ran": [*f.ran, f.ran[0]]}),
    (checks.calls_run_once, lambda f: {"ran": []}),
    (checks.calls_run_in_their_own_space, lambda f: {"misplaced": ["t0"]}),
    (checks.requests_reach_a_card, lambda f: {"states": f.states | {99: "refused"}}),
    (checks.nothing_is_left_over, lambda f: {"left_over": ["container trial.1"]}),
    (checks.conversations_are_accepted, lambda f: {"refusals": ["messages: bad"]}),
    (
        checks.conversations_are_accepted,
        lambda f: {"conversations": {1: without_results(f.conversations[1])}},
    ),
    (checks.the_audit_log_verifies, lambda f: {"broken_entry": 2}),
    (checks.work_resumes_in_time, lambda f: {"resumed": [1, 15.1]}),
]


@pytest.mark.parametrize(("check", "spoil"), SPOILED)
def test_each_check_can_fail(facts, check, spoil):
    assert check(replace(facts, **spoil(facts)))


def test_a_seed_fixes_the_faults():
    kinds = list(WEIGHTS)
    assert plan(1, 200, kinds) == plan(1, 200, kinds) != plan(2, 200, kinds)
    assert sum(map(len, plan(1, 200, kinds))) == 200
