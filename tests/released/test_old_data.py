"""What a release stored must open, whole, in every later one. Never edit the files beside this."""

import json
import subprocess
from pathlib import Path

import pytest

from selfwright_bot.backup.archive import FORMAT
from selfwright_bot.store.schema import MIGRATIONS
from selfwright_workers.folders import agent_owner
from tests.standins.model import call

VERSION = "python3 -c 'import cowsay; print(cowsay.__version__)'"
KEPT = sorted(Path(__file__).parent.glob("*.tar.gz"))


def test_the_current_schema_and_format_have_their_file():
    assert f"schema-{len(MIGRATIONS)}-backup-{FORMAT}.tar.gz" in [file.name for file in KEPT]


@pytest.mark.parametrize("file", KEPT, ids=lambda file: file.name)
@pytest.mark.parametrize("how", ["data folder", "backup"])
def test_it_opens_whole(selfwright, model, file, how):
    if how == "backup":
        selfwright.run("restore", str(file))
    else:
        selfwright.home.mkdir(0o700)
        subprocess.run(["tar", "-xzf", file, "-C", selfwright.home], check=True)
        owner = "{}:{}".format(*agent_owner())
        subprocess.run(["chown", "-R", owner, selfwright.workspace], check=True)

    model.on("what have you", [call("bash", command=VERSION), call("mcp__clock__now")])
    chat = selfwright.chat()
    chat.say("what have you got?")
    request = model.requests[-1]
    assert request.results[0].strip() == "6.0" and not request.errors
    assert request.system.startswith("Be brief.") and "memory/boat.md" in request.system
    assert "The boat is red" in request.history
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
