"""Export and import, with the real commands."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.standins.model import call
from tests.support.builder_scripts import report, write
from tests.support.main_agent import new_main_agent
from tests.support.served import becomes, card, new_served_bot
from tests.support.sharing import (
    export,
    import_into_empty,
    lay_out,
    own_parts,
    passed_checks,
    undo_all,
)

SERVER = next(Path(__file__).parents[1].glob("bot/**/little_server.py")).read_text()
SKILL = "---\nname: digest\ndescription: Make the morning digest.\n---\nHave the cow read it.\n"
TOOL = """\
def run(url: str) -> str:
    '''Have a cow read a feed.'''
    import urllib.request

    import cowsay

    return cowsay.get_output_string("cow", urllib.request.urlopen(url).read().decode())
"""


class Feed(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"Morning news")

    def log_message(self, *_):
        pass


@pytest.fixture
def feed():
    with ThreadingHTTPServer(("127.0.0.1", 0), Feed) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_export_passes_its_check_elsewhere_and_one_undo_removes_it(tmp_path, feed):
    folder, host = tmp_path / "export", feed
    check = (
        "grep -q cow /app/skills/digest/SKILL.md && "
        f"""call-tool digest '{{"url": "http://{host}/"}}' | grep Morning"""
    )
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    with new_main_agent(tmp_path / "first") as first:
        first.open().calls(
            call("write_file", path="/workspace/digest/SKILL.md", content=SKILL),
            call("write_file", path="/workspace/instructions.prepend.md", content="Be brief.\n"),
            call("write_file", path="/workspace/memory/plans.md", content="Plans for Friday"),
        )
        first.task(write("src/tools/digest.py", TOOL), report())
        parts = {"pip": ["cowsay"], "hosts": [host], "skills": [{"source": "digest"}]}
        first.calls(call("request_change", agentGroupId="Builder", check=check, **parts))
        assert "Live." in first.say("/approve").shown
        files, had = export(first.installation, folder), own_parts(first.installation)
        assert "has all of main already" in first.installation.run("import", str(folder))
    assert len(had) == 5
    assert not any(b"Friday" in data for data in files.values())
    assert json.loads(files["dev.selfwright/agent.json"])["packages"]["pip"][0][:8] == "cowsay=="

    with new_main_agent(tmp_path / "second") as second:
        shown = import_into_empty(second, folder)
        for text in (f"+ host {host} (private)", "+    import cowsay", "Have the cow read it."):
            assert text in shown
        assert "| Be brief." in shown
        assert "tests pass" in shown
        assert own_parts(second.installation) == sorted([*had, "instructions main"])
        assert "Morning news" in passed_checks(second.installation)[check]
        assert "Morning news" in second.result("digest", url=f"http://{host}/")
        assert "Be brief." in second.model.requests[-1].system
        assert export(second.installation, tmp_path / "again") == files
        assert "asked by the operator" in second.say("/changes").shown

        undo_all(second)
        second.say("/new")
        assert "Be brief." not in second.calls().requests[-1].system
        assert "digest" not in second.model.requests[-1].tools

        start = len(second.chat.output)  # With the chat open, the card appears in it.
        second.installation.run("import", str(folder / "skills/digest"))
        second.chat.prints("[card]", start)
        assert "Live." in second.say("/approve").shown
        assert own_parts(second.installation) == ["skill digest"]


def test_a_plugin_for_claude_code_reaches_the_admins_of_a_running_bot(tmp_path):
    server = {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py", "little"]}
    remote = {"type": "http", "url": "http://127.0.0.1:9/mcp", "headers": {"Key": "${FEED_KEY}"}}
    files = {
        ".claude-plugin/plugin.json": {"name": "news"},
        ".mcp.json": {"little": server, "boxed": {"command": "docker"}, "remote": remote},
        "server.py": SERVER,
        "skills/digest/SKILL.md": SKILL,
        "skills/sly/SKILL.md": SKILL.replace("digest", "sly") + "\u202e",
        "hooks/hooks.json": {},
    }
    folder = str(lay_out(tmp_path / "news", files))
    with new_served_bot(tmp_path) as served:
        run = served.serve().installation.run
        assert "selfwright secret set FEED_KEY" in run("import", folder, status=1)
        printed = run("import", folder, "--skip", "remote")
        assert "The admins have its card" in printed
        assert "as change 1" in run("import", folder, "--skip", "remote")
        cards = [card(chat, "news") for chat in served.chats]
        for part in ("hooks", "server boxed", "server remote", "skill sly"):
            assert f"Left out: {part}" in printed
            assert all(part in each.text for each in cards)
        served.slack.tap(served.slack.admin, cards[0], "Approve")
        becomes(served.telegram, cards[1], "Live.")
        assert own_parts(served.installation) == [
            "server little",
            "skill digest",
            "skill news-files",
        ]
        [change] = json.loads(run("changes", "--json"))
        assert change["asked_by"] == ["terminal:you"]
        served.check()
