"""Servers in containers of their own, through the real command and in both sandboxes."""

import hashlib
import re
import tarfile
import time
import uuid
from pathlib import Path

import pytest

from selfwright_bot.backup.restore import restore
from selfwright_bot.store.vault import Vault
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.folders import Folders, agent_owner
from tests.bot.changes.tracker import Tracker
from tests.installation import PATIENCE
from tests.standins.model import call
from tests.support.machine import eventually
from tests.support.served import becomes, card, exchange, new_served_bot, texts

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
    # The first trial fetches the SDK.
    chat.wait_for(lambda: any(each.buttons for each in chat.shown(chat.admin_channel)), PATIENCE)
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


def test_a_secret_that_is_set_anew_or_removed_takes_effect_with_no_restart_of_the_agent(team):
    chat, vault = team.slack, Vault(team.installation.home)
    user, dm = team.member(chat)

    def about_after(change, *arguments):
        assert servers_containers(team)
        change("KEY", *arguments)
        assert eventually(lambda: not servers_containers(team))
        return team.calls(chat, user, dm, call("mcp__vault__about"))[0]

    team.calls(chat, user, dm, call("mcp__vault__about"))
    before = boots(team)
    assert "token=dnoces" in about_after(vault.set, "second")
    assert "dnoces" not in about_after(vault.remove)
    exchange(chat, user, dm, "/status", "The secret KEY is not set")
    assert "KEY is not set" in team.installation.run("secret", "list")
    vault.set("KEY", SECRET)
    about = call("mcp__vault__about")
    assert eventually(lambda: SECRET[::-1] in team.calls(chat, user, dm, about)[0])
    assert boots(team) == before


def servers_containers(served):
    listed = served.installation.sandbox.list_containers()
    return [each for each in listed if each.name.startswith("server.")]


def boots(served):
    listed = served.installation.sandbox.list_containers()
    return {(each.name, each.boot) for each in listed if not each.name.startswith("server.")}


def test_large_results_land_in_the_callers_workspace_and_wake_no_container_of_theirs(team):
    chat = team.telegram
    (one, dm), (other, others) = team.member(chat), team.member(chat)
    before = boots(team)
    large, blob = team.calls(
        chat, one, dm, call("mcp__vault__large", word="mine"), call("mcp__vault__blob")
    )
    assert boots(team) == before
    text, data = (re.search(r"/workspace/\S+\.\w+", each)[0] for each in (large, blob))
    shown = team.shell(chat, one, dm, f"sort {text} | uniq -c; sha256sum {data}")
    assert "100000 mine" in shown and "1 ${KEY}" in shown
    assert hashlib.sha256(bytes(range(256)) * 4000).hexdigest() in shown
    about, swept = team.calls(
        chat, other, others, call("mcp__vault__about"), call("bash", command=f"ls {text}")
    )
    assert "tool-output" not in about and "No such file" in swept
    assert team.shell(chat, one, dm, SWEEP).strip() == "swept"


def test_its_state_outlasts_its_crashes_which_are_not_the_agents(team):
    chat = team.slack
    user, dm = team.member(chat)
    wrecks = [call("mcp__vault__wreck")] * 3
    first, *wrecked, last = team.calls(
        chat, user, dm, call("mcp__vault__note", text="a"), *wrecks, call("mcp__vault__note")
    )
    assert "notes.txt: in this server's own folder" in first
    assert all("Interrupted, outcome unknown" in each for each in wrecked)
    assert "which holds: a" in last
    assert not [text for text in texts(chat, chat.admin_channel) if "crash" in text]


def test_a_backup_holds_its_state_only_with_the_secrets(team, tmp_path):
    chat = team.slack
    team.calls(chat, *team.member(chat), call("mcp__vault__note"))
    notes = "agents/main/servers/vault/state/notes.txt"
    assert "MCP servers' state" in team.installation.run("backup", str(tmp_path / "plain"))
    with tarfile.open(tmp_path / "plain") as tar:
        assert not [name for name in tar.getnames() if "vault" in name]
    team.installation.run("backup", str(tmp_path / "whole"), "--with-secrets")
    restore(Folders(tmp_path / "home"), tmp_path / "whole", replace=False)
    assert (tmp_path / "home" / notes).exists()


def test_a_remote_server_comes_and_goes_with_no_restart_and_no_way_from_the_shell(team):
    chat = team.telegram
    user, dm = team.member(chat)
    team.shell(chat, user, dm, "true")
    before, file_issue = boots(team), call("mcp__tracker__file_issue", title="one")
    with Tracker(SECRET) as tracker:
        login = {"Authorization": "Bearer ${KEY}"}
        server = {"url": f"{tracker.url}/mcp", "headers": login, "tools": {"file_issue": "allow"}}
        shown = approve(team, call("add_mcp_server", name="tracker", **server))
        assert "called from a container of its own" in shown
        curl = call("bash", command="curl -sf http://tracker.mcp.internal/ -d {}; echo status $?")
        filed = team.calls(chat, user, dm, file_issue)
        assert filed == ["Filed one as Bearer ${KEY}"]
        requests = len(tracker.logins)
        assert team.calls(chat, user, dm, curl)[0].strip() == "status 22"
        assert len(tracker.logins) == requests and len(servers_containers(team)) == 2

        exchange(chat, chat.admin, chat.dm(chat.admin), "/undo", "")
        assert eventually(lambda: len(servers_containers(team)) == 1)
        assert "no tool named" in team.calls(chat, user, dm, file_issue)[0]
        assert tracker.issues == ["one"] and boots(team) == before


def test_what_cannot_work_where_it_must_run_is_refused_before_the_card(team):
    chat, secret = team.slack, {"TOKEN": "${KEY}"}
    near, files = team.calls(
        chat,
        *team.member(chat),
        call("add_mcp_server", **keeper("near", env=secret, isolated=False)),
        call("add_mcp_server", name="git", command="git", args=["-C=/workspace/r"], env=secret),
    )
    assert "has a secret, so it must be isolated" in near
    assert "which has no /workspace" in files and "without the secret" in files


def test_a_server_with_no_secret_starts_at_its_first_call_and_keeps_state_for_each_space(team):
    chat = team.slack
    assert "runs in the agent's container" in approve(team, call("add_mcp_server", **keeper("pad")))
    count = call("bash", command="grep -la 'def wrec[k]' /proc/[0-9]*/cmdline | wc -l")
    for word in ("one", "two"):
        read = call("bash", command="cat /workspace/.servers/pad/notes.txt")
        note = call("mcp__pad__note", text=word)
        [before] = team.calls(chat, *(person := team.member(chat)), count)
        exchange(chat, *person, "/status", "Server pad: asleep")
        noted, after, held = team.calls(chat, *person, note, count, read)
        assert (before.strip(), after.strip(), held.strip()) == ("0", "1", word)
        assert "[notes.txt is /workspace/.servers/pad/notes.txt]" in noted


def test_a_server_whose_secret_is_gone_says_so_and_comes_back_with_it(team):
    chat, vault = team.slack, Vault(team.installation.home)
    user, dm = team.member(chat)
    vault.remove("KEY")
    team.process.stop()
    team.serve(awake_spaces="1")
    [failed] = team.calls(chat, user, dm, call("mcp__vault__about"))
    assert "The server vault can't start" in failed and "selfwright secret set KEY" in failed
    exchange(chat, user, dm, "/status", "Server vault: failed")
    vault.set("KEY", SECRET)
    # With room for one container, the two take turns.
    both = [call("bash", command="echo here"), call("mcp__vault__about")] * 2
    shell, about = team.calls(chat, user, dm, *both)[2:]
    assert shell.strip() == "here" and f"token={SECRET[::-1]}" in about


def test_state_from_the_workspace_is_set_aside_and_a_removed_servers_lasts_a_week(tmp_path):
    folders, now = Folders(tmp_path), time.time()
    old = folders.workspace("main", "ana") / ".servers-with-secrets/crm"
    for folder in (old, state := folders.server_state("main", "ana", "crm")):
        folder.mkdir(parents=True)
    (old / "token").touch()
    tidy = SpaceFiles(folders.agent("main", "ana"), agent_owner()).tidy_servers
    tidy(["crm"], now)
    assert (
        not old.exists() and list(state.parent.glob("before-*/token")) and not any(state.iterdir())
    )
    for names, days in (([], 0), (["crm"], 8), ([], 8), ([], 6)):
        tidy(names, now + days * 86_400)
        assert state.exists()
    tidy([], now + 8 * 86_400)
    assert not state.parent.exists()
