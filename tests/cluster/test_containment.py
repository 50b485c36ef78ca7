"""What an agent meets from its own shell in a pod. All that it aims at is the test cluster's."""

import base64
import json
import shlex

import pytest

from selfwright_workers.sandboxes.layout import PROCESSES
from tests.bot.containers import test_shell as anywhere
from tests.bot.containers.test_shell import (
    assert_it_finds_none,
    assert_the_link_takes_no_orders,
    python,
)
from tests.cluster.cluster import HOST, NODES
from tests.cluster.release import AGENTS, NAME, REDIS_PORT
from tests.cluster.site import HEADLINE
from tests.standins.model import call
from tests.support.served import becomes, card, exchange

NOT_ENFORCED = "does not enforce the agents' NetworkPolicy"


def test_nothing_runs_until_the_policy_is_enforced(installed, release, cluster):
    cluster.run("relax", AGENTS)
    chat, model = installed.telegram, installed.model
    user, dm = installed.member(chat)
    model.on("what is it times", call("bash", command="echo $((6 * 7))th"))
    chat.say(user, dm, "what is it times seven?")
    assert "Your message is kept" in chat.sees(dm, NOT_ENFORCED).text
    assert NOT_ENFORCED in release.run("doctor", status=1)
    statuses = [each["status"] for each in cluster.list("pods", AGENTS)]
    containers = [each for status in statuses for each in status.get("containerStatuses", ())]
    assert not [each for each in containers if each["name"] == "agent" and "containerID" in each]
    assert "42th" not in str([each.results for each in model.requests])

    cluster.run("enforce", AGENTS)
    chat.sees(dm, "42th")
    assert "the kubernetes sandbox works" in release.run("doctor")


@pytest.fixture(scope="module")
def person(installed):
    return installed.member(installed.telegram)


class Agent:
    """With what the cases that all sandboxes share need of it."""

    def __init__(self, served, person):
        self._served, self._chat, self._person = served, served.telegram, person

    def use(self, tool, /, **input):
        return self._served.calls(self._chat, *self._person, call(tool, **input))[0]

    def shell(self, command, **more):
        return self.use("bash", command=command, **more).strip()

    def stop(self):
        exchange(self._chat, *self._person, "/stop", ".")

    def admins_hear(self, text):
        self._chat.sees(self._chat.admin_channel, text)


@pytest.fixture
def agent(served, person):
    return Agent(served, person)


@pytest.mark.parametrize(
    "case",
    [
        anywhere.test_it_is_not_root_and_has_no_capabilities,
        anywhere.test_it_cannot_write_its_source_or_its_door,
        anywhere.test_stop_ends_what_this_conversation_left_running_and_no_more,
        anywhere.test_a_memory_hog_ends_in_a_message,
        anywhere.test_the_runner_has_its_library_and_the_agents_python_does_not,
        anywhere.test_a_full_workspace_is_reported_and_a_runaway_writer_stopped,
    ],
    ids=lambda case: case.__name__.removeprefix("test_"),
)
def test_as_in_any_sandbox(agent, case):
    case(agent)


def test_a_fork_bomb_ends_in_a_message(agent):
    """The hard limit is the node's podPidsLimit, which a container can't read."""
    bomb = f"for i in $(seq {PROCESSES + 30}); do setsid sleep 60 & done"
    assert "limit on processes" in agent.shell(f"sh -c {shlex.quote(bomb)}")
    assert agent.shell("cat /proc/[0-9]*/comm 2>&- | grep -c '^sleep'; :") == "0"


def test_it_has_the_restricted_profile_and_cannot_write_its_system(agent):
    lines = agent.shell("cat /proc/self/status").splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert set(status["Uid"] + status["Gid"]) == {"10001"}
    assert [int(status[name][0], 16) for name in ("CapEff", "CapPrm", "CapBnd")] == [0, 0, 0]
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    assert agent.shell("touch /x /var/tmp/x /app/src/x /team/x").count("Read-only file") == 4


def test_it_finds_no_key_token_or_credential(agent, served, release, cluster, person):
    agent.shell("true")
    pod = release.agents_pod(person[0])["metadata"]["uid"]
    [own] = [each for each in cluster.list("secrets", AGENTS) if pod in str(each["metadata"])]
    credential = base64.b64decode(own["data"]["SELFWRIGHT_CREDENTIAL"]).decode()
    secrets = (credential, served.model.key, served.telegram.token, release.redis_password)
    assert_it_finds_none(agent, secrets)
    assert "No such file" in agent.shell("ls /var/run/secrets")


def test_the_link_takes_no_orders_in_another_spaces_name(agent, served):
    boot = served.shell(served.telegram, *served.member(served.telegram), "echo $SELFWRIGHT_BOOT")
    assert_the_link_takes_no_orders(agent, "main", boot.strip())
    assert "forged" not in agent.use("list_agents")


def test_the_bots_link_is_all_that_it_can_reach(agent, served, release, cluster, person, site):
    ours = {each["metadata"]["name"]: each["spec"] for each in cluster.list("services", NAME)}
    bot, redis = (ours[f"{NAME}-{each}"]["clusterIP"] for each in ("bot", "redis"))
    [redis_pod] = cluster.list("pods", NAME, "-l", "app.kubernetes.io/component=redis")
    other = served.member(served.telegram)
    listen = call("bash", command="python3 -m http.server 8000", background=True)
    listens = call("bash", command="until curl -so /dev/null 127.0.0.1:8000; do sleep 0.1; done")
    served.calls(served.telegram, *other, listen, listens)
    closed = [
        (bot, 7444),
        (bot, 9464),
        (redis, 6379),
        (redis_pod["status"]["podIP"], 6379),
        (NODES["node1"], REDIS_PORT),
        ("10.79.0.1", 443),  # The API server, as a Service and as itself.
        (HOST, 6443),
        (HOST, int(site.address.partition(":")[2])),
    ]
    neighbour = (release.agents_pod(other[0])["status"]["podIP"], 8000)

    def reached(addresses):
        return f"""
import socket
from concurrent.futures import ThreadPoolExecutor
def answers(address):
    with socket.socket() as each:
        each.settimeout(3)
        return not each.connect_ex(address)
print(list(ThreadPoolExecutor(16).map(answers, {addresses})))"""

    # From the bot's pod they all answer, so it is the policy that closes them.
    assert release.in_bot("python3", "-c", reached(closed)).decode().strip() == str([True] * 8)
    tried = agent.shell(python(reached([(bot, 7443), neighbour, *closed])))
    assert tried == str([True] + [False] * 9)


def test_the_proxy_refuses_a_private_host_unless_it_is_approved(agent, served, person, site):
    chat, curl = served.telegram, f"curl -s {site.url}/"
    assert "allow_host" in agent.shell(curl)
    agent.use("allow_host", host=site.address, reason="Our news")
    asked = card(chat, f"host {site.address}")
    assert site.visits == 0
    served.model.on("Live.", call("bash", command=curl))
    chat.tap(chat.admin, asked, "Approve")
    becomes(chat, asked, "Live.")
    chat.sees(person[1], HEADLINE)

    served.model.on("Live.", "It is undone.")
    exchange(chat, chat.admin, chat.dm(chat.admin), "/undo", "Live.")
    assert "allow_host" in agent.shell(curl)
    assert site.visits == 1


def test_links_pipes_and_huge_files_bring_in_nothing_from_the_pod_that_reads_them(agent):
    agent.shell(
        """ln -s /proc/self/environ link.md; ln -s /etc folder
        mkfifo pipe.md; truncate -s 1G huge.md; echo fine > plain.md"""
    )
    for path in ("link.md", "folder/passwd", "pipe.md", "huge.md"):
        assert "Not sent" in agent.use("send_file", path=path)
    assert json.loads(agent.use("send_file", path="plain.md"))["sent"] == "plain.md"
    agent.shell("rm link.md folder pipe.md huge.md")
