"""A pod is deleted, the API server stops answering, a node dies, and a node is full."""

from tests.cluster.cluster import NODES, PATIENTLY
from tests.cluster.release import AGENTS
from tests.standins.model import call
from tests.support.served import becomes, card, exchange


def test_a_pod_that_is_deleted_in_mid_call_comes_back_with_its_files(served, release, cluster):
    chat, model = served.telegram, served.model
    user, dm = served.member(chat)
    served.shell(chat, user, dm, "true")
    pod = release.agents_pod(user)
    work = call("bash", command="echo half done > work.txt; sleep 600")
    model.on("long job", work, call("bash", command="tr a-z A-Z < work.txt"))
    chat.say(user, dm, "do the long job")
    begun = ("sh", "-c", "until [ -s /workspace/work.txt ]; do sleep 0.1; done")
    cluster.kubectl("exec", "-n", AGENTS, pod["metadata"]["name"], "-c", "agent", "--", *begun)

    release.delete(*release.pods(user))
    chat.sees(dm, "HALF DONE")
    assert "Interrupted, outcome unknown" in str(model.requests[-1].body["messages"])
    assert release.agents_pod(user)["metadata"]["uid"] != pod["metadata"]["uid"]


def test_an_outage_of_the_api_server_fails_no_change_and_stops_no_pod(served, cluster):
    chat = served.telegram
    user, dm = served.member(chat)
    newcomer, newcomers = served.member(chat)
    served.model.on("Live.", call("bash", command="cowsay -t moo"))
    served.model.on("greet me", call("bash", command="echo welcome | tr a-z A-Z"))
    served.calls(chat, user, dm, call("bash", command="true"))
    served.calls(chat, user, dm, call("install_packages", pip=["cowsay"]))
    request = card(chat, "pip cowsay")
    cluster.run("pause-api")
    try:
        assert served.shell(chat, user, dm, "echo still here").strip() == "still here"
        chat.tap(chat.admin, request, "Approve")
        chat.say(newcomer, newcomers, "greet me")
        assert "API server does not answer" in chat.sees(newcomers, "Your message is kept").text
        chat.sees(dm, "an earlier try failed. The Kubernetes API server")
    finally:
        cluster.run("resume-api")
    becomes(chat, request, "Live.")
    chat.sees(dm, "| moo |")
    chat.sees(newcomers, "WELCOME")


def test_when_a_node_dies_others_carry_on_and_its_people_wait_for_it(served, release, cluster):
    chat = served.telegram
    (lucky, luckys), (user, dm), newcomer = (served.member(chat) for _ in range(3))
    with cluster.placing_on("node1"):
        served.shell(chat, lucky, luckys, "echo safe > own.txt")
    served.model.on("Live.", "I have it now.")
    served.calls(chat, lucky, luckys, call("install_packages", pip=["iniconfig"]))
    chat.tap(chat.admin, card(chat, "pip iniconfig"), "Approve")
    chat.sees(luckys, "I have it now.")
    with cluster.placing_on("node2"):
        served.shell(chat, user, dm, "echo survived > own.txt")
        # The team's volume is one that any node could mount, so only Selfwright can hold it back.
        release.delete(*release.pods(None))
        served.shell(chat, user, channel := chat.channel(), "echo remained > own.txt")

    def nodes_of_writers():
        pods = [*release.pods(user), *release.pods(None)]
        return {pod["spec"].get("nodeName") for pod in pods} - {None}

    assert nodes_of_writers() == {"node2"}
    read = call("bash", command="tr a-z A-Z < own.txt")
    served.model.on("read it out", read, read)  # The first may be sent before the bot knows.
    cluster.run("kill-node", "2")
    try:
        chat.say(user, dm, "read it out")
        chat.say(user, channel, "read it out", mention=True)
        for room in (dm, channel):
            chat.sees(room, "Your message is kept")
        shown = served.shell(chat, lucky, luckys, "cat own.txt; echo Noted. > memory/outage.md")
        assert shown.strip() == "safe"
        cluster.kubectl("wait", "node/node2", "--for=condition=Ready=Unknown", PATIENTLY)
        assert served.shell(chat, *newcomer, "cat memory/outage.md").strip() == "Noted."
        exchange(chat, chat.admin, chat.dm(chat.admin), "/undo", "Live.")
        assert "No module" in served.shell(chat, lucky, luckys, "python3 -c 'import iniconfig'")
        assert nodes_of_writers() == {"node2"}
    finally:
        cluster.run("start-node", "2")
    chat.sees(dm, "SURVIVED")
    chat.sees(channel, "REMAINED")


def test_a_space_whose_volume_can_follow_leaves_a_node_that_takes_no_pods(served, release, cluster):
    chat = served.telegram
    (user, _), channel = served.member(chat), chat.channel()
    served.shell(chat, user, channel, "echo moved > own.txt")
    pod = release.agents_pod(None)
    [other] = NODES.keys() - {pod["spec"]["nodeName"]}
    served.model.on("read it out", *[call("bash", command="tr a-z A-Z < own.txt")] * 2)
    with cluster.placing_on(other):
        release.delete(pod)  # Its keeper stays, and holds the next one to that node.
        chat.say(user, channel, "read it out", mention=True)
        chat.sees(channel, "MOVED")
    assert {each["spec"]["nodeName"] for each in release.pods(None)} == {other}
