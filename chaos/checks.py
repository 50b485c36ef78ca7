"""What must hold after a fault run. Each check is of plain facts, and lists what breaks it."""

import json
import re
from collections import Counter
from dataclasses import dataclass

from tests.standins import model_rules

RESUME_SECONDS = 15


@dataclass(frozen=True)
class Facts:
    answers: dict  # By task: how many messages answer it.
    windows: dict  # By task: how many sends of its answer the bot never got to note.
    approved: set  # The changes whose Approve was tapped.
    undone: set  # Those that the admin asked to undo.
    hit: set  # Those whose containers may have been killed, which fails a trial.
    states: dict  # By change.
    undos: dict  # By change that takes another back: which.
    audit: list  # Pairs of action and subject.
    broken_entry: int | None
    installed: tuple  # What the store says, and what the container holds.
    ran: list  # The task of each call that ran, as the call itself wrote it down.
    misplaced: list  # Those whose call ran in another space than their person's.
    conversations: dict  # By id, as stored.
    refusals: list  # By the model's API.
    left_over: list
    resumed: list  # In seconds, for each burst of faults.


def messages_are_answered(facts):
    return [f"{task} got no answer" for task, count in facts.answers.items() if not count]


def replies_repeat_only_in_the_window(facts):
    return [
        f"{task} got {count} answers"
        for task, count in facts.answers.items()
        if count > 1 + facts.windows[task]
    ]


def approvals_apply_once(facts):
    wanted = {id: "undone" if id in facts.undone else "live" for id in facts.approved}
    wanted |= dict.fromkeys(facts.undos, "live")
    faults = [
        f"change {id} is {facts.states[id]}, not {state}"
        for id, state in wanted.items()
        if facts.states[id] != state
    ]
    if sorted(facts.undos.values()) != sorted(facts.undone):
        faults.append(f"{sorted(facts.undos.values())} were taken back, not {sorted(facts.undone)}")
    for action, ids in (("approved", facts.approved), ("live", wanted.keys())):
        subjects = (subject for done, subject in facts.audit if done == action)
        logged = Counter(int(re.match(r"Change (\d+)", subject)[1]) for subject in subjects)
        faults += [
            f"change {id} was {action} {logged[id]} times"
            for id in {*ids, *logged}
            if logged[id] != (id in ids)
        ]
    stored, held = facts.installed
    return faults + ([f"the agent has {held}, not {stored}"] if stored != held else [])


def requests_reach_a_card(facts):
    fine = facts.approved | facts.undos.keys()
    return [
        f"change {id} is {state}"
        for id, state in facts.states.items()
        if id not in fine and not (state == "refused" and id in facts.hit)
    ]


def calls_run_once(facts):
    counts = Counter(facts.ran)
    reported = re.findall(r'"text": "ran (t\d+)', json.dumps(facts.conversations))
    twice = [f"the call of {task} ran {n} times" for task, n in counts.items() if n > 1]
    return twice + [f"the call of {task} left no trace" for task in reported if not counts[task]]


def calls_run_in_their_own_space(facts):
    return [f"the call of {task} ran in another space" for task in facts.misplaced]


def nothing_is_left_over(facts):
    return facts.left_over


def conversations_are_accepted(facts):
    faults = list(facts.refusals)
    for id, messages in facts.conversations.items():
        try:
            model_rules.check(_next_request(messages), float("inf"), set())
        except model_rules.Invalid as invalid:
            faults.append(f"conversation {id}: {invalid}")
    return faults


def the_audit_log_verifies(facts):
    return [f"entry {facts.broken_entry} is broken"] if facts.broken_entry else []


def work_resumes_in_time(facts):
    slow = (seconds for seconds in facts.resumed if seconds > RESUME_SECONDS)
    return [f"work resumed after {seconds:.1f} s" for seconds in slow]


UNTIMED = [
    messages_are_answered,
    replies_repeat_only_in_the_window,
    approvals_apply_once,
    requests_reach_a_card,
    calls_run_once,
    calls_run_in_their_own_space,
    nothing_is_left_over,
    conversations_are_accepted,
    the_audit_log_verifies,
]
ALL = [*UNTIMED, work_resumes_in_time]


def _next_request(messages):
    """Thinking is signed with its prompt, so only the run's own requests can check that."""
    messages = [
        message | {"content": [b for b in message["content"] if b["type"] != "thinking"]}
        for message in messages
    ]
    if not messages or messages[-1]["role"] == "assistant":
        messages.append({"role": "user", "content": "And now?"})
    return {"model": "claude-sonnet-5-5", "max_tokens": 1, "stream": True, "messages": messages}
