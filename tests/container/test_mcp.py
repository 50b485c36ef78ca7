import base64
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from container.src.tests.harness import PATIENCE, eventually, is_running, png, text_of
from selfwright_bot.proxy.server import NetworkPolicy, RemoteServer

HERE = Path(__file__).parent
REMOTE = {"name": "far", "url": "http://far.mcp.internal/"}


def plain(name, env=None, **options):
    argv = [sys.executable, str(HERE / "plain_server.py"), json.dumps(options, default=str)]
    return {"name": name, "argv": argv, "env": env or {}}


def until(runner, name, status, tool=None):
    while True:
        (server,) = [server for server in runner.state["servers"] if server["name"] == name]
        if server["status"] == status and (tool is None or tool in server["tools"]):
            return server
        runner.receive("state")


def welcome(runner, *servers):
    runner.send(type="welcome", servers=servers)
    runner.receive("state")


def mcp_tools(runner):
    return {t["name"]: t for t in runner.state["tools"] if t["name"].startswith("mcp__")}


def test_a_server_that_cannot_start_is_reported_with_its_last_words(start):
    def python(name, code):
        return {"name": name, "argv": [sys.executable, "-c", code], "env": {}}

    node = r"exit('Error: no module\n    at load (x.js)\n}\n\nNode.js v22.1.0')"
    runner = start(
        python("loud", r"exit('Loading\nCRM_TOKEN is not set\n')"),
        python("mute", "exit(3)"),
        python("node", node),
        {"name": "absent", "argv": ["no-such-program"], "env": {}},
    )
    assert {server["status"] for server in runner.state["servers"]} == {"starting"}
    assert until(runner, "loud", "failed")["error"] == "CRM_TOKEN is not set"
    assert "status 3" in until(runner, "mute", "failed")["error"]
    assert until(runner, "node", "failed")["error"] == "Error: no module"
    assert "Could not start no-such-program" in until(runner, "absent", "failed")["error"]
    assert not mcp_tools(runner)
    assert "CRM_TOKEN is not set" in runner.error("mcp__loud__search")


def test_silent_and_hanging_servers_hold_up_nothing_and_leave_no_child(start, tmp_path):
    pids = tmp_path / "pids"
    runner = start(our_clock=True, START_SECONDS=4, CALL_SECONDS=2)
    runner.hold_clock()
    welcome(
        runner,
        plain("silent", silent=True, pids=pids),
        plain("healthy", pids=pids),
        plain("hanging", pids=pids),
    )
    assert runner.ok("bash", command="echo hi") == "hi\n"
    until(runner, "healthy", "connected")
    until(runner, "hanging", "connected")
    runner.begin("mcp__hanging__hang")
    assert "pid" in runner.ok("mcp__healthy__about")
    eventually(lambda: len(pids.read_text().splitlines()) == 3)
    runner.clock.unlink()
    result = runner.receive("result")
    assert result["is_error"]
    assert re.search(r"did not answer within 2 s.\sThe outcome is unknown", text_of(result))
    error = until(runner, "silent", "failed")["error"]
    assert error == "No answer within 4 s. Waiting for the database"

    runner.process.terminate()
    assert runner.process.wait(PATIENCE) == 0
    assert len(pids.read_text().split()) >= 6
    eventually(lambda: not any(map(is_running, pids.read_text().split())))


def test_a_server_that_keeps_crashing_stays_failed_until_it_is_steady(start, tmp_path):
    pids, flaw = tmp_path / "pids", tmp_path / "flaw"
    runner = start(plain("crm", pids=pids, dies_while=flaw), STEADY_SECONDS=12)
    until(runner, "crm", "connected")
    first = pids.read_text().split()
    assert re.search(r"lost the database\sThe outcome is unknown", runner.error("mcp__crm__crash"))
    eventually(lambda: len(pids.read_text().splitlines()) == 2)
    eventually(lambda: not any(map(is_running, first)))
    runner.send(type="ping")
    runner.receive("pong")  # By now the state is that of its second life.
    until(runner, "crm", "connected")

    flaw.touch()
    runner.error("mcp__crm__crash")
    until(runner, "crm", "failed")
    assert not mcp_tools(runner)

    eventually(lambda: len(pids.read_text().splitlines()) >= 4)  # One more whole life has passed.
    runner.send(type="ping")
    while runner.receive()["type"] != "pong":
        assert not mcp_tools(runner)
    flaw.unlink()
    until(runner, "crm", "connected")
    about = json.loads(runner.ok("mcp__crm__about"))
    assert str(about["pid"]) in pids.read_text().split()[6:]


def test_a_server_gets_its_own_environment_and_nothing_from_the_workspace(start):
    runner = start(
        plain("crm", env={"CRM_TOKEN": "crm-secret", "PORT": 8080}),
        plain("other", env={"OTHER_TOKEN": "other-secret"}),
        env={"SSL_CERT_FILE": "/company/ca.pem"},
    )
    until(runner, "crm", "connected")
    about = runner.ok("mcp__crm__about")
    env = json.loads(about)["env"]
    assert (env["CRM_TOKEN"], env["PORT"]) == ("crm-secret", "8080")
    assert env["SSL_CERT_FILE"] == "/company/ca.pem"
    assert Path(env["HOME"]).is_dir()
    assert runner.ok("bash", command="echo $PATH $https_proxy").split() == [
        env["PATH"],
        env["HTTPS_PROXY"],
    ]
    assert "other-secret" not in about
    assert str(runner.workspace) not in about
    assert "-secret" not in runner.ok("bash", command="env")


def test_a_new_welcome_keeps_unchanged_servers_running(start):
    def pid(name):
        until(runner, name, "connected")
        return json.loads(runner.ok(f"mcp__{name}__about"))["pid"]

    runner = start(plain("kept"), plain("changed"), plain("removed"))
    kept, changed, removed = map(pid, ("kept", "changed", "removed"))
    runner.disconnect()
    runner.connect([plain("kept"), plain("changed", env={"MODE": "new"})])
    assert [server["status"] for server in runner.state["servers"]] == ["connected", "starting"]
    assert pid("kept") == kept
    assert pid("changed") != changed
    eventually(lambda: not is_running(changed) and not is_running(removed))


def test_a_cancel_reaches_the_server(start, tmp_path):
    log = tmp_path / "log"
    runner = start(plain("slow", log=log))
    until(runner, "slow", "connected")
    call_id = runner.begin("mcp__slow__hang")
    eventually(lambda: "tools/call" in log.read_text())
    runner.send(type="cancel", id=call_id)
    eventually(lambda: "notifications/cancelled" in log.read_text())
    assert "pid" in runner.ok("mcp__slow__about")


def test_old_protocol_versions_work(start):
    versions = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
    runner = start(*(plain(version, version=version) for version in versions))
    for version in versions:
        until(runner, version, "connected")
        assert "pid" in runner.ok(f"mcp__{version}__about")


def test_names_are_acceptable_unique_and_stable(start):
    names = ["a.b", "a/b", "a_b", "検索", "x" * 200, "x" * 201, "b__c", ""]
    tools = [{"name": name} for name in [*names, "a_b"]]
    runner = start(
        plain("a", tools=tools), plain("a__b", tools=[{"name": "c"}]), plain("z", tools=tools[1:2])
    )
    until(runner, "a__b", "connected")
    listed = until(runner, "a", "connected")["tools"]
    spelled = {json.loads(runner.ok(name))[0]: name for name in listed}
    assert sorted(spelled) == sorted(names)
    assert spelled["a_b"] == "mcp__a__a_b"
    until(runner, "z", "connected")
    assert len(mcp_tools(runner)) == len(names) + 2
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in mcp_tools(runner))

    welcome(runner, plain("a", tools=tools[1:2]))
    assert until(runner, "a", "connected")["tools"] == [spelled["a/b"]]


def test_schemas_are_made_acceptable_and_keep_their_arguments(start):
    text, number = {"type": "string"}, {"type": "number"}
    by_id = {"properties": {"kind": text, "id": number}, "required": ["kind", "id"]}
    by_name = {"properties": {"kind": text, "id": text, "name": text}, "required": ["kind"]}
    schemas = {
        "none": None,
        "untyped": {"properties": {"q": text}},
        "one": {"oneOf": [{"$ref": "#/$defs/by_id"}, by_name], "$defs": {"by_id": by_id}},
        "all": {"allOf": [by_id, {"anyOf": [by_name]}]},
        "loop": {"$ref": "#/$defs/a", "$defs": {"a": {"anyOf": [{"$ref": "#/$defs/a"}]}}},
        "draft3": {"properties": {"q": {**text, "required": True}, "r": "string"}, "required": 1},
        "odata": {"properties": {"$filter": text}, "required": ["$filter"]},
        "huge": {"properties": {"q": {**text, "description": "d" * 40_000}}},
    }
    tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
    tools[0] |= {"description": "\ud800" + "d" * 40_000, "outputSchema": {"type": "array"}}
    runner = start(plain("s", tools=tools))
    until(runner, "s", "connected")

    made = {name[8:]: tool["input_schema"] for name, tool in mcp_tools(runner).items()}
    assert made.keys() == schemas.keys()
    for schema in made.values():
        Draft202012Validator.check_schema(schema)
        assert schema["type"] == "object"
        assert not schema.keys() & {"oneOf", "anyOf", "allOf"}
    assert all(len(json.dumps(tool)) < 3000 for tool in mcp_tools(runner).values())
    assert made["one"]["properties"] == {
        "kind": text,
        "id": {"anyOf": [number, text]},
        "name": text,
    }
    assert (made["one"]["required"], made["all"]["required"]) == (["kind"], ["kind", "id"])
    assert made["draft3"]["properties"] == {"q": text, "r": {}}
    (key,) = made["odata"]["required"]
    assert re.fullmatch(r"[\w.-]+", key)
    assert json.loads(runner.ok("mcp__s__odata", **{key: "x"})) == ["odata", {"$filter": "x"}]


def test_every_kind_of_result_comes_through(start):
    def reply(*content, **more):
        return runner.call("mcp__s__reply", result={"content": content, **more})

    def words(text):
        return {"type": "text", "text": text}

    runner = start(plain("s"))
    until(runner, "s", "connected")
    data = base64.b64encode(png()).decode()
    image = {"type": "image", "data": data, "mimeType": "image/jpeg"}
    source = {"type": "base64", "media_type": "image/png", "data": data}
    shown = [words("before"), {"type": "image", "source": source}, words("after")]
    assert reply(words("before"), image, words(" "), words("after"))["content"] == shown

    sound = text_of(reply({"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}))
    assert Path(re.search(r"in (/.*)\]", sound)[1]).read_bytes() == b"RIFF"
    assert "can't be shown" in text_of(reply({**image, "data": "PHN2Zz4="}))
    note = {"type": "resource", "resource": {"uri": "note://1", "text": "Buy milk"}}
    link = {"type": "resource_link", "uri": "note://2", "name": "Two"}
    assert re.search(r"note://1\]\nBuy milk\n.*Two: note://2", text_of(reply(note, link)))

    assert text_of(reply(structuredContent={"n": 1})) == '{"n": 1}'
    assert text_of(reply(words('{"n":1}'), structuredContent={"n": 1})) == '{"n":1}'
    assert text_of(reply(words("Found"), structuredContent={"n": 1})) == 'Found\n{"n": 1}'
    assert text_of(reply()) == "(no output)"
    assert text_of(reply(words("aSURROGATE"))) == "a\ufffd"

    failed = reply(words("No such row"), isError=True)
    assert (failed["is_error"], text_of(failed)) == (True, "No such row")
    refused = runner.error("mcp__s__reply", error={"code": -32602, "message": "Bad id"})
    assert refused == "s answered with an error: Bad id"


def follows_changes(runner, name):
    until(runner, name, "connected")
    assert runner.ok(f"mcp__{name}__add", a=2, b=3) == "5"
    assert "left out" in runner.ok(f"mcp__{name}__large")
    runner.ok(f"mcp__{name}__grow")
    until(runner, name, "connected", tool=f"mcp__{name}__grown")
    return runner.ok(f"mcp__{name}__grown") == "new"


class Site:
    """A remote server that can restart on the same port."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.process = None

    def restart(self, manner):
        self.stop()
        descriptor = self.listener.fileno()
        argv = [sys.executable, str(HERE / "sdk_server.py"), str(descriptor), manner]
        self.process = subprocess.Popen(argv, pass_fds=[descriptor])

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def policy(self, token="token"):
        url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/mcp"
        return NetworkPolicy(
            remotes={"far": RemoteServer(url, {"Authorization": f"Bearer {token}"}, True)}
        )


@pytest.fixture
def site():
    site = Site()
    with site.listener:
        yield site
        site.stop()


@pytest.mark.parametrize(("manner", "version"), [("404", "2025-11"), ("stateless", "2026-07")])
def test_a_remote_server_is_reached_through_the_proxy(start, serve_proxy, site, manner, version):
    site.restart(manner)
    serve_proxy(runner := start(), site.policy())
    welcome(runner, REMOTE)
    assert follows_changes(runner, "far")
    assert runner.ok("mcp__far__protocol").startswith(version)


def test_a_forgotten_session_is_replaced_even_if_the_status_is_400(
    start, serve_proxy, site, tmp_path
):
    log = tmp_path / "log"
    site.restart("400")
    serve_proxy(runner := start(), site.policy())
    welcome(runner, REMOTE)
    until(runner, "far", "connected")
    site.restart("400")
    assert runner.ok("mcp__far__write", path=str(log)) == "done"
    assert log.read_text() == "written\n"


def test_a_server_that_refuses_the_login_is_not_asked_in_another_protocol(start, serve_proxy, site):
    site.restart("404")
    serve_proxy(runner := start(), site.policy("wrong"))
    welcome(runner, REMOTE)
    error = until(runner, "far", "failed")["error"]
    assert "HTTP 401" in error and "initialize" in error and "discover" not in error
