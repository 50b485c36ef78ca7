"""What published servers do: report progress, need paths, repeat themselves, speak HTTP+SSE."""

import json
import os
import sys
from contextlib import contextmanager

from aiohttp import web

from container.src.tests.harness import text_of
from selfwright_bot.proxy.server import NetworkPolicy, RemoteServer
from tests.container.test_mcp import REMOTE, plain, until, welcome
from tests.standins.server import StandIn

SLOW = """
import json, sys, time

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def report(step):
    done = {"progressToken": params["_meta"]["progressToken"], "progress": step, "total": 100}
    send(method="notifications/progress", params={**done, "message": "Rows"})

for request in map(json.loads, sys.stdin):
    params = request.get("params", {})
    if request["method"] == "initialize":
        about = {"serverInfo": {"name": "slow", "version": "1"}, "instructions": "Be patient."}
        result = {**about, "capabilities": {"tools": {}}, "protocolVersion": "2025-06-18"}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "work"}]}
    elif request["method"] == "tools/call":
        for line in open(params["arguments"]["steps"]):
            report(int(line))
        for step in range(50, 100):
            report(step)
            time.sleep(0.01)
        result = {"content": [{"type": "text", "text": "Finished"}]}
    else:
        continue
    send(id=request["id"], result=result)
"""


def test_progress_keeps_a_call_alive_up_to_a_ceiling_and_is_passed_on_sparingly(start, tmp_path):
    slow = {"name": "slow", "argv": [sys.executable, "-c", SLOW]}
    runner = start(slow, our_clock=True, CALL_SECONDS=120, LONGEST_CALL_SECONDS=250)
    assert until(runner, "slow", "connected")["instructions"] == "Be patient."
    os.mkfifo(pipe := tmp_path / "steps")
    runner.hold_clock()

    @contextmanager
    def at_work_for_200_seconds():
        """After the block, it reports fifty more steps and finishes."""
        call = runner.begin("mcp__slow__work", steps=str(pipe))
        with pipe.open("w") as steps:
            for step, seconds in enumerate((0, 100, 100)):
                runner.let_pass(seconds)
                print(step, file=steps, flush=True)
                told = runner.receive("progress")
                assert (told["id"], told["text"]) == (call, f"{step}% Rows")
            yield

    with at_work_for_200_seconds():
        pass
    assert text_of(runner.receive("result")) == "Finished"  # None of the fifty came before it.

    with at_work_for_200_seconds():
        runner.let_pass(51)
    while (frame := runner.receive())["type"] != "result":
        pass
    assert "still working after 250 s" in text_of(frame)


def test_a_server_lists_its_tools_without_its_paths_and_works_once_they_are_there(start, tmp_path):
    runner = start()
    repo, server = runner.workspace / "a/repo", plain("s")
    needs = 'test -d "${0#--repo=}/.git" && exec "$@"'
    server["argv"] = ["sh", "-c", needs, f"--repo={repo}", *server["argv"]]
    welcome(runner, server)
    assert "mcp__s__about" in until(runner, "s", "connected")["tools"]
    assert f"needs {repo}, which this workspace lacks" in runner.error("mcp__s__about")
    assert not repo.parent.exists()
    (repo / ".git").mkdir(parents=True)
    assert "pid" in runner.ok("mcp__s__about")


def test_structured_content_is_added_only_if_it_says_more_than_the_text(start):
    runner = start(plain("s"))
    until(runner, "s", "connected")

    def reply(data, *texts):
        content = [{"type": "text", "text": text} for text in texts]
        return runner.ok("mcp__s__reply", result={"content": content, "structuredContent": data})

    rows = [{"id": 1, "name": "Zoë\nB"}, {"id": 2, "name": None}]
    assert reply({"result": rows}, *map(json.dumps, rows)) == "\n".join(map(json.dumps, rows))
    assert reply({"degrees": 21.5, "sky": "Clear"}, "21.5 °C, clear") == "21.5 °C, clear"
    assert reply({"content": [{"type": "text", "text": "Hi"}]}, "Hi") == "Hi"
    assert reply({"degrees": 5}, "21.5 °C") == '21.5 °C\n{"degrees": 5}'
    assert reply({"rows": []}) == '{"rows": []}'


def test_an_address_of_the_older_transport_is_told_from_a_wrong_one(start, serve_proxy):
    async def events(http):
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(http)
        await stream.write(b"event: endpoint\r\ndata: /messages/?session_id=1\r\n\r\n")
        return stream

    site = StandIn()
    site.app.router.add_get("/events", events)
    with site:
        runner = start()
        paths = {"far": "/events", "wrong": "/nothing"}
        remotes = {name: RemoteServer(site.url + path, {}, True) for name, path in paths.items()}
        serve_proxy(runner, NetworkPolicy(remotes=remotes))
        wrong = {"name": "wrong", "url": "http://wrong.mcp.internal/"}
        welcome(runner, REMOTE, wrong)
        assert "usually ends in /mcp" in until(runner, "far", "failed")["error"]
        assert until(runner, "wrong", "failed")["error"].startswith("HTTP 404")
