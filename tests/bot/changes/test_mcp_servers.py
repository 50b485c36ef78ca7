"""Servers are added, called and removed through the real command. Each test ends with none."""

import json
import re
import subprocess
import threading
import uuid
from contextlib import suppress
from pathlib import Path

import redis

from container.src.tests.harness import eventually
from selfwright_bot.store.store import Store
from selfwright_workers.folders import Folders
from selfwright_workers.sandboxes.servers import SDK_PACKAGE, SDK_PINS
from tests.bot.changes.tracker import Tracker
from tests.standins.model import call
from tests.standins.server import StandIn
from tests.standins.telegram import TelegramStandIn

LITTLE = Path(__file__).with_name("little_server.py").read_text()
EVERYTHING = "@modelcontextprotocol/server-everything"
FILESYSTEM = "@modelcontextprotocol/server-filesystem"


def little(name, *args, **more):
    return {"name": name, "command": "python3", "args": ["-c", LITTLE, name, *args], **more}


def image_of(mcp_agent):
    store = Store(mcp_agent.installation.home, read_only=True)
    try:
        return store.agents.live("main").image
    finally:
        store.close()


def definitions(request):
    return {tool["name"]: tool for tool in request.body["tools"]}


def processes_with(word):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [file] if word.encode() in file.read_bytes() else []
    return found


def watch_redis(home):
    """A list that grows by each command, so that even an entry that is soon deleted is seen."""
    client = redis.Redis(unix_socket_path=str(Folders(home).runtime / "redis.sock"))
    commands, watching = [], threading.Event()

    def watch():
        with suppress(redis.ConnectionError), client, client.monitor() as monitor:
            watching.set()
            while True:
                if monitor.connection.can_read(timeout=1):
                    commands.append(str(monitor.connection.read_response(disable_decoding=True)))

    threading.Thread(target=watch, daemon=True).start()
    assert watching.wait(60)
    return commands


def test_real_packages_are_pinned_called_and_removed_on_the_same_image(mcp_agent):
    model = mcp_agent.model
    mcp_agent.chat.say("hi")
    image = image_of(mcp_agent)

    card = mcp_agent.ask(name="everything", command="npx", args=["-y", EVERYTHING])
    version = re.search(rf"runs: npm {EVERYTHING} (\d\S+), with \d+ more packages", card)[1]
    assert re.search("Tools of everything: .*echo", card)
    assert "mcp__everything__echo" not in model.requests[-1].tools
    mcp_agent.approve()
    assert "describe_tool" not in model.requests[-1].tools
    assert mcp_agent.result("mcp__everything__echo", message="hello") == "Echo: hello"
    picture = mcp_agent.use(call("mcp__everything__get-tiny-image")).body["messages"][-1][
        "content"
    ][0]
    (source,) = [block["source"] for block in picture["content"] if block["type"] == "image"]
    assert (source["media_type"], source["data"][:5]) == ("image/png", "iVBOR")
    sdk = mcp_agent.result("bash", command="ls /opt/mcp/sdk").lower().replace("_", "-")
    held = dict(re.findall(r"(\S+)-(\d\S*)\.dist-info", sdk))
    assert held == {pin.name: pin.version for pin in (SDK_PACKAGE, *SDK_PINS)}

    mcp_agent.ask(name="files", command="npx", args=["-y", FILESYSTEM, "/workspace"])
    mcp_agent.approve()
    card = mcp_agent.ask(
        name="time", command="uvx", args=["mcp-server-time", "--local-timezone=UTC"]
    )
    assert re.search(r"runs: pip mcp-server-time \d", card)
    mcp_agent.approve()
    assert image_of(mcp_agent) == image

    # No registry answers from here on, and the agent falls asleep between messages.
    with StandIn() as empty:
        names = ("npm_config_registry", "NPM_CONFIG_REGISTRY", "PIP_INDEX_URL")
        registries = dict.fromkeys(names, empty.url)
        mcp_agent.restart(SELFWRIGHT_IDLE_MINUTES="0.01", **registries)
        awake = definitions(mcp_agent.use(call("mcp__everything__echo", message="up")))
        mcp_agent.status_shows("The assistant is asleep")
        woken = mcp_agent.use(
            call("mcp__files__write_file", path="/workspace/note.txt", content="by MCP"),
            call("mcp__time__get_current_time", timezone="Asia/Tokyo"),
            call("describe_tool", name="mcp__files__edit_file"),
            call("bash", command="cat /opt/mcp/servers/*/node_modules/@m*/*thing/package.json"),
            call("mcp__everything__echo", message="up"),  # So that it is among the processes.
            call("bash", command="cat /proc/[0-9]*/cmdline"),
        )
    assert definitions(model.requests[-2]) == definitions(woken) == awake
    assert not woken.errors
    assert (mcp_agent.installation.workspace / "note.txt").read_text() == "by MCP"
    assert "+09:00" in woken.results[1]
    assert json.loads(woken.results[3])["version"] == version
    assert "/.servers/everything/.code/package/dist/index.js" in woken.results[5]
    assert not re.search("npx|npm exec|uvx", woken.results[5])

    short, whole = awake["mcp__files__edit_file"], json.loads(woken.results[2])
    assert short["description"].startswith("[short] ")
    assert short["input_schema"]["properties"]["edits"] == {"type": "array"}
    assert "oldText" in whole["input_schema"]["properties"]["edits"]["items"]["properties"]
    assert "[short]" not in awake["mcp__time__get_current_time"]["description"]
    assert "describe_tool" in awake

    mcp_agent.remove("everything", "files", "time")
    assert "no tool named mcp__time__get_current_time" in mcp_agent.error(
        "mcp__time__get_current_time"
    )
    assert image_of(mcp_agent) == image


def test_a_secret_is_used_only_after_the_tap_and_its_value_shows_nowhere(mcp_agent):
    selfwright, model = mcp_agent.installation, mcp_agent.model
    mark = uuid.uuid4().hex  # Part of every value.
    commands = watch_redis(selfwright.home)
    crm = little("crm", env={"CRM_TOKEN": "${CRM_TOKEN}", "PORT": 8080})

    assert "`selfwright secret set CRM_TOKEN`" in mcp_agent.error("add_mcp_server", **crm)
    for stolen in ({"env": {"KEY": "${ANTHROPIC_API_KEY}"}}, {"command": "${slack_bot_token}"}):
        assert "Selfwright's own settings" in mcp_agent.error("add_mcp_server", **crm | stolen)
    selfwright.run("secret", "set", "CRM_TOKEN", input=f'crm"\\é{mark}\n')
    selfwright.run("secret", "set", "TRACKER_TOKEN", input=f"tracker-{mark}\r\n")
    assert selfwright.run("secret", "list") == "CRM_TOKEN\nTRACKER_TOKEN\n"

    card = mcp_agent.ask(**crm, reason="for `sales`\n+ apt harmless")
    assert "env: CRM_TOKEN=${CRM_TOKEN}\n" in card
    assert "env: PORT=8080\n" in card
    assert f"argument: {json.dumps(LITTLE)}\n" in card
    assert "secrets: CRM_TOKEN, readable inside the agent's container" in card
    assert re.search(r"Not tried yet.*\n.*Starting crm, which needs a secret", card)
    assert "Tools of" not in card
    assert "Why: for `sales` + apt harmless\n" in card
    mcp_agent.approve()
    env = json.loads(mcp_agent.result("mcp__crm__env"))
    assert (env["CRM_TOKEN"], env["PORT"]) == ("${CRM_TOKEN}", "8080")
    assert "/usr/bin" in env["PATH"].split(":")
    assert "TRACKER_TOKEN" not in str(env)
    assert "_TOKEN" not in mcp_agent.result("bash", command="env")
    peek = "cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | grep -m1 CRM_TOKEN"
    assert mcp_agent.result("bash", command=peek) == "CRM_TOKEN=${CRM_TOKEN}\n"
    assert (
        mcp_agent.result("bash", command=f"{peek} | wc -c") == f"{len('CRM_TOKEN=') + 7 + 32 + 1}\n"
    )

    card = mcp_agent.ask(**little("crm", "--all", env={"CRM_TOKEN": "${CRM_TOKEN}"}))
    assert re.search(r"(?s)~ MCP server crm.*argument: --all.*replaces:.*PORT=8080", card)
    mcp_agent.chat.say("/reject")

    with Tracker(f"tracker-{mark}") as tracker:
        login = {"Authorization": "Bearer ${TRACKER_TOKEN}"}
        card = mcp_agent.ask(name="tracker", url=f"{tracker.url}/mcp", headers=login)
        assert f"url: {tracker.url}/mcp\n" in card
        assert "header: Authorization: Bearer ${TRACKER_TOKEN}\n" in card
        assert "secrets: TRACKER_TOKEN, sent to that URL alone" in card
        assert "which needs a secret and is at a private address" in card
        assert tracker.logins == []
        mcp_agent.approve()
        filed = mcp_agent.result("mcp__tracker__file_issue", title="first")
        assert filed == "Filed first as Bearer ${TRACKER_TOKEN}"
        tracker.sessions.clear()
        mcp_agent.result("mcp__tracker__file_issue", title="second")
        assert "outcome is unknown" in mcp_agent.error(
            "mcp__tracker__file_issue", title="answer lost"
        )
        assert tracker.issues == ["first", "second", "answer lost"]

        # The server still holds the value, so it must still be hidden.
        selfwright.run("secret", "remove", "CRM_TOKEN")
        assert "Lost the database of ${CRM_TOKEN}" in mcp_agent.error("mcp__crm__crash")
        assert any("${CRM_TOKEN}" in command for command in commands)
        assert mark not in mcp_agent.chat.output + str(commands)

        tracker.token = "another"
        selfwright.sandbox.stop("main")
        status = mcp_agent.status_shows("Server tracker: failed")
        assert "HTTP 401 Unauthorized: Bearer ${TRACKER_TOKEN} is no login" in status
        assert "Server crm: failed: The secret CRM_TOKEN is not set" in status
        mcp_agent.chat.say("hi")
        assert not [name for name in model.requests[-1].tools if name.startswith("mcp__")]
        mcp_agent.remove("crm", "tracker")

    assert mark not in mcp_agent.chat.output + json.dumps([each.body for each in model.requests])
    search = ["grep", "-rlF", "--devices=skip", "--exclude-dir=node_modules", mark, selfwright.home]
    holders = subprocess.run(search, capture_output=True, text=True).stdout.split()
    assert holders == [str(selfwright.home / "secrets/TRACKER_TOKEN")]


def test_servers_in_trouble_hold_up_nothing_and_are_not_offered(mcp_agent):
    selfwright, model = mcp_agent.installation, mcp_agent.model
    mark = uuid.uuid4().hex  # On the command line of every server, and of its child.

    said = mcp_agent.ask(name="broken", command="sh", args=["-c", "echo No such table >&2; exit 1"])
    assert "[card]" not in said
    assert re.search(r"broken did not start.\sNo such table", model.requests[-1].text)
    with Tracker() as tracker:
        card = mcp_agent.ask(name="internal", url=f"{tracker.url}/mcp")
        assert re.search(r"Not tried yet.*\n.*internal, which is at a private address", card)
        assert tracker.logins == []
        mcp_agent.approve()
        for name in ("silent", "shaky"):
            assert "crash, env, hang" in mcp_agent.ask(**little(name, mark))
            mcp_agent.approve()

        before = definitions(model.requests[-1])
        crashed = mcp_agent.use(call("mcp__shaky__crash"))
        assert "outcome is unknown" in crashed.errors[0]
        mcp_agent.result("mcp__shaky__env")
        assert all(definitions(request) == before for request in model.requests[-4:])

        (selfwright.workspace / "shaky.mode").write_text("exit")
        mcp_agent.error("mcp__shaky__crash")
        mcp_agent.status_shows("Server shaky: failed")
        assert "Nothing was done" in mcp_agent.error("mcp__shaky__env")
        assert "mcp__shaky__env" not in model.requests[-1].tools
        assert "shaky is down" in model.requests[-1].prompt

        assert mcp_agent.chat.finish() == 0
        for name in ("shaky", "silent"):
            (selfwright.workspace / f"{name}.mode").write_text("silent")
        with TelegramStandIn() as telegram:
            admin, member = telegram.user("admin"), telegram.user("member")
            bot = selfwright.serve(telegram, SELFWRIGHT_ADMINS=admin.id, SELFWRIGHT_USERS=member.id)
            ours, theirs = telegram.dm(admin), telegram.dm(member)
            asked = len(model.requests)
            telegram.say(member, theirs, mcp_agent.script(call("mcp__shaky__hang")))
            model.wait_for(lambda: model.requests[asked:])
            (selfwright.workspace / "shaky.mode").unlink()  # Only now can it list its tools.
            eventually((selfwright.workspace / "hanging").exists)
            assert "mcp__shaky__hang" not in model.requests[asked].tools
            telegram.say(admin, ours, "hi")
            telegram.sees(ours, "You said")
            telegram.say(
                admin, ours, mcp_agent.script(call("mcp__internal__file_issue", title="up"))
            )
            telegram.sees(ours, "Done.")
            telegram.say(admin, ours, "/status")
            status = telegram.sees(ours, "The assistant is working").text
            assert "Server silent: starting" in status
            assert tracker.issues == ["up"]
            telegram.say(member, theirs, "/stop")
            telegram.sees(theirs, "Stopped.")
            assert len(processes_with(mark)) >= 4

            removal = call("remove_from_environment", servers=["internal", "silent", "shaky"])
            telegram.say(admin, ours, mcp_agent.script(removal))
            telegram.tap(admin, telegram.sees(ours, "- MCP server silent"), "Approve")
            model.wait_for(lambda: "Live." in model.requests[-1].text)
            eventually(lambda: not processes_with(mark))
            assert bot.stop() == 0
