"""What is written of an agent, and what is read of a folder."""

import json

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.asking.hosts import NewHost, wanted_host
from selfwright_bot.domain.edits import Edit, SourceFile
from selfwright_bot.domain.skills import SkillFile
from selfwright_bot.proxy.registries import Registries
from selfwright_bot.proxy.server import Proxy
from selfwright_bot.sharing.exporting import exported
from selfwright_bot.sharing.folders import read_tree, write_tree
from selfwright_bot.sharing.plugins import read_plugin
from selfwright_bot.sharing.source import merged_source
from selfwright_workers.revision import Check, Host, Package, Revision, Server
from tests.support.sharing import files_in, lay_out

SKILL = "---\nname: digest\ndescription: Café news.\n---\nRead it.\n"
TABLE = "".join(f"ROW_{number} = 0\n" for number in range(9))
SHIPPED = Revision(files={"Dockerfile": "FROM x\n", "src/table.py": TABLE, "src/old.py": "x\n"})
PIN = Package.parse("npm", "tracker@1.2.3")
LIVE = Revision(
    files={"Dockerfile": "FROM x\n", "src/table.py": TABLE.replace("1 = 0", "1 = 1")},
    packages=(Package.parse("pip", "rich==13.0.0"), Package.parse("apt", "jq=1.6-2")),
    dependencies=(Package.parse("pip", "mdurl==0.1.2"),),
    servers=(
        Server(
            name="tracker",
            command="npx",
            args=("-y", "tracker", "/app/skills/digest/run.sh"),
            env={"KEY": "${TRACKER_KEY}"},
            tools={"close": "admin"},
            package=PIN,
            launch=("/somewhere/tracker",),
        ),
        Server(name="wiki", url="http://wiki.internal/mcp", private=True, login="personal"),
    ),
    hosts=(Host(name="127.0.0.1:8443", private=True, headers={"Key": "${FEED_KEY}"}),),
    checks=(Check(command="true"), Check(command="echo hunter22")),
)
SKILLS = {
    "digest": {
        "SKILL.md": SkillFile(SKILL.encode()),
        "run.sh": SkillFile(b"#!/bin/sh\necho hi\n", executable=True),
        "logo.png": SkillFile(b"\x89PNG\r\n\0\xffhunter22"),
    }
}


def hide(text):
    return text.replace("hunter22", "${TRACKER_KEY}")


def export(live=LIVE, skills=SKILLS):
    return exported("main", live, SHIPPED, "Log in with hunter22.", skills, hide)


def read(folder, files=None, secrets=(), skip=()):
    return read_plugin(read_tree(lay_out(folder, files or {})), secrets, skip)


def test_the_order_in_which_an_agent_got_its_parts_does_not_show():
    fields = ("packages", "servers", "checks")
    assert export(LIVE.model_copy(update={f: getattr(LIVE, f)[::-1] for f in fields})) == export()


def test_an_export_names_secrets_and_masks_their_values():
    files = export()
    assert not any(b"hunter22" in file.data for file in files.values())
    agent = json.loads(files["dev.selfwright/agent.json"].data)
    assert agent["secrets"] == ["FEED_KEY", "TRACKER_KEY"]


def test_mcp_json_holds_only_what_the_specification_allows():
    assert json.loads(export()["mcp.json"].data)["mcpServers"] == {
        "tracker": {
            "type": "stdio",
            "command": "npx",
            "args": ["-y", "tracker", "${PLUGIN_ROOT}/skills/digest/run.sh"],
            "env": {"KEY": "${TRACKER_KEY}"},
        }
    }


def test_an_export_is_read_back_whole(tmp_path):
    write_tree(tmp_path, "main", export())
    plugin = read(tmp_path)
    tracker, wiki = plugin.servers
    assert (tuple(tracker.args), tracker.tools) == (LIVE.servers[0].args, {"close": "admin"})
    assert (wiki.url, wiki.login) == ("http://wiki.internal/mcp", "personal")
    assert plugin.pins.servers["tracker"].package == {"npm": [PIN.spec]}
    assert plugin.pins.dependencies == {"pip": ["mdurl==0.1.2"]}
    assert plugin.left_out == []
    edits = merged_source(plugin.source, [], SHIPPED, hide)
    assert {e.key: e.after and e.after.text for e in edits} == {
        "src/old.py": None,
        "src/table.py": LIVE.files["src/table.py"],
    }


@pytest.mark.parametrize("name", ["127.0.0.1", "127.0.0.1:8443"])
@pytest.mark.parametrize("scheme", ["", "http://", "https://"])
async def test_a_host_comes_back_as_it_was_approved(tmp_path, scheme, name):
    proxy = Proxy(Registries(), ca_bundle=None, approved_hosts_only=False)
    headers = {"Key": "${K}"} if scheme or ":" in name else {}  # They need a port.
    host, _ = await wanted_host(NewHost(host=scheme + name, headers=headers), proxy)
    write_tree(tmp_path, "main", export(LIVE.model_copy(update={"hosts": (host,)})))
    assert (await wanted_host(read(tmp_path).hosts[0], proxy))[0] == host


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_checkout_on_windows_reads_the_same(tmp_path, encoding):
    write_tree(tmp_path / "a", "main", export())
    saved = {
        path: data if b"\0" in data else data.decode().replace("\n", "\r\n").encode(encoding)
        for path, data in files_in(tmp_path / "a").items()
    }
    assert read(tmp_path / "b", saved) == read(tmp_path / "a")


def test_exporting_again_leaves_what_is_the_persons_own(tmp_path):
    own = {".git/HEAD": "x", "README.md": "Ours"}
    write_tree(lay_out(tmp_path, own), "main", export())
    assert write_tree(tmp_path, "main", export()) == 0
    own |= {"skills/mine/SKILL.md": SKILL, "plugin.json": '{"name": "ours"}'}
    write_tree(lay_out(tmp_path, own), "main", export(skills={}))
    assert not (tmp_path / "skills/digest").exists()
    assert {path: (tmp_path / path).read_text() for path in own} == own
    with pytest.raises(Refused, match=r"mine/SKILL\.md is not from an export"):
        write_tree(tmp_path, "main", export(skills={"mine": SKILLS["digest"]}))
    with pytest.raises(Refused, match="an export of the agent 'main'"):
        write_tree(tmp_path, "other", export())


def test_a_strangers_folder_is_not_written_to(tmp_path):
    with pytest.raises(Refused, match="holds other files"):
        write_tree(lay_out(tmp_path, {"plugin.json": "{}"}), "main", export())
    assert files_in(tmp_path) == {"plugin.json": b"{}"}


def test_no_link_is_followed(tmp_path):
    outside = lay_out(tmp_path / "outside", {"digest/SKILL.md": SKILL})
    write_tree(folder := tmp_path / "export", "main", export(skills={}))
    (folder / "skills").symlink_to(outside)
    with pytest.raises(Refused, match="links are not followed"):
        write_tree(folder, "main", export())
    with pytest.raises(Refused, match="'skills' is a link"):
        read(folder)
    assert files_in(outside) == {"digest/SKILL.md": SKILL.encode()}


@pytest.mark.parametrize("wrap", [lambda servers: servers, lambda servers: {"mcpServers": servers}])
def test_a_plugin_for_claude_code(tmp_path, wrap):
    env = {"A": "${LEVEL:-info}", "B": "${KEY:-none}", "C": "${CLAUDE_PLUGIN_DATA}/db"}
    servers = {
        "My_DB": {"command": "${CLAUDE_PLUGIN_ROOT}/db/run", "env": env, "launch": ["sh"]},
        "old": {"type": "sse", "url": "https://example.com/sse"},
        "out": {"command": "../run"},
        "slow": {"command": "node", "args": ["db/run"], "timeout": 5},
    }
    files = {
        ".claude-plugin/plugin.json": {"name": "News", "hooks": {}},
        ".mcp.json": wrap(servers),
        "db/run": "#!/bin/sh\r\n",
        "commands/ship.md": "Ship it",
        "skills/a/SKILL.md": SKILL + "Run ${CLAUDE_PLUGIN_ROOT}/skills/a/go.sh",
        "skills/b/skill.md": SKILL,
    }
    plugin = read(tmp_path, files, secrets=["KEY"])
    db, slow = plugin.servers
    assert (db.name, db.command) == ("my-db", "/app/skills/news-files/db/run")
    assert db.env == {"A": "info", "B": "${KEY}", "C": "./db"}
    assert slow.args == [db.command]
    assert plugin.skills["news-files"]["db/run"] == SkillFile(b"#!/bin/sh\n", executable=True)
    assert plugin.skills["digest"]["SKILL.md"].data.endswith(b"Run /app/skills/digest/go.sh")
    assert [each.partition(":")[0] for each in plugin.left_out] == [
        "skills/b",
        "server old",
        "server out",
        "timeout of server slow",
        "commands (ship.md)",
        "hooks in plugin.json",
    ]


def test_a_bare_skill(tmp_path):
    plugin = read(tmp_path, {"SKILL.md": SKILL, "scripts/a.py": "", ".git/HEAD": ""})
    assert {name: list(files) for name, files in plugin.skills.items()} == {
        "digest": ["SKILL.md", "scripts/a.py"]
    }
    with pytest.raises(Refused, match="no skill, server or host 'other'"):
        read(tmp_path, skip=["other"])


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ('{\n"checks": [],\n}', "agent.json, line [23], is not JSON"),
        ({"format": 2}, "from a newer Selfwright"),
        ({"host": []}, "host: no such field"),
        ('{"checks": ["a"], "checks": []}', "'checks' twice"),
    ],
)
def test_a_mistake_in_an_export_is_named(tmp_path, agent, said):
    with pytest.raises(Refused, match=said):
        read(tmp_path, {"plugin.json": {}, "dev.selfwright/agent.json": agent})


def edit(before, after, path="src/table.py"):
    old, new = (text and SourceFile(path=path, text=text) for text in (before, after))
    return Edit(key=path, before=old, after=new)


def test_edits_merge_with_another_versions_runner_or_conflict():
    offered = [edit(TABLE, TABLE.replace("7 = 0", "7 = 7"))]
    [merged] = merged_source(offered, [], LIVE, hide)
    assert merged.after.text == TABLE.replace("1 = 0", "1 = 1").replace("7 = 0", "7 = 7")
    with pytest.raises(Refused, match=r"edits to src/table\.py conflict"):
        merged_source([edit(TABLE, TABLE.replace("1 = 0", "1 = 2"))], [], LIVE, hide)


def test_a_later_import_replaces_the_edits_of_the_last():
    earlier, later = edit(TABLE, LIVE.files["src/table.py"]), TABLE.replace("1 = 0", "1 = 2")
    [merged] = merged_source([edit(TABLE, later)], [earlier], LIVE, hide)
    assert merged.after.text == later


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [("src/a.py", "x = '\u202e'\n", "invisible character"), ("run.py", "x\n", "can't be part")],
)
def test_imported_source_keeps_a_drafts_rules(path, text, said):
    with pytest.raises(Refused, match=said):
        merged_source([edit(None, text, path)], [], LIVE, hide)
