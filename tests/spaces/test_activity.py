"""/activity and `selfwright activity`, with several people at work."""

import json
import socket

from tests.spaces.test_forgetting import confirm, holding, new_mark
from tests.standins.model import call
from tests.support.processes import wait_until
from tests.support.served import becomes, card, exchange

# Without --noproxy, the address would be the container's own.
FETCH = "for _ in $(seq 20); do curl -s --noproxy '' http://{}/payroll?key=1; done"


def listed(served, *arguments):
    return json.loads(served.installation.run("activity", "--json", *arguments))


def outcomes(served, user):
    found = listed(served, "--person", user.id)
    return [(each["name"], each["via"], each["outcome"]) for each in reversed(found)]


def test_the_owner_sees_the_details_an_admin_the_systems_and_a_channel_nothing(unstarted):
    served = unstarted.serve(mode="team")  # In an older bot, a new period could split the count.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        for chat in served.chats:
            (user, dm), (other, others) = served.member(chat), served.member(chat)
            mark, room = new_mark(), chat.channel()
            served.calls(
                *(chat, user, dm),
                call("bash", command=f"{FETCH.format(host)}; echo {mark}; false"),
                call("cancel_schedule", id=10**6),
                call("create_agent", name=f"Counsel {mark}"),
            )
            served.model.on(f"> task {mark}", call("read_file", path=mark), "Filed.")
            served.model.on("> Filed.", "It is filed.")
            task = call("send_to_agent", agentGroupId=f"Counsel {mark}", text=f"task {mark}")
            served.model.on(f"consult {mark}", task, "Asked.")
            exchange(chat, user, dm, f"consult {mark}", "It is filed.")
            served.shell(chat, other, room, "echo in the open")

            def ask(who, where, words="", chat=chat):
                return exchange(chat, who, where, f"!activity {words}", "ctivity").text

            own = ask(user, dm, "last hour")
            assert f"· Counsel {mark}" in own and f"path: {mark}" in own and "payroll" not in own
            assert "bash · failed" in own and "cancel_schedule · refused" in own
            admins = ask(chat.admin, chat.dm(chat.admin), f"2h {user.id}")
            assert f"{host} · refused 20 times" in admins and "a private agent" in admins
            assert mark not in admins and "↳" not in admins and other.id not in admins
            assert "in the open" in ask(chat.admin, chat.dm(chat.admin), f"{other.id} bash")
            for who, where in ((chat.admin, room), (user, room), (other, others)):
                seen = ask(who, where)
                assert user.id not in seen and host not in seen
                assert ("in the open" in seen) == (who != user)
            assert "activity, with any of" in ask(user, dm, "2027-13-45")
            assert "activity, with any of" in ask(user, dm, "page x")

            [contact] = listed(served, "--person", user.id, "--tool", "127.0.0.1")
            assert (contact["space"], contact["count"]) == (user.id, 20)
            assert mark not in served.installation.run("activity", "-n", "0")
            exchange(chat, user, dm, "!forget", "It deletes")
            confirm(chat, user, dm, "is forgotten")
            assert outcomes(served, user) == [] and outcomes(served, other)


def test_an_approved_host_pages_and_a_forgotten_message(served):
    chat, mark = served.telegram, new_mark()
    (user, dm), host = served.member(chat), served.model.url.removeprefix("http://").rstrip("/")
    served.model.on(host, "Thanks.")
    served.calls(chat, user, dm, call("allow_host", host=host, reason="to look"))
    chat.tap(chat.admin, asked := card(chat, host), "Approve")
    becomes(chat, asked, "Live.")
    chat.sees(dm, "Thanks.")
    tunnel = f"curl -sp -o /dev/null http://{host}/; true"
    served.shell(chat, user, dm, tunnel)
    assert (host, None, "ok") in outcomes(served, user)

    served.calls(chat, user, dm, *[call("list_schedules")] * 12)
    first = exchange(chat, user, dm, "/activity me", "newest first").text
    assert "3 older not shown: /activity me page 2" in first
    assert f"{host} · contacted" in exchange(chat, user, dm, "/activity me page 2", "newest").text

    before = outcomes(served, user)
    served.model.on(mark, call("bash", command=f"echo {mark}"), "Echoed.")
    exchange(chat, user, dm, f"my key is {mark}", "Echoed.")
    exchange(chat, user, dm, "/forget last", "This purges")
    confirm(chat, user, dm, "is purged")
    assert outcomes(served, user) == before and holding(served, mark) == []


def test_calls_that_a_stop_or_a_crash_cut_short_say_so(unstarted):
    served = unstarted.serve()
    chat = served.telegram
    user, dm = served.member(chat)
    served.calls(chat, user, dm, call("bash", command="sleep 600", background=True))
    served.model.on("nap", call("bash", command="sleep 600"), "Awake.")

    def nap():
        chat.say(user, dm, "nap")
        wait_until(lambda: outcomes(served, user)[-1] == ("bash", None, "running"))

    nap()
    exchange(chat, user, dm, "/stop", "topped")
    nap()
    served.process.kill()
    expected = [
        ("bash", None, "started"),
        ("bash", "background", "stopped"),
        ("bash", None, "stopped"),
        ("bash", None, "interrupted"),
    ]
    assert outcomes(served, user) == expected
    assert "sleep" not in served.installation.run("activity")  # It is private in this mode too.
    assert "is no time" in served.installation.run("activity", "soon", status=2)
    served.serve()
    assert "cut short by a crash" in exchange(chat, user, dm, "/activity", "newest first").text
