"""The protocol's own suite, against the client as shipped: a running bot, and a person in chat."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from selfwright_bot.store.vault import Vault
from tests.installation import PATIENCE
from tests.logins.person import approve, browse, next_link
from tests.standins.model import call
from tests.support.served import exchange, new_served_bot

DOCS = (Path(__file__).parents[2] / "docs/logins.md").read_text().partition("## Conformance")[2]
PASSING, OTHERS = (re.findall(r"^(?:- |\| )`(\S+)`", part, re.M) for part in DOCS.split("| --- |"))
MARKS = {"sse-retry": pytest.mark.alone}  # The suite lets the client be only 200 ms late.
IN_DOCKER = ["tools_call", "auth/metadata-default"]
CALLS = {"tools_call": ("add_numbers", {"a": 2, "b": 3}), "sse-retry": ("test_reconnection", {})}
RESULTS = {
    "tools_call": "is 5",
    "sse-retry": "completed successfully",
    "auth/scope-retry-limit": "lacks the right",
    "auth/resource-mismatch": "for a different resource",
}
MISSING = "needs Node 22, and `conformance` of @modelcontextprotocol/conformance: see .ci/run"


@pytest.fixture(scope="module")
def suite():
    if not (path := shutil.which("conformance")):
        (pytest.fail if os.environ.get("REQUIRE_DOCKER") else pytest.skip)(MISSING)
    return path


@pytest.fixture(scope="module")
def bot(suite, tmp_path_factory, sandbox_kind):
    with new_served_bot(tmp_path_factory.mktemp("conformance"), sandbox_kind) as served:
        # Each scenario has its authorization server on a port of its own.
        approve(served.serve(), call("allow_host", host="localhost"))
        yield served
        served.check()


def test_the_docs_name_each_scenario_once(suite):
    listed = subprocess.check_output([suite, "list", "--client"], text=True)
    assert sorted(re.findall(r"^ +- (\S+)", listed, re.M)) == sorted(PASSING + OTHERS)


@pytest.mark.parametrize("scenario", [pytest.param(s, marks=MARKS.get(s, ())) for s in PASSING])
@pytest.mark.parametrize("sandbox_kind", ["local"], indirect=True)
def test_scenario(suite, bot, scenario, tmp_path):
    require_pass(suite, bot, scenario, tmp_path)


@pytest.mark.parametrize("scenario", IN_DOCKER)
@pytest.mark.parametrize("sandbox_kind", ["docker"], indirect=True)
def test_scenario_in_docker(suite, bot, scenario, tmp_path):
    require_pass(suite, bot, scenario, tmp_path)


def require_pass(suite, bot, scenario, tmp_path):
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{short}/test.sock")
        listener.listen()
        listener.settimeout(60)
        command = shlex.join([sys.executable, str(Path(__file__).with_name("hand_over.py")), path])
        limit = str(PATIENCE * 1000)  # The first scenario waits for a build.
        arguments = ["--command", command, "--scenario", scenario, "--timeout", limit]
        with subprocess.Popen(
            [suite, "client", *arguments],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as run:
            with listener.accept()[0] as client, client.makefile() as lines:
                play(bot, scenario, *json.loads(lines.readline()))
            report = run.communicate()[0]
    assert run.returncode == 0, report
    assert re.search(r"Passed: ([1-9]\d*)/\1, 0 failed, 0 warnings", report), report


def play(bot, scenario, url, context):
    """Ask for the server, approve it, and call its tool, logging in whenever a link comes."""
    chat, name = bot.slack, "suite"
    user, dm = bot.member(chat)
    server = {"name": name, "url": url}
    if scenario.startswith("auth/"):
        server["login"] = "personal"
    if scenario == "auth/basic-cimd":  # The suite expects this address, and does not fetch it.
        server["client_id"] = "https://conformance-test.local/client-metadata.json"
    if "client_secret" in context:
        Vault(bot.installation.home).set("SUITE", context["client_secret"])
        server |= {"client_id": context["client_id"], "client_secret": "${SUITE}"}
    approve(bot, call("add_mcp_server", **server))
    if scenario == "initialize":  # Its server has no tools.
        return

    tool, arguments = CALLS.get(scenario, ("test-tool", {}))
    used = []
    for _ in range(5):  # More logins than the suite allows, so that only the bot's bound holds.
        [result] = bot.calls(chat, user, dm, call(f"mcp__{name}__{tool}", **arguments))
        if "needs a login" not in result or "link" not in result:
            break
        used.append(next_link(chat, user, used))
        exchange(chat, user, dm, browse(used[-1]), "The login to suite is made")
    assert re.search(RESULTS.get(scenario, "^test$"), result), result
    if scenario == "sse-retry":  # The suite ends only once the client has left its stream.
        approve(bot, call("remove_from_environment", servers=[name]))
