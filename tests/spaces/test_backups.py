from tests.standins.model import call


def test_after_a_restore_spaces_are_whole_and_private_and_notes_in_step(unstarted, tmp_path):
    served, chat = unstarted.serve(mode="team"), unstarted.telegram
    one, other = served.member(chat), served.member(chat)
    served.shell(chat, *other, "true")
    served.calls(
        chat,
        *one,
        call("write_file", path="mine.txt", content="a file\n"),
        call("write_file", path="memory/private/me.md", content="a private note\n"),
        call("write_file", path="memory/plan.md", content="first\n"),
    )
    served.installation.run("backup", str(tmp_path / "backup"))
    served.shell(chat, *one, "rm mine.txt; echo later > memory/plan.md")
    served.process.stop()
    served.installation.run("restore", "--replace", str(tmp_path / "backup"))

    served.serve()
    show = (
        "cat mine.txt memory/private/me.md memory/plan.md 2>/dev/null; echo more >> memory/plan.md"
    )
    assert served.shell(chat, *other, show).splitlines() == ["first"]
    assert served.shell(chat, *one, show).splitlines() == [
        "a file",
        "a private note",
        "first",
        "more",
    ]
