"""One card for several parts, and the checks that prove them, as the terminal shows it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from selfwright_bot.changes.trials.suite import SuiteRun
from selfwright_workers.revision import Check, Host, Package
from tests.standins.model import call
from tests.support.builder_scripts import report, write
from tests.support.in_process import bot_in_process, settings_for
from tests.support.main_agent import new_main_agent

LITTLE_SERVER = (Path(__file__).parent / "little_server.py").read_text()
SPEAK = """\
def run(words: str) -> str:
    '''Have a cow say it.'''
    import cowsay

    return cowsay.get_output_string("cow", words)
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory, sandbox_kind):
    with new_main_agent(tmp_path_factory.mktemp("c"), sandbox_kind) as agent:
        yield agent.open()


@pytest.fixture
def agent(shared):
    shared.say("/new")
    return shared


@pytest.fixture
def feed():
    class Feed(BaseHTTPRequestHandler):
        def do_GET(self):
            server.hits += 1
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(b"Morning news")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Feed) as server:
        server.hits, server.status, server.host = 0, 200, f"127.0.0.1:{server.server_port}"
        server.check = (
            "python3 -c 'import urllib.request as u; "
            f'print(u.urlopen("http://{server.host}/").read().decode())\''
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def ask(agent, tool="request_change", **parts):
    return agent.calls(call(tool, reason="to test", **parts))


def approve(agent):
    return agent.say("/approve").shown


def installed(agent):
    return json.loads(agent.result("list_environment"))["installed"]


def key(command):
    return Check(command=command).key


def test_a_draft_its_package_a_host_and_a_check_are_one_card_and_one_undo(agent, feed):
    done = agent.task(
        write("src/tools/speak.py", SPEAK),
        call("check_draft"),
        call("check_draft", pip=["cowsay"]),
        report(),
    )
    assert "name them all in check_draft" in done.results[1]
    assert done.status.startswith("passed every check")
    assert "[card] The assistant wants" not in done.shown

    check = """call-tool speak '{"words": "moo"}' | head -2; echo 'Tried: all is well'"""
    asked = ask(agent, agentGroupId="Builder", hosts=[{"host": feed.host}], check=check)
    card = asked.shown
    assert card.count("[card]") == 1
    for line in ("+ pip cowsay ", f"+ host {feed.host}", "+ src/tools/speak.py", f"  $ {check}"):
        assert line in card
    assert "  > | moo |" in card
    assert "  > Tried: all is well" in card
    assert "Live." in approve(agent)
    assert "moo" in agent.result("speak", words="moo")
    assert any(check in each for each in installed(agent))
    assert key(check) not in agent.model.requests[-1].prompt

    agent.say("/undo")
    assert installed(agent) == []
    assert "speak" not in agent.model.requests[-1].tools


def test_packages_can_be_named_only_in_the_request(agent):
    done = agent.task(write("src/tools/speak.py", SPEAK), report())
    assert "call request_change with agentGroupId" in done.status
    assert "[card]" not in agent.submit()
    card = ask(agent, agentGroupId="Builder", pip=["cowsay"]).shown
    assert "+ src/tools/speak.py" in card
    assert "1 existing and 0 new tests pass" in card
    agent.say("/reject no")


def test_a_change_that_breaks_a_check_reaches_a_card_only_by_dropping_it(agent):
    check = "python3 -c 'import cowsay'"
    ask(agent, "install_packages", pip=["cowsay"], check=check)
    assert "Live." in approve(agent)

    refused = ask(agent, "remove_from_environment", pip=["cowsay"])
    assert "[card]" not in refused.shown
    told = refused.requests[-1].text
    assert "It breaks an earlier check" in told
    assert "No module named 'cowsay'" in told
    assert f'drop_checks: ["{key(check)[6:]}"]' in told

    card = ask(agent, "remove_from_environment", pip=["cowsay"], drop_checks=[key(check)[6:]]).shown
    assert f"Attention: It drops {key(check)} ({check})" in card
    assert "Live." in approve(agent)
    assert installed(agent) == []


def test_a_check_that_needs_a_host_runs_after_the_tap(agent, feed):
    plain = ask(agent, hosts=[feed.host], check="echo no good; false")
    assert "[card]" not in plain.shown
    assert "  > no good" in plain.requests[-1].text

    card = ask(agent, hosts=[feed.host], check=feed.check).shown
    assert f"has not run yet, since it needs host {feed.host}" in card
    assert feed.hits == 0
    feed.status = 503
    assert "It failed, and everything is as it was" in approve(agent)
    assert (feed.hits, installed(agent)) == (1, [])

    feed.status = 200
    ask(agent, hosts=[feed.host], check=feed.check)
    assert "  > Morning news" in approve(agent) + agent.model.requests[-1].text
    assert feed.hits == 2

    feed.status = 503  # Its service is down, which is not the next change's fault.
    card = ask(agent, hosts=[feed.host], pip=["cowsay"]).shown
    assert f"The earlier {key(feed.check)} has not run yet" in card
    assert feed.hits == 2
    outcome = approve(agent)
    assert (
        f"Live. Failing with this change and without it, and so proving nothing: {key(feed.check)}"
        in outcome
    )

    hits = feed.hits
    agent.say("/undo")
    agent.say("/undo")
    assert (feed.hits, installed(agent)) == (hits, [])


def test_a_check_calls_a_servers_tool_unless_that_is_under_rules(agent):
    server = {"name": "little", "command": "python3", "args": ["-c", LITTLE_SERVER, "little"]}
    check = "call-tool mcp__little__env | grep -o '\"PATH\"'"
    assert '  > "PATH"' in ask(agent, servers=[server], check=check).shown
    agent.say("/reject no")
    assert '  > "PATH"' in ask(agent, servers=[server | {"isolated": True}], check=check).shown
    agent.say("/reject no")

    misused = ask(agent, check="call-tool bash 'not json' || call-tool nothing")
    assert "a JSON object" in misused.requests[-1].text
    assert "There is no tool nothing. There are: bash" in misused.requests[-1].text

    ruled = ask(agent, servers=[server | {"tools": {"crash": "ask"}}], check=check)
    assert "[card]" not in ruled.shown
    assert "read-only and allowed" in ruled.requests[-1].text


def test_a_check_alone_can_be_asked_for_and_its_dropping_blocks_no_undo(agent, feed):
    first = ask(agent, hosts=[feed.host], check="true")
    number = json.loads(next(r for each in first.requests for r in each.results))["change"]
    approve(agent)
    ask(agent, check="echo fine", drop_checks=["true"])
    approve(agent)
    assert "restarted with it" not in agent.model.requests[-1].text
    assert "Live." in agent.say(f"/undo {number}").shown
    assert installed(agent) == [f"{key('echo fine')}\n  $ echo fine"]
    ask(agent, drop_checks=["echo fine"])
    approve(agent)


def test_a_check_that_needs_a_secret_runs_after_the_tap_and_never_shows_it(agent):
    agent.installation.run("secret", "set", "CRM_TOKEN", input="crm-8c1f77a2e5\n")
    server = {"name": "crm", "command": "python3", "args": ["-c", LITTLE_SERVER, "crm"]}
    server["env"] = {"CRM_TOKEN": "${CRM_TOKEN}"}
    check = "call-tool mcp__crm__env | grep -o 'CRM_TOKEN[^,]*'"
    card = ask(agent, servers=[server], check=check).shown
    assert "since it needs the server crm, which needs a secret" in card
    outcome = approve(agent) + agent.model.requests[-1].text
    assert "Live." in outcome
    assert '  > CRM_TOKEN": "' in outcome
    assert "8c1f77a2e5" not in outcome
    assert "holds a secret" in agent.result("request_change", check="echo crm-8c1f77a2e5")
    agent.say("/undo")


def test_an_upgrade_that_breaks_a_check_is_told_of_and_follows_when_that_is_dropped(tmp_path):
    check = "grep -x 'ROW_9 = 9' /app/src/table.py"
    with new_main_agent(tmp_path) as agent:
        ask(agent.open(), check=check)
        approve(agent)
        agent.chat.finish()
        table = agent.container / "src/table.py"
        table.write_text(table.read_text().replace("ROW_9 = 9", "ROW_9 = 90"))
        agent.open().chat.prints("It breaks an earlier check", 0)
        ask(agent, drop_checks=[check])
        start = len(agent.chat.output)
        approve(agent)
        agent.chat.prints("(runner upgrade) of the assistant", start)
        assert "ROW_9 = 90" in agent.result("bash", command="grep ROW_9 /app/src/table.py")


async def test_the_suite_runs_once_for_a_draft_with_packages(tmp_path, sandbox_kind, monkeypatch):
    runs = []

    async def passed(run, link):
        runs.append(run.name)
        return 0

    monkeypatch.setattr(SuiteRun, "passed", passed)
    async with bot_in_process(settings_for(tmp_path, sandbox_kind)) as bot:
        await bot.wake()
        live = bot.live
        draft = {
            "files": live.content.files | {"src/tools/speak.py": SPEAK},
            "packages": (Package(manager="pip", name="cowsay"),),
        }
        for along in ({}, {}, {"checks": (Check(command="true"),), "hosts": (Host(name="db"),)}):
            wanted = live.content.model_copy(update=draft | along)
            await bot.bot.changes.trials.run(wanted, live, print, approved=False, named_tests=[])
    assert runs == ["existing", "new"]


@pytest.mark.parametrize(
    ("parts", "refusal"),
    [
        ({}, "Name at least one thing"),
        ({"pip": ["cowsay"], "servers": [{"name": "crm"}]}, "server crm: Give a server either"),
        ({"servers": [{"name": "crm", "port": 1}]}, "There is no argument servers.0.port"),
        ({"drop_checks": ["abc"]}, "you have no check 'abc'"),
        ({"check": "x" * 2001}, "over 2,000 characters"),
        ({"check": "true \u202e"}, "invisible character"),
    ],
)
def test_a_bad_part_names_itself(agent, parts, refusal):
    assert refusal in agent.result("request_change", **parts)
