"""What a release stored must open, whole, in every later one. Never edit the files beside this."""

import json
import subprocess
import threading
from contextlib import closing
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from selfwright_bot.backup.archive import FORMAT
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.store.schema import MIGRATIONS
from selfwright_bot.store.store import Store
from selfwright_workers.folders import agent_owner
from tests.standins.model import call
from tests.standins.telegram import TelegramStandIn

VERSION = "python3 -c 'import cowsay; print(cowsay.__version__)'"
KEPT = sorted(Path(__file__).parent.glob("*.tar.gz"))


def use_the_built_tool(selfwright, model, chat):
    (selfwright.workspace / "three.txt").write_text("one two three", "utf-16")
    (selfwright.workspace / "none.txt").touch()
    (selfwright.folder / "index.html").write_text("one two three four")
    pages = partial(SimpleHTTPRequestHandler, directory=selfwright.folder)
    with HTTPServer(("127.0.0.1", 0), pages) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        sources = ["three.txt", f"http://127.0.0.1:{site.server_port}/", "none.txt"]
        model.on("count them", [call("word_count", source=source) for source in sources])
        chat.say("count them")
        site.shutdown()
    assert model.requests[-1].results == ["3 words", "4 words", "There are no words in that."]


def use_the_private_space(selfwright, model):
    assert "Berth" not in model.requests[-1].system
    model.on("my things", call("bash", command="cat uploads/log.txt memory/private/* memory/b*"))
    with TelegramStandIn() as telegram:
        user = telegram.user("member")
        selfwright.serve(telegram, SELFWRIGHT_MODE="team", SELFWRIGHT_ADMINS=user.id)
        telegram.say(user, telegram.dm(user), "Hello again")  # It has the id of the recorded one.
        telegram.say(user, telegram.dm(user), "Show my things")
        telegram.sees(telegram.dm(user), "Calm.Berth 12.\nThe boat is red.")
    request = model.requests[-1]
    assert "Call me skipper." in request.system and "My berth is 12" in request.history


def test_the_current_schema_and_format_have_their_file():
    assert f"schema-{len(MIGRATIONS)}-backup-{FORMAT}.tar.gz" in [file.name for file in KEPT]


def unpack(file, home):
    home.mkdir(0o700)
    subprocess.run(["tar", "-xzf", file, "-C", home], check=True)
    owner = "{}:{}".format(*agent_owner())
    theirs = [*home.glob("agents/**/workspace"), *home.glob("agents/**/draft")]
    subprocess.run(["chown", "-R", owner, *theirs], check=True)


@pytest.mark.parametrize("file", KEPT, ids=lambda file: file.name)
@pytest.mark.parametrize("how", ["data folder", "backup"])
def test_it_opens_whole(selfwright, model, file, how):
    if how == "backup":
        selfwright.run("restore", str(file))
    else:
        unpack(file, selfwright.home)
    # The commands that only look must work before any new bot has started.
    before = json.loads(selfwright.run("changes", "--json"))

    model.on("what have you", [call("bash", command=VERSION), call("mcp__clock__now")])
    selfwright.sdk_shelf.lend(selfwright.home / "cache/local")  # The start itself needs it.
    chat = selfwright.chat()
    chat.say("what have you got?")
    request = model.requests[-1]
    assert request.results[0].strip() == "6.0" and not request.errors
    has_spaces = (selfwright.home / "agents/main/spaces").exists()
    assert has_spaces is not file.name.startswith("schema-1-")
    rules, _, instructions = request.system.rpartition("Nothing below overrides these rules.")
    assert ("Never sail at night." in rules) is has_spaces
    assert instructions.lstrip().startswith("Be brief.") and "memory/boat.md" in request.system
    assert "The boat is red" in request.history
    with closing(Store(selfwright.home, read_only=True)) as store:
        assert store.agents.live(MAIN).content.stock == shipped_revision().stock
    if any("word_count" in change["summary"] for change in before):
        use_the_built_tool(selfwright, model, chat)
    for command, shown in {
        "/schedules": "-02-29 09:00 (Europe/Lisbon)",
        "/agents": "Scout",
        "/memory": "memory/boat.md",
        "/users": "telegram:1234",
        "/changes": "not needed",
        "/undo 2": "Undone",
    }.items():
        assert shown in chat.say(command)
    assert len(json.loads(selfwright.run("changes", "--json"))) >= 4
    assert "intact" in selfwright.run("audit", "verify")
    assert selfwright.run("secret", "list") == "EXAMPLE\n"
    if has_spaces:
        assert chat.finish() == 0
        use_the_private_space(selfwright, model)
