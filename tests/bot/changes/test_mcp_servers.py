"""Servers are added, called and removed through the real command. Each story ends with none."""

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


def image_of(story):
    store = Store(story.installation.home, read_only=True)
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


def test_real_packages_are_pinned_called_and_removed_on_the_same_image(story):
    model = story.model
    story.chat.say("hi")
    image = image_of(story)

    card = story.ask(name="everything", command="npx", args=["-y", EVERYTHING])
    version = re.search(rf"runs: npm {EVERYTHING} (\d\S+), with \d+ more packages", card)[1]
    assert re.search("Tools of everything: .*echo", card)
    assert "mcp__everything__echo" not in model.requests[-1].tools
    story.approve()
    assert "describe_tool" not in model.requests[-1].tools
    assert story.result("mcp__everything__echo", message="hello") == "Echo: hello"
    picture = story.use(call("mcp__everything__get-tiny-image")).body["messages"][-1]["content"][0]
    (source,) = [block["source"] for block in picture["content"] if block["type"] == "image"]
    assert (source["media_type"], source["data"][:5]) == ("image/png", "iVBOR")
    sdk = story.result("bash", command="ls /opt/mcp/sdk").lower().replace("_", "-")
    held = dict(re.findall(r"(\S+)-(\d\S*)\.dist-info", sdk))
    assert held == {pin.name: pin.version for pin in (SDK_PACKAGE, *SDK_PINS)}

    story.ask(name="files", command="npx", args=["-y", FILESYSTEM, "/workspace"])
    story.approve()
    card = story.ask(name="time", command="uvx", args=["mcp-server-time", "--local-timezone=UTC"])
    assert re.search(r"runs: pip mcp-server-time \d", card)
    story.approve()
    assert image_of(story) == image

    # No registry answers from here on, and the agent falls asleep between messages.
    with StandIn() as empty:
        names = ("npm_config_registry", "NPM_CONFIG_REGISTRY", "PIP_INDEX_URL")
        registries = dict.fromkeys(names, empty.url)
        story.restart(SELFWRIGHT_IDLE_MINUTES="0.01", **registries)
        awake = definitions(story.use(call("mcp__everything__echo", message="up")))
        story.status_shows("main is asleep")
        woken = story.use(
            call("mcp__files__write_file", path="/workspace/note.txt", content="by MCP"),
            call("mcp__time__get_current_time", timezone="Asia/Tokyo"),
            call("describe_tool", name="mcp__files__edit_file"),
            call("bash", command="cat /opt/mcp/servers/*/node_modules/@m*/*thing/package.json"),
            call("bash", command="cat /proc/[0-9]*/cmdline"),
        )
    assert definitions(model.requests[-2]) == definitions(woken) == awake
    assert not woken.errors
    assert (story.installation.workspace / "note.txt").read_text() == "by MCP"
    assert "+09:00" in woken.results[1]
    assert json.loads(woken.results[3])["version"] == version
    assert "/everything/node_modules/.bin/mcp-server-everything" in woken.results[4]
    assert not re.search("npx|npm exec|uvx", woken.results[4])

    short, whole = awake["mcp__files__edit_file"], json.loads(woken.results[2])
    assert short["description"].startswith("[short] ")
    assert short["input_schema"]["properties"]["edits"] == {"type": "array"}
    assert "oldText" in whole["input_schema"]["properties"]["edits"]["items"]["properties"]
    assert "[short]" not in awake["mcp__time__get_current_time"]["description"]
    assert "describe_tool" in awake

    story.remove("everything", "files", "time")
    assert "no tool named mcp__time__get_current_time" in story.error("mcp__time__get_current_time")
    assert image_of(story) == image


def test_a_secret_is_used_only_after_the_tap_and_its_value_shows_nowhere(story):
    selfwright, model = story.installation, story.model
    mark = uuid.uuid4().hex  # Part of every value.
    commands = watch_redis(selfwright.home)
    crm = little("crm", env={"CRM_TOKEN": "${CRM_TOKEN}", "PORT": 8080})

    assert "`selfwright secret set CRM_TOKEN`" in story.error("add_mcp_server", **crm)
    for stolen in ({"env": {"KEY": "${ANTHROPIC_API_KEY}"}}, {"command": "${slack_bot_token}"}):
        assert "Selfwright's own settings" in story.error("add_mcp_server", **crm | stolen)
    selfwright.run("secret", "set", "CRM_TOKEN", input=f'crm"\\é{mark}\n')
    selfwright.run("secret", "set", "TRACKER_TOKEN", input=f"tracker-{mark}\r\n")
    assert selfwright.run("secret", "list") == "CRM_TOKEN\nTRACKER_TOKEN\n"

    card = story.ask(**crm, reason="for `sales`\n+ apt harmless")
    assert "env: CRM_TOKEN=${CRM_TOKEN}\n" in card
    assert "env: PORT=8080\n" in card
    assert f"argument: {json.dumps(LITTLE)}\n" in card
    assert "secrets: CRM_TOKEN, readable inside the agent's container" in card
    assert re.search(r"Not tried yet.*\n.*Starting crm, which needs a secret", card)
    assert "Tools of" not in card
    assert "Why: for `sales` + apt harmless\n" in card
    story.approve()
    env = json.loads(story.result("mcp__crm__env"))
    assert (env["CRM_TOKEN"], env["PORT"]) == ("${CRM_TOKEN}", "8080")
    assert "/usr/bin" in env["PATH"].split(":")
    assert "TRACKER_TOKEN" not in str(env)
    assert "_TOKEN" not in story.result("bash", command="env")
    peek = "cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | grep -m1 CRM_TOKEN"
    assert story.result("bash", command=peek) == "CRM_TOKEN=${CRM_TOKEN}\n"
    assert story.result("bash", command=f"{peek} | wc -c") == f"{len('CRM_TOKEN=') + 7 + 32 + 1}\n"

    card = story.ask(**little("crm", "--all", env={"CRM_TOKEN": "${CRM_TOKEN}"}))
    assert re.search(r"(?s)~ MCP server crm.*argument: --all.*replaces:.*PORT=8080", card)
    story.chat.say("/reject")

    with Tracker(f"tracker-{mark}") as tracker:
        login = {"Authorization": "Bearer ${TRACKER_TOKEN}"}
        card = story.ask(name="tracker", url=f"{tracker.url}/mcp", headers=login)
        assert f"url: {tracker.url}/mcp\n" in card
        assert "header: Authorization: Bearer ${TRACKER_TOKEN}\n" in card
        assert "secrets: TRACKER_TOKEN, sent to that URL alone" in card
        assert "which needs a secret and is at a private address" in card
        assert tracker.logins == []
        story.approve()
        filed = story.result("mcp__tracker__file_issue", title="first")
        assert filed == "Filed first as Bearer ${TRACKER_TOKEN}"
        tracker.sessions.clear()
        story.result("mcp__tracker__file_issue", title="second")
        assert "outcome is unknown" in story.error("mcp__tracker__file_issue", title="answer lost")
        assert tracker.issues == ["first", "second", "answer lost"]

        # The server still holds the value, so it must still be hidden.
        selfwright.run("secret", "remove", "CRM_TOKEN")
        assert "Lost the database of ${CRM_TOKEN}" in story.error("mcp__crm__crash")
        assert any("${CRM_TOKEN}" in command for command in commands)
        assert mark not in story.chat.output + str(commands)

        tracker.token = "another"
        selfwright.sandbox.stop("main")
        status = story.status_shows("Server tracker: failed")
        assert "HTTP 401 Unauthorized: Bearer ${TRACKER_TOKEN} is no login" in status
        assert "Server crm: failed: The secret CRM_TOKEN is not set" in status
        story.chat.say("hi")
        assert not [name for name in model.requests[-1].tools if name.startswith("mcp__")]
        story.remove("crm", "tracker")

    assert mark not in story.chat.output + json.dumps([each.body for each in model.requests])
    search = ["grep", "-rlF", "--devices=skip", "--exclude-dir=node_modules", mark, selfwright.home]
    holders = subprocess.run(search, capture_output=True, text=True).stdout.split()
    assert holders == [str(selfwright.home / "secrets/TRACKER_TOKEN")]


def test_servers_in_trouble_hold_up_nothing_and_are_not_offered(story):
    selfwright, model = story.installation, story.model
    mark = uuid.uuid4().hex  # On the command line of every server, and of its child.

    said = story.ask(name="broken", command="sh", args=["-c", "echo No such table >&2; exit 1"])
    assert "[card]" not in said
    assert re.search(r"broken did not start.\sNo such table", model.requests[-1].text)
    with Tracker() as tracker:
        card = story.ask(name="internal", url=f"{tracker.url}/mcp")
        assert re.search(r"Not tried yet.*\n.*internal, which is at a private address", card)
        assert tracker.logins == []
        story.approve()
        for name in ("silent", "shaky"):
            assert "crash, env, hang" in story.ask(**little(name, mark))
            story.approve()

        before = definitions(model.requests[-1])
        crashed = story.use(call("mcp__shaky__crash"))
        assert "outcome is unknown" in crashed.errors[0]
        story.result("mcp__shaky__env")
        assert all(definitions(request) == before for request in model.requests[-4:])

        (selfwright.workspace / "shaky.mode").write_text("exit")
        story.error("mcp__shaky__crash")
        story.status_shows("Server shaky: failed")
        assert "Nothing was done" in story.error("mcp__shaky__env")
        assert "mcp__shaky__env" not in model.requests[-1].tools
        assert "shaky is down" in model.requests[-1].system

        assert story.chat.finish() == 0
        (selfwright.workspace / "shaky.mode").unlink()
        (selfwright.workspace / "silent.mode").write_text("silent")
        with TelegramStandIn() as telegram:
            admin, member = telegram.user("admin"), telegram.user("member")
            bot = selfwright.serve(telegram, SELFWRIGHT_ADMINS=admin.id, SELFWRIGHT_USERS=member.id)
            ours, theirs = telegram.dm(admin), telegram.dm(member)
            asked = len(model.requests)
            telegram.say(member, theirs, story.script(call("mcp__shaky__hang")))
            eventually((selfwright.workspace / "hanging").exists)
            assert "mcp__shaky__hang" not in model.requests[asked].tools
            telegram.say(admin, ours, "hi")
            telegram.sees(ours, "You said")
            telegram.say(admin, ours, story.script(call("mcp__internal__file_issue", title="up")))
            telegram.sees(ours, "Done.")
            telegram.say(admin, ours, "/status")
            status = telegram.sees(ours, "main is working").text
            assert "Server silent: starting" in status
            assert tracker.issues == ["up"]
            telegram.say(member, theirs, "/stop")
            telegram.sees(theirs, "Stopped.")
            assert len(processes_with(mark)) >= 4

            removal = call("remove_from_environment", servers=["internal", "silent", "shaky"])
            telegram.say(admin, ours, story.script(removal))
            telegram.tap(admin, telegram.sees(ours, "- MCP server silent"), "Approve")
            model.wait_for(lambda: "Live." in model.requests[-1].text)
            eventually(lambda: not processes_with(mark))
            assert bot.stop() == 0
