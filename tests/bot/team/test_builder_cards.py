"""The cards around a draft: its person's confirmation, Request changes, and features in parts."""

import itertools
import json

import pytest

from tests.standins.model import Held, call
from tests.support.builder_scripts import report, write
from tests.support.main_agent import in_draft, is_builders, new_main_agent, ship_small_source
from tests.support.served import PLATFORMS, becomes, card, exchange, new_served_bot, texts

READY = "The draft is ready"
SUBMIT = call("submit_change", agentGroupId="Builder", reason="To count things")
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with new_served_bot(tmp_path_factory.mktemp("c")) as served:
        ship_small_source(served.installation)
        yield served.serve(mode="team")
        served.check()


def draft(served, chat, member, room, *steps, part=""):
    """The builder takes these steps, and reports. Returns the parent's status."""
    wish, task = (f"{word} {next(_numbers)}." for word in ("wish", "Task"))
    send = call("send_to_agent", agentGroupId="Builder", text=task, part=part)
    served.model.on(wish, call("create_agent", name="Builder"), send, "Asked.")
    served.model.on(f"> {task}", *steps, report(f"Did {task}"), "That is all.")
    served.model.on(f"> Did {task}", f"Reviewed {task}")
    exchange(chat, member, room, wish, f"Reviewed {task}")
    return served.asked(f"> Did {task}")[-1].text


def submit(served, chat, member, room, **more):
    submission = call("submit_change", agentGroupId="Builder", reason="To count things", **more)
    return served.calls(chat, member, room, submission)[0]


def source(served, chat, member, room, path):
    return served.shell(chat, member, room, f"cat /app/{path}")


@pytest.mark.parametrize("platform", PLATFORMS)
def test_only_its_person_confirms_a_draft_and_the_tap_has_it_submitted(served, platform):
    chat = getattr(served, platform)
    member, dm = served.member(chat)
    served.model.on("has confirmed the draft", SUBMIT, "Sent on.")
    draft(served, chat, member, dm, write(f"src/tap_{platform}.py", "A = 1\n"))
    asking = card(chat, READY, dm)
    assert asking.buttons == ["Approve", "Reject"]
    assert "1 new and 0 modified lines" in asking.text
    assert not any(READY in text for text in texts(chat, chat.admin_channel))
    assert READY in exchange(chat, member, dm, "!pending", "Waiting for you").text
    assert "who asked for it" in chat.tap(chat.admin, asking, "Approve")

    assert "Confirmed" in chat.tap(member, asking, "Approve")
    assert "closed" in chat.tap(member, asking, "Approve")
    request = card(chat, f"src/tap_{platform}.py")
    assert "Why: To count things" in request.text
    chat.tap(chat.admin, request, "Reject")


def test_the_confirmation_closes_when_its_draft_is_replaced_or_submitted(served):
    slack = served.slack
    member, dm = served.member(slack)
    draft(served, slack, member, dm, write("src/first.py", "A = 1\n"))
    first = card(slack, READY, dm)
    draft(served, slack, member, dm, write("src/second.py", "A = 2\n"))
    assert not becomes(slack, first, "a newer task").buttons
    second = card(slack, READY, dm)
    submit(served, slack, member, dm)
    assert not becomes(slack, second, "Submitted.").buttons
    slack.tap(slack.admin, card(slack, "src/second.py"), "Reject")


@pytest.mark.parametrize("platform", PLATFORMS)
def test_request_changes_keeps_the_draft_and_the_other_parts(served, platform):
    chat, model, path = getattr(served, platform), served.model, f"src/named_{platform}.py"
    member, dm = served.member(chat)
    draft(served, chat, member, dm, write(path, "KEPT = 1\nOLD = 2\n"))
    host = f"{platform}.example.com"
    old, new = (f"grep {name} /app/{path}" for name in ("OLD", "NEW"))
    request = call("request_change", agentGroupId="Builder", hosts=[host], check=old)
    served.calls(chat, member, dm, request)
    first = card(chat, path)
    draft(served, chat, member, dm, write("src/meanwhile.py", "A = 1\n"))
    words = f"Call it NEW on {platform}"
    renaming = in_draft(f"sed -i s/OLD/NEW/ {path}"), call("check_draft", check=new)
    model.on(words, *renaming, report("Renamed."), "That is all.")
    turns = sum(not is_builders(each) for each in model.requests)

    assert "Only an admin" in chat.tap(member, first, "Request changes")
    if platform == "slack":
        chat.tap(chat.admin, first, "Request changes", reason=words)
    else:
        assert "reply to the card" in chat.tap(chat.admin, first, "Request changes")
        chat.say(chat.admin, first.room, words, reply_to=first)
    assert not becomes(chat, first, "asked for changes").buttons
    second = card(chat, "Changed since the last card")
    since, whole = second.text.split("The whole change:")
    assert "| -OLD = 2\n| +NEW = 2" in since
    assert "| +KEPT = 1\n| +NEW = 2" in whole
    assert host in whole
    assert old in served.asked(words)[0].text and old not in whole and new in whole
    assert "meanwhile" not in second.text
    assert sum(not is_builders(each) for each in model.requests) == turns
    assert sum(READY in text for text in texts(chat, dm)) == 2

    chat.tap(chat.admin, second, "Approve")
    becomes(chat, second, "Live.")
    assert "KEPT = 1\nNEW = 2" in source(served, chat, member, dm, path)


def test_a_rejected_draft_is_submitted_only_after_its_person_writes_again(served):
    slack = served.slack
    member, dm = served.member(slack)
    served.model.on("has rejected the draft", SUBMIT)
    draft(served, slack, member, dm, write("src/unwanted.py", "A = 1\n"))
    slack.tap(member, card(slack, READY, dm), "Reject")
    slack.sees(dm, "only if they ask you to")
    assert "change" in json.loads(submit(served, slack, member, dm))
    slack.tap(slack.admin, card(slack, "unwanted"), "Reject")


def test_the_admins_hear_of_a_rework_that_fails(served):
    slack = served.slack
    member, dm = served.member(slack)
    draft(served, slack, member, dm, write("src/hopeless.py", "A = 1\n"))
    change = json.loads(submit(served, slack, member, dm))["change"]
    served.model.on("Do the impossible", "I can't.")
    slack.tap(slack.admin, card(slack, "hopeless"), "Request changes", reason="Do the impossible")
    slack.sees(slack.admin_channel, f"The rework of change {change} did not succeed")
    slack.sees(dm, "ended without a report")


def test_in_the_terminal_a_confirmation_outlives_a_restart_and_expires(tmp_path):
    with new_main_agent(tmp_path) as agent:
        agent.model.on("has confirmed the draft", SUBMIT, "Sent on.")
        agent.model.on(
            "Make it two", in_draft("sed -i s/1/2/ src/one.py"), report(), "That is all."
        )
        assert READY in agent.open().task(write("src/one.py", "A = 1\n"), report()).shown
        agent.chat.kill()
        assert "/revise WORDS: Request changes" in agent.open().say("/approve").shown
        assert "Say what should change" in agent.say("/revise").shown
        assert "| +A = 2" in agent.say("/revise Make it two").shown
        assert "Live." in agent.say("/approve").shown

        agent.chat.kill()
        agent.open(SELFWRIGHT_CARD_HOURS="0.0000001")
        start = len(agent.chat.output)  # The card may close between two lines.
        agent.task(write("src/two.py", "B = 1\n"), report())
        late = agent.say("/approve")
        assert "Expired" in agent.chat.output[start:] or "This card is closed" in late.shown
        assert late.requests == []


def two_parts(served, name):
    """Both on their cards. The second imports the first, and edits the line that it wrote."""
    slack = served.slack
    member, dm = served.member(slack)
    draft(served, slack, member, dm, write(f"src/{name}.py", "A = 1\n\n\nZ = 1\n"), part="1 of 2")
    upper = write(f"src/{name}_top.py", f"import {name}\n")
    edit = in_draft(f"sed -i 's/A = 1/A = 2/' src/{name}.py")
    assert "1 new and 1 modified" in draft(served, slack, member, dm, upper, edit, part="2 of 2")
    assert sum(READY in text for text in texts(slack, dm)) == 1
    first, second = (json.loads(submit(served, slack, member, dm))["change"] for _ in "12")
    cards = card(slack, "Part 1 of 2"), card(slack, "Part 2 of 2")
    return member, dm, (first, second), cards


def test_parts_go_live_in_order_and_are_undone_in_reverse(served):
    slack = served.slack
    member, dm, (first, second), (lower, upper) = two_parts(served, "ordered")
    assert "| -A = 1\n| +A = 2" in upper.text
    assert f"builds on change {first}" in slack.tap(slack.admin, upper, "Approve")
    for each, value in ((lower, "A = 1"), (upper, "A = 2")):
        slack.tap(slack.admin, each, "Approve")
        becomes(slack, each, "Live.")
        assert value in source(served, slack, member, dm, "src/ordered.py")
    admins = slack.dm(slack.admin)
    exchange(slack, slack.admin, admins, f"!undo {first}", f"Change {second} builds on")
    for number, each in ((second, upper), (first, lower)):
        slack.say(slack.admin, admins, f"!undo {number}")
        becomes(slack, each, "Undone by")
    assert "No such file" in source(served, slack, member, dm, "src/ordered.py")


def test_the_part_above_follows_a_rework_and_goes_with_a_rejection(served):
    slack = served.slack
    _, dm, _, (lower, upper) = two_parts(served, "stacked")
    held = Held(in_draft("sed -i 's/Z = 1/Z = 9/' src/stacked.py"))
    served.model.on("Make Z nine", held, report("Nine."), "That is all.")
    slack.tap(slack.admin, lower, "Request changes", reason="Make Z nine")
    assert not becomes(slack, upper, "is being reworked").buttons
    held.release()
    lower, upper = card(slack, "Part 1 of 2"), card(slack, "Part 2 of 2")
    assert "|  Z = 9" in upper.text

    slack.tap(slack.admin, lower, "Reject")
    assert not becomes(slack, upper, "which was rejected").buttons
    slack.sees(dm, "which was rejected")


def test_a_part_needs_the_one_below(served):
    member, dm = served.member(served.slack)
    tasks = [
        call("send_to_agent", agentGroupId="Builder", text="Go.", part=part)
        for part in ("2 of 3", "4 of 3")
    ]
    results = served.calls(served.slack, member, dm, call("create_agent", name="Builder"), *tasks)
    assert "Give part 1 first" in results[1]
    assert 'as "2 of 3"' in json.loads(results[2])["error"]
