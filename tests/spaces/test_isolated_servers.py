"""Servers in containers of their own, through the real command and in both sandboxes."""

import uuid
from pathlib import Path

import pytest

from selfwright_bot.store.vault import Vault
from tests.standins.model import call
from tests.support.served import becomes, card, exchange, new_served_bot

KEEPER = Path(__file__).with_name("keeper_server.py").read_text()
SECRET = f"qz{uuid.uuid4().hex}7qz"
# The shell is never given the secret, so it looks for its form.
SWEEP = r"""grep -rahoE 'qz[0-9a-f]{32}7qz' /workspace /team /state /tmp /run /dev/shm /app \
    /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null | rev; echo swept"""


def keeper(name, **more):
    return {"name": name, "command": "python3", "args": ["-c", KEEPER], **more}


def approve(served, request):
    """Returns the card's text."""
    chat = served.telegram
    served.calls(chat, *served.member(chat), request)
    shown = card(chat, "MCP server")
    chat.tap(chat.admin, shown, "Approve")
    becomes(chat, shown, "Live")
    return shown.text


@pytest.fixture(scope="module")
def team(tmp_path_factory, sandbox_kind):
    """The server `vault` was approved with the mode unset, and the bot then killed."""
    with new_served_bot(tmp_path_factory.mktemp("apart"), sandbox_kind) as served:
        served.serve()
        Vault(served.installation.home).set("KEY", SECRET)
        approve(served, call("add_mcp_server", **keeper("vault", env={"TOKEN": "${KEY}"})))
        chat = served.slack
        assert SECRET[::-1] in served.shell(chat, *served.member(chat), SWEEP)
        served.process.kill()
        yield served.serve(mode="team")
        served.check()


def test_a_secret_leaves_the_agents_containers_when_the_mode_is_set_to_team(team):
    chat = team.slack
    user, dm = team.member(chat)
    for room in (chat.channel(), dm):
        about, swept = team.calls(
            chat, user, room, call("mcp__vault__about"), call("bash", command=SWEEP)
        )
        assert f"token={SECRET[::-1]}" in about and "memory" not in about
        assert swept.strip() == "swept"
    exchange(chat, user, dm, "/status", "Server vault: connected")
