import json
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.machine import eventually
from tests.support.real_servers import free_port
from tests.support.served import card, exchange, new_served_bot

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    address = f"127.0.0.1:{free_port()}"
    with new_served_bot(tmp_path_factory.mktemp("served")) as served:
        served.address = address
        served.serve(monitor_address=address, log_format="JSON")
        exchange(served.telegram, *served.member(served.telegram), "hello", "You said")
        yield served


def get(served, path):
    try:
        with DIRECT.open(f"http://{served.address}{path}") as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def test_status_agents_and_changes_beside_a_running_bot(served):
    chat, run = served.slack, served.installation.run
    chat.say(*served.member(chat), "!install pip cowsay")
    card(chat, "cowsay")
    status = json.loads(run("status", "--json"))
    assert status["chats"] == {"slack": True, "telegram": True}
    assert (status["problems"], status["open_changes"], status["sandbox"]) == ([], 1, "local")
    assert "Problems: none" in run("status")
    [main] = json.loads(run("agents", "--json"))
    assert (main["id"], main["awake"]) == ("main", True)
    [change] = json.loads(run("changes", "--json"))
    assert change["state"] == "awaiting approval" and "cowsay" in run("changes")


def test_metrics_count_what_happened(served):
    families = text_string_to_metric_families(get(served, "/metrics")[1])
    found = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert found["selfwright_chat_connected", "telegram"] == 1
    assert found["selfwright_agents", "down"] == 0
    assert found["selfwright_tokens_total", "main", "in"] > 1000
    assert found[("selfwright_event_loop_lag_seconds",)] > 0
    assert found[("process_open_fds",)] > 0
    assert get(served, "/")[0] == 404


def test_healthz_fails_during_an_outage_and_recovers(served):
    assert get(served, "/healthz") == (200, '{"problems": []}\n')
    served.telegram.fail("poll", times=1000)
    assert eventually(lambda: get(served, "/healthz")[0] == 503)
    assert "Telegram" in served.installation.run("status", status=1)
    served.telegram.fail("poll", times=0)
    assert eventually(lambda: get(served, "/healthz")[0] == 200)


def test_every_line_of_the_log_is_json_and_logs_shows_both_sources(served):
    lines = [json.loads(line) for line in served.process.output.splitlines()]
    assert all(line.keys() == {"time", "level", "message"} for line in lines)
    shown = served.installation.run("logs", "--json", "-n", "1000")
    entries = [json.loads(line) for line in shown.splitlines()]
    assert {each["source"] for each in entries} == {"bot", "workers"}
    assert [each["time"] for each in entries] == sorted(each["time"] for each in entries)
    assert len(served.installation.run("logs", "--json", "-n", "2").splitlines()) == 2


def test_an_address_that_was_asked_for_and_is_taken_stops_the_start(served, selfwright):
    with type(served.telegram)() as chat:
        taken = {"SELFWRIGHT_MONITOR_ADDRESS": served.address}
        assert "to a free address" in selfwright.run("serve", status=1, **chat.settings, **taken)


def test_with_no_bot_the_commands_say_so(selfwright):
    assert json.loads(selfwright.run("status", "--json", status=1))["running"] is False
    assert selfwright.run("changes", "--json") == selfwright.run("agents", "--json") == "[]\n"
    assert "No bot has run" in selfwright.run("logs", status=1)


def test_help_and_completion_load_no_slow_library(selfwright):
    assert selfwright.run("--version").startswith("selfwright ")
    words = {
        "_SELFWRIGHT_COMPLETE": "bash_complete",
        "COMP_WORDS": "selfwright do",
        "COMP_CWORD": "1",
    }
    assert "_SELFWRIGHT_COMPLETE=bash_complete" in selfwright.run("completion", "bash")
    assert selfwright.run(**words).split() == ["plain,doctor"]
    loaded = "import sys, selfwright_bot.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", loaded], text=True).split()
    assert not {"pydantic", "asyncio", "redis", "anthropic"} & set(modules)
