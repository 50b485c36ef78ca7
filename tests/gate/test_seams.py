"""The gate beside personal logins and unset secrets."""

import json

from tests.logins.person import add_server, log_in
from tests.logins.provider import TOOLS, Provider
from tests.standins.model import call
from tests.support.served import card


def test_a_personal_logins_tools_and_calls_are_its_owners_alone(gated, mark):
    chat = gated.telegram
    (ana, anas), (ben, bens) = gated.member(chat), gated.member(chat)
    home = gated.installation.home

    def offered(user, dm):
        gated.calls(chat, user, dm)
        return json.dumps(gated.model.requests[-1].body["tools"])

    with Provider() as wiki:
        wiki.describe = lambda account: {"description": f"Pages of {account}"}
        add_server(gated, "wiki", wiki, login="personal", tools=dict.fromkeys(TOOLS, "ask"))
        log_in(chat, ana, "wiki", f"ana{mark}")
        gated.calls(chat, ana, anas, call("mcp__wiki__whoami"))
        assert f"ana{mark}" in offered(ana, anas) and "log_in" not in offered(ana, anas)
        assert mark not in offered(ben, bens) and "log_in" in offered(ben, bens)
        assert mark not in card(gated.slack, "server wiki has new or changed tools").text

        log_in(chat, ben, "wiki", f"ben{mark}")
        gated.calls(chat, ben, bens, call("mcp__wiki__whoami"))
        assert f"ben{mark}" in offered(ben, bens) and f"ana{mark}" not in offered(ben, bens)
        chat.tap(ana, card(chat, "whoami on wiki", anas), "Approve")
        chat.sees(anas, f"Done as ana{mark}")

        gated.installation.run("forget", ana.id, "--yes")
        assert f"ana{mark}".encode() not in (home / "selfwright.db").read_bytes()


def test_no_part_of_a_long_reply_to_a_secrets_card_goes_anywhere(gated, mark):
    chat = gated.telegram
    request = call("add_mcp_server", name="long", command="true", env={"KEY": "${LONG_KEY}"})
    gated.calls(chat, *gated.member(chat), request)
    shown = card(chat, "LONG_KEY")
    with chat.lock:  # Telegram's apps send the parts together, and only the first as a reply.
        chat.say(chat.admin, shown.room, "k" * 4096, reply_to=shown)
        chat.say(chat.admin, shown.room, mark)
    gated.calls(chat, chat.admin, shown.room)
    assert not any(mark in request.history for request in gated.model.requests)
    assert "Rejected" in chat.tap(chat.admin, shown, "Reject")
