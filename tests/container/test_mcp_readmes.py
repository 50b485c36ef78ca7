"""What published servers do: report progress, need paths, repeat themselves, speak HTTP+SSE."""

import json
import sys

from aiohttp import web

from container.src.tests.harness import text_of
from selfwright_bot.proxy.server import NetworkPolicy, RemoteServer
from tests.container.test_mcp import REMOTE, plain, until
from tests.standins.server import StandIn

SLOW = """
import json, sys, time

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

for request in map(json.loads, sys.stdin):
    params = request.get("params", {})
    if request["method"] == "initialize":
        about = {"serverInfo": {"name": "slow", "version": "1"}, "instructions": "Be patient."}
        result = {**about, "capabilities": {"tools": {}}, "protocolVersion": "2025-06-18"}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "work"}]}
    elif request["method"] == "tools/call":
        steps, token = params["arguments"]["steps"], params["_meta"]["progressToken"]
        for step in range(steps):
            report = {"progressToken": token, "progress": step, "total": steps, "message": "Rows"}
            send(method="notifications/progress", params=report)
            time.sleep(0.01)
        result = {"content": [{"type": "text", "text": "Finished"}]}
    else:
        continue
    send(id=request["id"], result=result)
"""


def test_progress_keeps_a_call_alive_up_to_a_ceiling_and_is_passed_on_sparingly(start):
    slow = {"name": "slow", "argv": [sys.executable, "-c", SLOW]}
    runner = start(slow, CALL_SECONDS=1.5, LONGEST_CALL_SECONDS=5)
    assert until(runner, "slow", "connected")["instructions"] == "Be patient."

    def work(steps):
        call, lines = runner.begin("mcp__slow__work", steps=steps), []
        while (frame := runner.receive())["type"] != "result":
            lines += [frame["text"]] if frame["type"] == "progress" and frame["id"] == call else []
        return lines, text_of(frame)

    lines, result = work(200)
    assert result == "Finished"
    assert 1 <= len(lines) <= 3
    assert all(line.endswith("% Rows") for line in lines)
    assert "still working after 5 s" in work(10_000)[1]


def test_a_server_lists_its_tools_without_its_paths_and_works_once_they_are_there(start, tmp_path):
    runner = start()
    repo, server = runner.workspace / "a/repo", plain("s")
    needs = 'test -d "${0#--repo=}/.git" && exec "$@"'
    server["argv"] = ["sh", "-c", needs, f"--repo={repo}", *server["argv"]]
    runner.send(type="welcome", servers=[server])
    runner.receive("state")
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
        runner.send(type="welcome", servers=[REMOTE, wrong])
        runner.receive("state")
        assert "usually ends in /mcp" in until(runner, "far", "failed")["error"]
        assert until(runner, "wrong", "failed")["error"].startswith("HTTP 404")
