"""The gate in shared mode, with two approvals, in the terminal, and when things go away."""

import json
import time

from selfwright_bot.store.vault import Vault
from tests.gate.conftest import approve, crm_request
from tests.gate.crm import TOKEN, Crm
from tests.gate.test_calls import ALWAYS, told
from tests.logins.person import add_server, log_in
from tests.logins.provider import TOOLS, Provider
from tests.standins.model import call
from tests.support.served import becomes, card, exchange, new_served_bot


def test_in_shared_mode_calls_run_until_there_is_a_rule_and_always_needs_both_admins(
    tmp_path, mark
):
    with Crm() as crm, new_served_bot(tmp_path) as served:
        chat = served.serve().slack
        user, dm = served.member(chat)
        Vault(served.installation.home).set("CRM_TOKEN", TOKEN)
        served.calls(chat, user, dm, crm_request(crm))
        approve(chat, "MCP server crm")
        assert "Did refund" in served.calls(chat, user, dm, call("mcp__crm__refund"))[0]
        served.calls(chat, user, dm, call("add_mcp_server", name="crm", tools={"refund": "admin"}))
        approve(chat, "refund: from no rule to admin")
        served.process.stop()

        served.serve(approvals="2")
        refund = call("mcp__crm__refund", order=mark)
        wiped, waits = served.calls(chat, user, dm, call("mcp__crm__wipe"), refund)
        assert "Did wipe" in wiped and "Not run yet" in waits
        assert "a card of its own" in chat.tap(chat.admin, card(chat, mark), ALWAYS)
        told(served, "It ran.", mark)
        chat.tap(chat.admin, shown := card(chat, "refund: from admin to allow"), "Approve")
        assert "Not run yet" in served.calls(chat, user, dm, refund)[0]
        chat.tap(chat.deputy, shown, "Approve")
        becomes(chat, shown, "Live")
        assert "Did refund" in served.calls(chat, user, dm, refund)[0]
        assert len(crm.of(mark)) == 2
        served.check()


def test_the_terminal_has_each_button_and_a_restored_call_never_runs(selfwright, model, tmp_path):
    with Crm() as crm:
        chat = selfwright.chat()
        chat.say("hello")
        Vault(selfwright.home).set("CRM_TOKEN", TOKEN)
        model.on("connect", crm_request(crm, tools={"*": "ask"}))
        for tool in ("find", "refund", "wipe"):
            model.on(f"please {tool}", call(f"mcp__crm__{tool}"))
        chat.say("connect", "/approve")
        for tool, button in (("find", "/allow"), ("refund", "/always")):
            assert button in chat.say(f"please {tool}")
            assert "It ran." in chat.say(button)
            assert "wants to call" not in chat.say(f"please {tool}")
        chat.say("please wipe")
        selfwright.run("backup", backup := str(tmp_path / "backup.tar.gz"))
        chat.say("/approve")
        chat.finish()

        selfwright.run("restore", backup, "--replace")
        assert "No card is waiting" in selfwright.chat().say("/approve")
        assert [name for name, _ in crm.calls] == ["find", "find", "refund", "refund", "wipe"]


def test_a_personal_logins_tools_and_calls_are_its_owners_alone(gated, mark):
    chat = gated.telegram
    (ana, anas), (ben, bens) = gated.member(chat), gated.member(chat)
    home = gated.installation.home

    def offered(user, dm):
        gated.calls(chat, user, dm)
        return json.dumps(gated.asked(f"({user.id})")[-1].body["tools"])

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
    # A chat gets one post at a time, so by this answer the bot has stored the card's id.
    exchange(chat, chat.admin, shown.room, "/help", "/undo")
    now = int(time.time())
    with chat.lock:  # Telegram's apps send the parts together, and only the first as a reply.
        chat.post(chat.admin, shown.room, reply_to=shown, text="k" * 4096, date=now)
        chat.post(chat.admin, shown.room, text=mark, date=now)
    gated.calls(chat, chat.admin, shown.room)
    assert not any(mark in request.history for request in gated.model.requests)
    assert "Rejected" in chat.tap(chat.admin, shown, "Reject")
