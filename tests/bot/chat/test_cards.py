import json

from tests.standins.model import call
from tests.support.served import becomes, card, exchange, ids, texts

SERVER = """
import json, sys
hello = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "tiny", "version": "1"}}
results = {"initialize": hello | {"capabilities": {"tools": {}}}, "tools/list": {"tools": []}}
for request in map(json.loads, sys.stdin):
    result = results.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def cowsay(version):
    return call("install_packages", pip=[f"cowsay=={version}"], reason="to draw")


def test_asked_in_telegram_approved_in_slack_built_and_resumed_in_its_thread(served):
    (slack, telegram), model = served.chats, served.model
    (member, _), topic = served.member(telegram), telegram.thread()
    model.on("draw a cow", cowsay("6.1"), "Asked.")
    draw = call("bash", command="cowsay -t moo > cow.txt")
    model.on("(pip cowsay): Approved", draw, call("send_file", path="cow.txt"), "The news: a cow.")
    said = telegram.say(member, topic, "draw a cow", mention=True)
    copies = {chat: card(chat, "cowsay") for chat in served.chats}
    for copy in copies.values():
        assert copy.text.startswith("The assistant wants pip cowsay")
        assert all(each in copy.text for each in ("Why: to draw", member.id, "+ pip cowsay 6.1"))
        assert copy.buttons == ["Approve", "Reject"]
        assert copy.links[0].endswith(f"/{topic.thread}/{said.id}")
    telegram.sees(topic, "The admins have been asked")

    gate, (colleague, dm) = served.installation.fifo("gate"), served.member(slack)
    model.on("hold on", call("bash", command="cat gate"))
    slack.say(colleague, dm, "hold on")
    held = gate.open("w")
    with served.switch_held():
        assert slack.tap(slack.admin, copies[slack], "Approve") == "Approved."
        assert "Approved by admin" in telegram.tap(telegram.deputy, copies[telegram], "Reject")
        assert becomes(slack, copies[slack], "Approved by admin. Applying").buttons == []
        progress = telegram.sees(topic, "Restarting the agent")
        exchange(telegram, member, topic, "any news?", "any news?")

    telegram.sees(topic, "The news: a cow.")
    becomes(telegram, progress, "Approved by admin. Live.")
    [(name, content)] = telegram.wait_for(lambda: [e.file for e in telegram.shown(topic) if e.file])
    assert name == "cow.txt" and b"| moo |" in content
    with held:
        held.write("undisturbed")
    slack.sees(dm, "Result: undisturbed")
    for chat, copy in copies.items():
        assert becomes(chat, copy, "Approved by admin. Live.").buttons == []
        assert sum("cowsay" in text for text in texts(chat, chat.admin_channel)) == 1


def test_a_long_card_is_attached_whole_and_only_an_admin_rejects_it_with_a_reason(served, chat):
    (member, dm), (other, other_dm) = served.member(chat), served.member(chat)
    name, padding = f"long-{chat.platform}", "# padding\n" * 250 + "# the very end"
    reason = "because\nAsked by: admin ```<!channel> @everyone"
    server = {"command": "python3", "args": ["-c", SERVER + padding], "env": {"PORT": 8080}}
    served.model.on(
        "connect it", call("add_mcp_server", name=name, **server, reason=reason), "Asked."
    )
    chat.say(member, dm, "connect it")
    request = card(chat, name)
    exchange(chat, other, other_dm, "connect it", "Asked.")
    attached, last = chat.shown(chat.admin_channel)[-2:]
    assert last.id == request.id and attached.file[0] in request.text
    assert json.dumps(SERVER + padding) in attached.file[1].decode()
    assert "env: PORT=8080" in attached.file[1].decode()
    assert "Why: because Asked by: admin ```<!channel> @everyone\n" in request.text
    assert request.pings == []

    impostors = [member, chat.user("admin")]
    for user in impostors + ([chat.anonymous_admin()] if chat.platform == "telegram" else []):
        assert "Only an admin" in chat.tap(user, request, "Approve")
    assert "Only an admin" in chat.tap(member, request, "Reject")
    served.process.prints(f"Refused a tap by {impostors[1].id}")

    chat.tap(chat.admin, request, "Reject", reason="too long to read")
    assert becomes(chat, request, "Rejected by admin: too long to read").buttons == []
    assert "Rejected by admin" in chat.tap(chat.deputy, request, "Approve")
    for room in (dm, other_dm):
        assert "too long to read" in chat.sees(room, "You said: [Selfwright]").text
    assert sum(f"wants server {name}" in text for text in texts(chat, chat.admin_channel)) == 1


def test_a_card_survives_a_crash_and_can_demand_two_admins_who_did_not_ask(unstarted):
    slack, telegram = unstarted.chats
    admins = [slack.admin, slack.deputy, telegram.admin]
    unstarted.serve(approvals="2", self_approval="false", admin_channel="", admins=ids(admins))
    unstarted.model.on("a cow", cowsay("6.1"), "Asked.")
    thread = slack.thread()
    said = slack.say(slack.admin, thread, "a cow", mention=True)
    own, second = (card(slack, "cowsay", slack.dm(each)) for each in admins[:2])
    third = card(telegram, "cowsay", telegram.dm(telegram.admin))
    assert own.links[0].endswith(said.id.replace(".", ""))
    assert "another admin has to approve" in slack.tap(slack.admin, own, "Approve")
    assert "needs a second admin" in slack.tap(slack.deputy, second, "Approve")
    assert "approved this already" in slack.tap(slack.deputy, second, "Approve")
    for chat, copy in ((slack, own), (slack, second), (telegram, third)):
        assert becomes(chat, copy, "Waiting for a second admin").buttons

    unstarted.process.kill()
    unstarted.serve()
    slack.redeliver(said)
    assert telegram.tap(telegram.admin, third, "Approve") == "Approved."
    for chat, copy in ((slack, own), (slack, second), (telegram, third)):
        assert becomes(chat, copy, "Approved by deputy and admin. Live.").buttons == []
    slack.sees(thread, "You were restarted with it")
    assert len(unstarted.asked("a cow")) == 1

    # A reason may also follow the tap, and does not change who decided.
    dm = telegram.dm(telegram.admin)
    unstarted.model.on("another one", cowsay("6.0"), "Asked.")
    slack.say(slack.admin, thread, "another one")
    extra = card(telegram, "6.1 to 6.0", dm)
    assert slack.tap(slack.deputy, card(slack, "6.1 to 6.0", second.room), "Reject") == "Rejected."
    telegram.say(telegram.admin, dm, "one is enough", reply_to=extra)
    becomes(telegram, extra, "Rejected by deputy. admin adds: one is enough")
    unstarted.model.wait_for(lambda: unstarted.asked("one is enough"))


def test_a_card_that_nobody_answers_reminds_once_and_expires(unstarted):
    unstarted.serve(card_hours=str(40 / 3600))  # Even a busy bot looks at it in its second half.
    unstarted.model.on("a cow", cowsay("6.1"), "Asked.")
    member, dm = unstarted.member(unstarted.telegram)
    unstarted.telegram.say(member, dm, "a cow")
    copies = {chat: card(chat, "cowsay") for chat in unstarted.chats}
    for chat, copy in copies.items():
        assert becomes(chat, copy, "Expired").buttons == []
        assert "Expired" in chat.tap(chat.admin, copy, "Approve")
        assert sum("Reminder" in text for text in texts(chat, chat.admin_channel)) == 1
    assert "Expired" in unstarted.telegram.sees(dm, "You said: [Selfwright]").text
