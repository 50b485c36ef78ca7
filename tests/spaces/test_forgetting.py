"""Marked text is planted through chat, and then looked for in every byte of the data folder."""

import gzip
import json
import os
import sqlite3
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

from selfwright_bot.store.store import FILE_NAME, Store
from tests.standins.model import call
from tests.support.machine import eventually
from tests.support.served import becomes, card, exchange

DELETED, EMPTIED, NO_WORDS = "their rows go", "their words go from it", "it holds no one's words"
TABLES = {
    "access_requests": DELETED,
    "accounts": NO_WORDS,
    "activity": DELETED,
    "agents": EMPTIED,
    "allowances": DELETED,
    "arrivals": EMPTIED,
    "assignments": DELETED,
    "audit": NO_WORDS,
    "background_commands": DELETED,
    "bindings": NO_WORDS,
    "chains": NO_WORDS,
    "changes": EMPTIED,
    "chat_words": DELETED,
    "containers": DELETED,
    "conversations": EMPTIED,
    "day_caps": NO_WORDS,
    "forgettings": NO_WORDS,
    "installation": NO_WORDS,
    "instruction_reviews": NO_WORDS,  # Of edits to the team's file, which stay.
    "login_links": DELETED,
    "login_waits": DELETED,
    "logins": DELETED,
    "media": DELETED,
    "memory_edits": DELETED,
    "memory_words": DELETED,
    "moved_chats": NO_WORDS,
    "names": DELETED,
    "note_copies": DELETED,
    "notes": DELETED,
    "pending_messages": DELETED,
    "person_caps": NO_WORDS,
    "personal_tools": DELETED,
    "posts": DELETED,
    "retirements": NO_WORDS,
    "revisions": NO_WORDS,
    "roles": NO_WORDS,
    "runner_tools": NO_WORDS,
    "said": DELETED,
    "schedules": DELETED,
    "secret_requests": DELETED,
    "seen_tools": NO_WORDS,
    "server_tools": NO_WORDS,
    "skill_files": NO_WORDS,
    "skill_reviews": NO_WORDS,
    "skills": NO_WORDS,
    "sources": NO_WORDS,
    "spending": EMPTIED,
    "stocks": NO_WORDS,
    "time_zones": DELETED,
    "transcript": DELETED,
    "waiting_calls": DELETED,
    "went_live": NO_WORDS,
}


def test_someone_has_decided_what_forgetting_does_to_each_table(tmp_path):
    Store(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        listed = db.execute("PRAGMA main.table_list").fetchall()
    ours = {name for _, name, kind, *_ in listed if kind != "shadow" and "sqlite_" not in name}
    assert ours == set(TABLES), "See store/traces.py, and then add it here."


def new_mark():
    return f"zq{uuid.uuid4().hex[:14]}7"


def files_in(home):
    return [Path(folder, name) for folder, _, names in os.walk(home) for name in names]


def content_of(path):
    with suppress(FileNotFoundError):  # The bot goes on meanwhile.
        if path.is_file():
            return path.read_bytes()
    return b""


def holding(served, mark):
    """The files that have it in their name or content. The word index may drop a word's start."""
    home = served.installation.home
    return [
        str(path.relative_to(home))
        for path in files_in(home)
        if mark in str(path) or mark[4:].encode() in content_of(path)
    ]


def confirm(chat, user, room, answer):
    return exchange(chat, user, room, "!forget confirm", answer)


def plant(served, chat, user, dm, mark):
    served.model.on(f"hello {mark}", f"Noted: {mark}")
    exchange(chat, user, dm, f"hello {mark}", "Noted", files=[(f"{mark}.txt", mark.encode())])
    served.model.on(f"task {mark}", call("bash", command=f"echo {mark} > work"), f"Did {mark}")
    results = served.calls(
        chat,
        user,
        dm,
        call("write_file", path="memory/private/me.md", content=f"A note: {mark}"),
        call("write_file", path="instructions.personal.md", content=f"Call me {mark}"),
        call("send_file", path=f"uploads/{mark}.txt"),
        call("set_schedule", task=f"remind {mark}", cron="0 9 1 1 *", time_zone="Europe/Paris"),
        call("bash", command=f"echo {mark}; sleep 600", background=True),
        call("allow_host", host=f"{uuid.uuid4().hex}.test", reason=f"for {mark}"),
        call("create_agent", name="Counsel", instructions=f"You know of {mark}."),
    )
    agent = json.loads(results[-1])["agentGroupId"]
    served.model.on(f"Did {mark}", "The specialist is done.")
    served.model.on(
        "ask counsel", call("send_to_agent", agentGroupId=agent, text=f"task {mark}"), "Asked."
    )
    exchange(chat, user, dm, "ask counsel", "The specialist is done.")
    return results


def test_after_forget_their_words_are_in_no_byte_and_others_keep_theirs(served, tmp_path):
    chat, mark, kept = served.telegram, new_mark(), new_mark()
    (user, dm), (other, others) = served.member(chat), served.member(chat)
    channel = chat.channel()
    served.shell(chat, other, others, f"echo {kept} > mine")
    served.model.on("in public", "Heard.")
    exchange(chat, user, channel, f"in public {mark}", "Heard.")
    exchange(chat, other, channel, f"in public {kept}", "Heard.")
    plant(served, chat, user, dm, mark)
    asked = card(chat, mark)

    assert "can't be undone" in exchange(chat, user, dm, "/forget", "It deletes").text
    confirm(chat, other, others, "nothing to confirm")
    exchange(chat, other, others, f"/forget {user.id}", "Only an admin")
    assert len(holding(served, mark)) > 3
    confirm(chat, user, dm, "is forgotten")

    assert holding(served, mark) == []
    served.installation.run("backup", str(tmp_path / "backup"))
    backup = gzip.decompress((tmp_path / "backup").read_bytes())
    assert mark[4:].encode() not in backup and kept.encode() in backup
    assert "intact" in served.installation.run("audit", "verify")
    assert f"forgot: {user.id}" in served.installation.run("audit")
    assert eventually(
        lambda: any(
            each.id == asked.id and "Withdrawn" in each.text for each in chat.shown(asked.room)
        )
    )
    assert "No such file" in served.shell(chat, user, dm, "ls uploads/* memory/private/me.md")
    assert mark not in json.dumps(served.model.requests[-1].body)
    assert served.shell(chat, other, others, "cat mine").strip() == kept
    exchange(chat, other, channel, "in public again", "Heard.")
    history = served.model.requests[-1].history
    assert kept in history and mark not in history


def test_an_admin_forgets_a_private_channel_in_the_middle_of_a_turn(served):
    chat, mark = served.slack, new_mark()
    (user, _), room = served.member(chat), chat.channel("group")
    served.model.on(f"wait {mark}", call("bash", command=f"echo {mark} > begun; sleep 600"))
    chat.say(user, room, f"wait {mark}", mention=True)
    assert eventually((served.workspace(room) / "begun").exists)
    admins = chat.dm(chat.admin)
    exchange(chat, chat.admin, admins, f"!forget {chat.admin_channel.id}", "nothing private")
    exchange(chat, chat.admin, admins, f"!forget {room.id}", "It deletes")
    confirm(chat, chat.admin, admins, "is forgotten")
    assert holding(served, mark) == []


def test_one_message_is_purged_by_a_reply_or_as_the_last(served):
    for chat in served.chats:
        (user, dm), secret, kept = served.member(chat), new_mark(), new_mark()
        served.model.on(f"keep {kept}", "Kept.")
        served.model.on(f"is {secret}", call("bash", command=f"echo {secret}"), f"Got {secret}")
        served.model.on("say it again", f"It was {secret}, I think.")
        exchange(chat, user, dm, f"keep {kept}", "Kept.")
        said = chat.say(user, dm, f"my key is {secret}", files=[("key.txt", secret.encode())])
        chat.wait_for(lambda: any("Got" in each.text for each in chat.shown(dm)))  # noqa: B023
        if chat is served.telegram:
            exchange(chat, user, dm, "say it again", "I think.")
            exchange(chat, user, dm, "/forget", "This purges", reply_to=said)
        else:
            exchange(chat, user, dm, "!forget last", "This purges")
        confirm(chat, user, dm, "is purged")
        assert holding(served, secret) == []
        served.shell(chat, user, dm, "true")
        history = served.model.requests[-1].history
        assert kept in history and secret not in history


def test_a_live_change_outlasts_whoever_asked_and_a_strangers_request_goes(served):
    chat, mark, host = served.telegram, new_mark(), f"{uuid.uuid4().hex}.test"
    (user, dm), stranger, admins = served.member(chat), chat.user("stranger"), chat.dm(chat.admin)
    served.model.on(f"wish {mark}", call("allow_host", host=host, reason=mark), "Asked.")
    served.model.on(host, "Thanks.")
    exchange(chat, user, dm, f"wish {mark}", "Asked.")
    chat.tap(chat.admin, asked := card(chat, host), "Approve")
    becomes(chat, asked, "Live.")
    exchange(chat, stranger, chat.dm(stranger), f"let me in {mark}", "asked an admin")
    for person in (user, stranger):
        exchange(chat, chat.admin, admins, f"/forget {person.id}", "It deletes")
        confirm(chat, chat.admin, admins, f"{person.id} is forgotten")
    assert holding(served, mark) == []
    served.installation.run("undo")
    changes = json.loads(served.installation.run("changes", "--json"))
    assert [each["state"] for each in changes if host in each["summary"]] == ["undone", "live"]


def test_a_message_is_purged_while_it_is_answered_and_only_by_its_sender(served):
    chat, secret = served.telegram, new_mark()
    (user, _), (other, _), room = served.member(chat), served.member(chat), chat.channel()
    begun = served.installation.workspace / f"begun-{uuid.uuid4().hex}"
    served.model.on(f"use {secret}", call("bash", command=f"touch {begun.name}; sleep 600"))
    said = chat.say(user, room, f"use {secret}", mention=True)
    assert eventually(begun.exists)
    exchange(chat, other, room, "!forget", "Only an admin", reply_to=said)
    exchange(chat, user, room, "!forget", "This purges", reply_to=said)
    confirm(chat, other, room, "nothing to confirm")
    confirm(chat, user, room, "is purged")
    assert holding(served, secret) == []
    assert served.shell(chat, other, room, "echo on").strip() == "on"


def test_at_the_terminal(unstarted):
    secret, mark, home = new_mark(), new_mark(), unstarted.installation.home
    unstarted.model.on("remember", "Noted.")
    chat = unstarted.installation.chat()
    chat.say(f"remember {mark}", f"remember {secret}")
    (home / "history").write_text(f"+remember {secret}")
    assert "is purged" in chat.say("/forget last", "/forget confirm")
    assert holding(unstarted, secret) == [] and holding(unstarted, mark)
    (home / "history").write_text(f"+remember {mark}")
    assert "is forgotten" in chat.say("/forget", "/forget confirm")
    assert holding(unstarted, mark) == []


def test_in_shared_mode_from_the_command_line_and_after_a_crash(unstarted):
    served, chat, run = unstarted.serve(), unstarted.telegram, unstarted.installation.run
    people = {new_mark(): served.member(chat) for _ in range(4)}
    for mark, person in people.items():
        served.model.on(mark, f"Noted {mark}")
        exchange(chat, *person, mark, "Noted")
    running, stopped, crashed, expired = people
    ids = {mark: user.id for mark, (user, _) in people.items()}
    said = run("forget", ids[running], status=1)
    assert "everybody shares" in said and "add --yes" in said and holding(served, running)
    assert "nothing private" in run("forget", "telegram:999", "--yes", status=1)
    assert json.loads(run("forget", ids[running], "--yes", "--json")) == {"forgotten": ids[running]}
    assert holding(served, running) == []

    served.process.stop()
    assert "is forgotten" in run("forget", ids[stopped], input="y\n")
    assert holding(served, stopped) == []

    with closing(Store(served.installation.home)) as store:
        store.forgettings.add(ids[crashed], None, None)
    served.serve()
    assert eventually(lambda: not holding(served, crashed))
    assert holding(served, expired)

    served.process.stop()
    with closing(sqlite3.connect(served.installation.home / FILE_NAME)) as db, db:
        for table, column in (("transcript", "at"), ("chat_words", "at"), ("posts", "touched")):
            db.execute(f"UPDATE {table} SET {column} = ?", [time.time() - 3 * 24 * 3600])
    served.serve(keep_days="2")
    assert eventually(lambda: not holding(served, expired))
