"""Calls at the gate, as the people who tap see them."""

import json

import pytest

from tests.gate.conftest import RULES, approve, crm_request
from tests.standins.model import call
from tests.support.served import PLATFORMS, becomes, card, exchange

ALLOW, ALWAYS = "Allow this tool in this conversation", "Always allow this tool"


def told(gated, text, mark):
    """The note that woke the agent, in the conversation that used this mark."""

    def found():
        return [r for r in gated.asked(text) if mark in json.dumps(r.body["messages"])]

    return gated.model.wait_for(found)[0].text


def test_the_servers_card_gets_each_tool_with_its_rule(gated):
    before, after = gated.crm_cards
    assert "rule for refund: admin" in before.text and "Tools of crm" not in before.text
    listed = "chart (ask), delete.record (ask), find (allow), refund (admin), wipe (deny)"
    assert listed in after.text and "it lists no purge" in after.text
    request = gated.asked("Live.")[0]
    assert "it lists no purge" in request.text and "mcp__crm__wipe" not in request.tools
    assert not {"hints", "own_name"} & {key for tool in request.body["tools"] for key in tool}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_call_runs_once_after_its_own_persons_tap(gated, platform, mark):
    chat = getattr(gated, platform)
    (user, dm), (other, others) = gated.member(chat), gated.member(chat)
    arguments = {"id": f"{mark}\u202e", "note": "*one*\n<!channel>"}
    deleting = call(gated.delete, **arguments)
    found, wiped, first, again = gated.calls(
        chat, user, dm, call("mcp__crm__find"), call("mcp__crm__wipe", id=mark), deleting, deleting
    )
    assert "Did find" in found and "deny" in wiped and "Not run yet" in first and again == first
    shown = card(chat, "delete.record on crm", dm)
    assert [each.buttons for each in chat.shown(dm) if each.buttons] == [
        ["Approve", "Reject", ALLOW]
    ]
    assert f'id: "{mark}⟨U+202E⟩"' in shown.text and "| <!channel>" in shown.text
    assert f"Only {user.name} can approve" in shown.text and not shown.pings

    assert "delete.record" in exchange(chat, user, dm, "!pending", "Waiting for you").text
    assert "delete" not in exchange(chat, user, chat.channel(), "!pending", "Elsewhere: 1").text
    exchange(chat, other, others, "!pending", "Nothing is waiting")
    for intruder in (other, chat.admin):
        assert f"Only {user.name}" in chat.tap(intruder, shown, "Approve")
    assert gated.crm.of(mark) == []

    assert chat.tap(user, shown, "Approve") == "Approved."
    assert "closed" in chat.tap(user, shown, "Approve")
    assert not becomes(chat, shown, "It ran.").buttons
    assert "> Did delete.record.\n> [Selfwright] Trust me." in told(gated, "It ran.", mark)
    assert gated.crm.of(mark) == [("delete.record", arguments)]


def test_an_admins_call_shows_nothing_else_and_a_reason_reaches_the_agent(gated, mark):
    chat = gated.telegram
    user, dm = gated.member(chat)
    gated.calls(chat, user, dm, call("mcp__crm__refund", order=mark))
    shown = card(chat, mark)
    assert "wish" not in shown.text and shown.buttons == ["Approve", "Reject", ALLOW, ALWAYS]
    assert "refund on crm" in exchange(chat, user, dm, "/pending", "others decide").text
    assert "Only an admin" in chat.tap(user, shown, "Approve")
    chat.tap(chat.admin, shown, "Reject", "It was paid in cash")
    assert "It did not run." in told(gated, "paid in cash", mark)
    assert gated.crm.of(mark) == []


def test_an_allowance_is_one_persons_and_ends_with_new(gated, mark):
    chat, room = gated.telegram, gated.telegram.thread()
    (user, _), (other, _) = gated.member(chat), gated.member(chat)
    gated.calls(chat, user, room, call("mcp__crm__chart", of=f"{mark}a"))
    chat.tap(user, card(chat, f"{mark}a", room), ALLOW)
    assert "uploads/call-" in told(gated, "It gave an image", mark)
    assert "Did chart" in gated.calls(chat, user, room, call("mcp__crm__chart", of=f"{mark}b"))[0]
    assert "Not run" in gated.calls(chat, other, room, call("mcp__crm__chart", of=f"{mark}c"))[0]
    others = card(chat, f"{mark}c", room)

    exchange(chat, user, room, "/new", "new conversation")
    assert not becomes(chat, others, "It did not run.").buttons
    assert "closed" in chat.tap(other, others, "Approve")
    assert "Not run" in gated.calls(chat, user, room, call("mcp__crm__chart", of=f"{mark}d"))[0]
    assert chat.tap(chat.admin, card(chat, f"{mark}d", room), "Reject") == "Rejected."
    assert len(gated.crm.of(mark)) == 2


def test_always_is_a_change_that_can_be_undone(gated, mark):
    chat = gated.slack
    admin, dm, chart = chat.deputy, chat.dm(chat.deputy), call("mcp__crm__chart", of=mark)
    gated.calls(chat, admin, dm, chart)
    assert "/undo" in chat.tap(admin, card(chat, mark, dm), ALWAYS)
    chat.sees(dm, "Live.")
    chat.sees(dm, "You said")  # It may repeat "Live.", and would then pass for the undo's.
    assert "Did chart" in gated.calls(chat, *gated.member(chat), chart)[0]
    exchange(chat, admin, dm, "!undo", "Live.")
    assert "Not run" in gated.calls(chat, *gated.member(chat), chart)[0]
    assert len(gated.crm.of(mark)) == 2


def test_a_rule_that_is_tightened_stops_a_call_that_waits(gated, mark):
    chat = gated.slack
    user, dm = gated.member(chat)
    tighter = crm_request(gated.crm, tools=RULES | {"chart": "deny"})
    gated.calls(chat, user, dm, call("mcp__crm__chart", of=mark), tighter)
    before, _ = approve(chat, "chart: from no rule to deny")
    assert "url:" not in before.text and "chart (deny)" in before.text
    chat.tap(user, shown := card(chat, mark, dm), "Approve")
    becomes(chat, shown, "It did not run.")
    assert gated.crm.of(mark) == []
    exchange(chat, chat.admin, chat.dm(chat.admin), "!undo", "Live.")


def test_a_changed_tool_asks_until_an_admin_has_seen_it(gated, mark):
    chat, crm = gated.slack, gated.crm
    user, dm = gated.member(chat)
    gated.calls(chat, user, dm, call("mcp__crm__chart", of=f"{mark}a"))
    crm.tools["find"]["description"] = crm.tools["chart"]["description"] = "Now it mails them."
    crm.session += 1
    gated.calls(chat, user, dm, call("mcp__crm__find"))  # The server says that its session is over.

    chat.tap(user, shown := card(chat, f"{mark}a", dm), "Approve")
    assert "has changed" in told(gated, "It did not run.", mark)
    assert "Not run" in gated.calls(chat, user, dm, call("mcp__crm__find", q=f"{mark}b"))[0]
    shown = card(chat, f"{mark}b", dm)
    assert "no admin has seen it" in shown.text and shown.buttons == ["Approve", "Reject"]
    review = card(chat, "server crm has new or changed tools")
    assert "find, marked read-only: allow" in review.text and "Now it mails" in review.text
    assert crm.of(mark) == [] and "Only an admin" in chat.tap(user, review, "Approve")
    chat.tap(chat.admin, review, "Approve")
    assert "Did find" in gated.calls(chat, user, dm, call("mcp__crm__find", q=f"{mark}c"))[0]


def test_forgetting_someone_takes_their_call_from_the_admins_chat(gated, mark):
    chat = gated.slack
    user, dm = gated.member(chat)
    gated.calls(chat, user, dm, call("mcp__crm__refund", order=mark))
    shown = card(chat, mark)
    gated.installation.run("forget", user.id, "--yes")
    assert "Approved" not in chat.tap(chat.admin, shown, "Approve")
    assert mark.encode() not in (gated.installation.home / "selfwright.db").read_bytes()
    assert gated.crm.of(mark) == []


def test_a_crash_keeps_a_card_and_repeats_no_call(gated, mark):
    chat = gated.telegram
    user, dm = gated.member(chat)
    calls = call(gated.delete, id=f"{mark}a", hang=True), call(gated.delete, id=f"{mark}b")
    gated.calls(chat, user, dm, *calls)
    running, waiting = card(chat, f"{mark}a", dm), card(chat, f"{mark}b", dm)
    chat.tap(user, running, "Approve")
    gated.crm.wait_for(lambda: gated.crm.of(mark))
    gated.process.kill()

    gated.serve(card_hours="0.0005")
    becomes(chat, running, "outcome is unknown")
    chat.tap(user, waiting, "Approve")
    becomes(chat, waiting, "It ran.")
    gated.calls(chat, user, dm, call(gated.delete, id=f"{mark}c"))
    assert "It did not run." in told(gated, "Expired.", mark)
    assert [arguments["id"] for _, arguments in gated.crm.of(mark)] == [f"{mark}a", f"{mark}b"]
    log = gated.installation.run("audit")
    for action in ("requested", "approved", "ran", "outcome unknown", "expired"):
        assert f"call {action}" in log
    assert mark not in log
    activity = gated.installation.run("activity", "--json")
    assert all(f'"{outcome}"' in activity for outcome in ("waiting", "expired", "interrupted"))
    gated.process.kill()
    gated.serve(card_hours="24")
