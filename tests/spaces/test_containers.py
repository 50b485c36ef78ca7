import os

from tests.standins.model import call
from tests.support.machine import eventually
from tests.support.served import exchange


def names(served):
    return {each.name for each in served.installation.sandbox.list_containers()}


def test_dms_and_private_channels_have_their_own_files_and_read_the_teams(served):
    slack, telegram = served.chats
    (one, dm), (other, others) = served.member(slack), served.member(telegram)
    rooms = {"dm": dm, "group": slack.channel("group"), "mpim": slack.channel("mpim")}
    served.shell(slack, one, slack.channel(), "echo public > plan.txt")
    for name, room in rooms.items():
        command = f"touch {name} /tmp/{name}; ls . /tmp; cat /team/plan.txt; touch /team/{name}"
        shown = served.shell(slack, one, room, command)
        assert [each for each in rooms if each in shown.split()] == [name]
        assert "public" in shown and "Read-only file system" in shown
    assert (served.workspace(one) / "dm").exists()
    assert served.shell(slack, one, rooms["group"], "ls group").strip() == "group"
    assert served.shell(telegram, other, telegram.channel(), "cat plan.txt").strip() == "public"
    found = "find /t* /w* -name dm -o -name group -o -name mpim 2>/dev/null; echo none"
    assert served.shell(telegram, other, others, found).strip() == "none"


def test_a_reply_needs_no_container_and_the_longest_idle_one_gives_way(unstarted):
    served, chat = unstarted.serve(mode="team", awake_spaces="2"), unstarted.telegram
    assert eventually(lambda: names(served) == {"main"})
    first, second, third = people = [served.member(chat) for _ in range(3)]
    served.shell(chat, first[0], chat.channel(), "true")
    exchange(chat, *first, "hello", "hello")
    assert "bash" in served.model.requests[-1].tools and names(served) == {"main"}

    for person in (first, second, first, third):
        served.shell(chat, *person, "touch /tmp/here")
    assert len(names(served)) == 2
    kept = [served.shell(chat, *person, "ls /tmp").strip() for person in (first, third, second)]
    assert kept == ["here", "here", "(no output)"]

    gates = [served.workspace(user) / "gate" for user, _ in people[:2]]
    served.model.on("hold on", call("bash", command="cat gate"), "Held.")
    served.model.on("me too", call("bash", command="true"), "My turn.")
    for gate, person in zip(gates, people, strict=False):
        os.mkfifo(gate, 0o644)
        chat.say(*person, "hold on")
    with gates[0].open("w"):
        with gates[1].open("w"):
            chat.say(*third, "me too")
            chat.sees(third[1], "All containers are busy")
        chat.sees(third[1], "My turn.")
    chat.sees(first[1], "Held.")
