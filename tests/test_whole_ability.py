"""One wish to a whole ability: asked for, proven, kept working, shared and undone."""

from selfwright_bot.demo import digest
from tests.standins.chat import Room
from tests.standins.model import call
from tests.support.builder_scripts import report, write
from tests.support.main_agent import new_main_agent, ship_small_source
from tests.support.served import becomes, card, exchange, new_served_bot
from tests.support.sharing import export, import_into_empty, own_parts, passed_checks, undo_all

HEADLINE = digest.HEADLINES[0]


def script(model, host):
    task = call("send_to_agent", agentGroupId="Builder", text="Add read_feed.")
    skill = call("write_file", path=f"{digest.SKILL_FOLDER}/SKILL.md", content=digest.skill(host))
    model.on("a morning digest", skill, call("create_agent", name="Builder"), task, "It is begun.")
    drafting = [write(path, text) for path, text in digest.DRAFT.items()]
    testing = call("check_draft", pip=[digest.PACKAGE])
    model.on("> Add read_feed.", *drafting, testing, report("It reads a feed."), "That is all.")
    model.on("> It reads a feed.", "It looks right to me.")
    whole = call("request_change", **digest.request(host))
    model.on("has confirmed the draft", whole, "I have asked the admins.")
    model.on("Live.", call("read_feed", url=f"http://{host}/"))
    model.on("failed its trial", "That would break the digest.")


def test_a_morning_digest(tmp_path, sandbox_kind):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    with digest.feed() as host, new_served_bot(tmp_path / "first", sandbox_kind) as served:
        ship_small_source(served.installation)
        slack = served.serve(mode="team").slack
        member, dm = served.member(slack)
        script(served.model, host)

        exchange(slack, member, dm, "give me a morning digest of our feeds", "It looks right")
        slack.tap(member, card(slack, "The draft is ready", dm), "Approve")
        request = card(slack, "A morning digest")
        slack.tap(slack.admin, request, "Approve")
        assert f"> - {HEADLINE}" in becomes(slack, request, "Live.").text
        slack.sees(dm, HEADLINE)

        shown = slack.shown(dm)
        shown += [reply for each in shown for reply in slack.shown(Room(dm.id, each.id))]
        assert len(shown) <= 8, [each.text for each in shown]
        to_admins = slack.shown(slack.admin_channel)
        assert [each.id for each in to_admins if not each.file] == [request.id]
        [(name, content)] = [each.file for each in to_admins if each.file][-1:]
        assert name.endswith(".diff")
        assert (
            "\n--- /dev/null\n+++ b/src/tools/read_feed.py\n@@ -0,0 +1,5 @@\n" in content.decode()
        )
        parts = own_parts(served.installation)
        four = {"pip feedparser", "src/tools/read_feed.py", "skill morning-digest", f"host {host}"}
        assert four < set(parts)

        removal = call("remove_from_environment", pip=[digest.PACKAGE])
        served.calls(slack, member, dm, removal)
        slack.sees(dm, "That would break the digest.")
        assert "No module named 'feedparser'" in served.asked("failed its trial")[-1].text
        assert slack.shown(slack.admin_channel) == to_admins

        export(served.installation, tmp_path / "export")
        with new_main_agent(tmp_path / "second", sandbox_kind) as second:
            import_into_empty(second, tmp_path / "export")
            assert own_parts(second.installation) == parts
            assert HEADLINE in passed_checks(second.installation)[digest.request(host)["check"]]
            undo_all(second)

        exchange(slack, slack.admin, slack.dm(slack.admin), "!undo", "Live.")
        assert own_parts(served.installation) == []
        left = "ls /app/skills/morning-digest /app/src/tools/read_feed.py; python3 -m feedparser"
        said = served.shell(slack, member, dm, f"{left}; curl -sS http://{host}/")
        assert (said.count("No such file"), said.count("No module named")) == (2, 1)
        assert HEADLINE not in said
        served.check()
