import json
import re

from selfwright_memory.document import LONGEST_INSTRUCTIONS
from tests.standins.model import Held, call
from tests.standins.telegram import TelegramStandIn
from tests.support.machine import eventually
from tests.support.served import exchange
from tests.support.stores import query


def test_memory_and_instructions_hold_from_the_next_turn(shared_chat):
    model, installation, chat = shared_chat
    model.on(
        "be French",
        call("write_file", path="instructions.prepend.md", content="Answer in French.\n"),
        call("write_file", path="memory/team.md", content="# Who is on the team\nTwo people.\n"),
        "D'accord.",
    )
    output = chat.say("be French", "and now?")
    assert "The standing instructions changed:\n  + Answer in French." in output
    assert "[card]" not in output
    during, after = model.requests[-2:]
    assert "French" not in during.system
    assert after.system.startswith("Answer in French.\n\n# How you work")
    assert "- memory/team.md: Who is on the team\n" in after.prompt
    assert "be French" in after.history
    assert (installation.workspace / "memory/team.md").read_text().endswith("Two people.\n")


def test_the_guide_names_every_tool_that_changes_something_and_no_other(shared_chat):
    model, _, chat = shared_chat
    chat.say("hi")
    request = model.requests[0]
    named = set(re.findall(r"`([a-z]+(?:_[a-z]+)+)`", request.system))
    assert named <= set(request.tools)
    plain = {"bash", "read_file", "write_file", "fetch_page", "search", "web_search"}
    assert set(request.tools) - named <= plain


def test_an_edit_can_be_seen_and_restored_with_who_prompted_it(shared_chat):
    model, installation, chat = shared_chat
    note = installation.workspace / "memory/day.md"
    model.on("it is Monday", call("write_file", path="memory/day.md", content="Monday\n"))
    model.on("wipe it", call("bash", command="rm memory/day.md"))
    chat.say("it is Monday")
    note.write_text("Tuesday\n")
    listed = chat.say("wipe it", "/memory")
    assert re.search(r"day.md changed, .* prompted by someone outside the chat", listed)
    deletion = re.search(r"(\d+)\. memory/day.md deleted, .*\(terminal:you\)", listed)[1]
    assert "- Tuesday" in chat.say(f"/memory {deletion}")
    chat.say(f"/memory restore {deletion}")
    assert note.read_text() == "Tuesday\n"
    assert "There is no edit 999" in chat.say("/memory restore 999")
    assert "/memory N shows an edit" in chat.say("/memory restore all")


def test_a_file_that_history_holds_only_in_part_is_not_restored(shared_chat):
    _, installation, chat = shared_chat
    chat.say("hi")
    note = installation.workspace / "memory/huge.md"
    note.write_text("A line.\n" * 50_000)
    chat.say("/memory")
    note.write_text("Short.\n")
    change = re.search(r"(\d+)\. memory/huge.md changed", chat.say("/memory"))[1]
    assert "Nothing was restored" in chat.say(f"/memory restore {change}")
    assert note.read_text() == "Short.\n"


def test_a_secret_in_a_note_reaches_neither_the_model_nor_the_history(shared_chat):
    model, installation, chat = shared_chat
    installation.run("secret", "set", "CRM_TOKEN", input="hunter2-hunter2")
    chat.say("hi")
    (installation.workspace / "memory/crm.md").write_text("It is hunter2-hunter2")
    model.on("find it", call("search", words="hunter2 crm"))
    chat.say("find it")
    assert "memory/crm.md: It is ${CRM_TOKEN}" in model.requests[-1].prompt
    assert "It is ${CRM_TOKEN}" in model.requests[-1].results[0]


def test_agent_and_user_are_told_which_instructions_did_not_fit(shared_chat):
    model, installation, chat = shared_chat
    instructions = installation.workspace / "instructions.prepend.md"
    instructions.write_text("Be kind.\n" * (LONGEST_INSTRUCTIONS // 9 + 1) + "Never sing.\n")
    output = chat.say("hi", "hi again")
    instructions.write_text("")
    assert output.count("from line 2223 on, are not in force") == 1
    assert "from line 2223 on, are not in force" in model.requests[-1].system


def test_the_composed_files_are_written_anew_and_never_read_back(selfwright, model):
    model.on(
        "change yourself",
        call("edit_file", path="CLAUDE.md", old="How you work", new="x"),
        call("bash", command="echo PLANTED | tee CLAUDE.md; ln -sf /tmp/elsewhere AGENTS.md"),
    )
    selfwright.run("chat", input="change yourself\n")
    assert "instructions.prepend.md" in model.requests[1].errors[0]
    selfwright.run("chat", input="hi\n")
    assert "PLANTED" not in model.requests[-1].system
    for name in ("CLAUDE.md", "AGENTS.md"):
        assert (selfwright.workspace / name).read_text() == model.requests[-1].system


def test_a_hand_edit_deep_in_a_large_memory_is_kept_while_another_turn_is_open(selfwright, model):
    model.on("dawdle", held := Held("At last"))
    model.on("wipe it", call("bash", command="rm memory/note-299.md"), "Wiped.")
    with TelegramStandIn() as telegram:
        one, other = telegram.user("one"), telegram.user("other")
        selfwright.serve(telegram, SELFWRIGHT_ADMINS=f"{one.id},{other.id}")
        dm = telegram.dm(one)
        exchange(telegram, one, dm, "hi", "You said")
        for number in range(300):
            (selfwright.workspace / f"memory/note-{number:03}.md").write_text("# A long title " * 4)
        exchange(telegram, one, dm, "/memory", "note-299.md created")
        telegram.say(other, telegram.dm(other), "dawdle")
        assert held.reached.wait(60) and "note-299" not in model.requests[-1].prompt
        (selfwright.workspace / "memory/note-299.md").write_text("By hand")
        exchange(telegram, one, dm, "wipe it", "Wiped.")
        listed = exchange(telegram, one, dm, "/memory", "note-299.md deleted").text
        assert re.search(r"note-299.md changed, .* prompted by someone outside the chat", listed)
        held.release()
        telegram.sees(telegram.dm(other), "At last")


def test_search_finds_memory_and_chat_but_not_other_peoples_direct_messages(selfwright, model):
    model.on("jot", call("write_file", path="memory/trip.md", content="We fly to Lisbon"), "Done.")
    model.on("look it up", call("search", words='Lisbon" OR (flying'), "Looked.")
    with TelegramStandIn() as telegram:
        one, other, group = telegram.user("one"), telegram.user("other"), telegram.channel()
        selfwright.serve(telegram, SELFWRIGHT_ADMINS=f"{one.id},{other.id}")
        telegram.say(one, telegram.dm(one), "my secret about Lisbon")
        telegram.sees(telegram.dm(one), "You said")
        telegram.say(one, group, "jot down Lisbon", mention=True)
        telegram.sees(group, "Done.")

        def found_by(user):
            telegram.say(user, telegram.dm(user), "look it up")
            telegram.sees(telegram.dm(user), "Looked.")
            return json.loads(model.requests[-1].results[0])

        found = found_by(other)
        assert found["memory"] == [{"path": "memory/trip.md", "text": "We fly to Lisbon"}]
        assert [hit["text"] for hit in found["conversations"]] == ["jot down Lisbon"]
        assert "my secret about Lisbon" in str(found_by(one))


def test_a_new_specialists_instructions_raise_no_alarm_and_have_their_author(shared_chat):
    model, installation, chat = shared_chat
    model.on(
        "hire a scout",
        call("create_agent", name="Scout", instructions="Look ahead."),
        call("send_to_agent", agentGroupId="Scout", text="Anything there?"),
        "Asked.",
    )
    chat.say("hi")  # It tells of the edits that other tests made by hand.
    assert "outside the chat" not in chat.say("hire a scout")
    assert any(request.system.startswith("Look ahead.") for request in model.requests)
    sql = "SELECT author FROM memory_edits WHERE agent GLOB 'scout-*'"
    [author] = query(installation.home, sql)
    assert author.endswith("(terminal:you)")

    model.on("let it go", call("retire_agent", agentGroupId="Scout"), "Gone.")
    chat.say("let it go")
    assert eventually(lambda: not query(installation.home, sql))
