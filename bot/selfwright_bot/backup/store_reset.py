"""Prepares a restored store for use: ends its unfinished work, and forgets the old machine."""

import sqlite3
from contextlib import closing
from datetime import UTC
from pathlib import Path

from selfwright_bot.backup.archive import Manifest, UnusableBackup, sent_file_path
from selfwright_bot.domain.assignment import Stage
from selfwright_bot.domain.change import OPERATOR
from selfwright_bot.domain.chat import Notice
from selfwright_bot.store.agents import Agents
from selfwright_bot.store.assignments import Assignments
from selfwright_bot.store.audit import Audit
from selfwright_bot.store.background import BackgroundCommands
from selfwright_bot.store.conversations import Conversations
from selfwright_bot.store.database import Database
from selfwright_bot.store.gate import WaitingCalls
from selfwright_bot.store.installation import Installation
from selfwright_bot.store.posts import Posts
from selfwright_bot.store.schema import MIGRATIONS


def backup_time(manifest: Manifest) -> str:
    return f"{manifest.taken.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def reset_store(store: Path, manifest: Manifest, home: Path) -> int:
    """Returns the number of conversations in which work was ended."""
    _check(store, manifest)
    with closing(Database(store, MIGRATIONS)) as db, db.transaction(durable=True):
        installation = Installation(db)
        ended = _end_work(db, backup_time(manifest)) if installation.is_running() else 0

        installation.set_running(False)
        installation.set_sandbox(None)
        db.run("DELETE FROM containers")
        for table in ("logins", "login_waits", "personal_tools"):  # No backup has the tokens.
            db.run(f"DELETE FROM {table}")
        # Staged notes are in no backup. One that had been placed already merges as no change.
        db.run("UPDATE note_copies SET next_edit = NULL, next_digest = NULL")
        Agents(db).forget_images()
        WaitingCalls(db).mark_restored()
        for id, path in db.rows(
            "SELECT id, json_extract(body, '$.path') FROM posts"
            " WHERE json_extract(body, '$.kind') = 'file'"
        ):
            sql = "UPDATE posts SET body = json_set(body, '$.path', ?) WHERE id = ?"
            db.run(sql, str(home / sent_file_path(path)), id)
        # The old bot may have closed these cards since. Clearing their digests redraws them.
        db.run(
            "UPDATE posts SET version = version + 1, shown = ("
            "  SELECT json_group_array(json_array(json_extract(value, '$[0]'), ''))"
            "  FROM json_each(shown))"
            " WHERE json_extract(body, '$.kind') = 'card' AND json_extract(body, '$.open')"
        )
        Audit(db).add(str(OPERATOR), "restored", f"the backup of {backup_time(manifest)}")
    return ended


def _check(store: Path, manifest: Manifest) -> None:
    try:
        with closing(sqlite3.connect(store)) as db:
            [schema] = db.execute("PRAGMA user_version").fetchone()
            if schema > len(MIGRATIONS):
                raise UnusableBackup(
                    f"is from a newer Selfwright ({manifest.version}). Upgrade this one"
                )
            whole = schema > 0 and db.execute("PRAGMA quick_check").fetchone() == ("ok",)
    except sqlite3.DatabaseError:
        whole = False
    if not whole:
        raise UnusableBackup("holds no store, or a damaged one. Use another backup")


def _end_work(db: Database, moment: str) -> int:
    """The old bot went on after the backup. To go on here too would do the same things twice."""
    conversations, tasks = Conversations(db), Assignments(db)
    for stage in (Stage.QUEUED, Stage.WORKING):
        for builder in tasks.builders(stage):
            for task in tasks.having(builder, stage):
                tasks.save(task.model_copy(update={"stage": Stage.ENDED}))
    for command in BackgroundCommands(db).all():  # So its conversation counts as at work.
        BackgroundCommands(db).remove(command.id)
        note = f"The background command {command.command!r} is no longer running."
        conversations.add_pending(command.conversation, command.cause, note, wakes=True)
    told = set()
    for conversation in conversations.with_work():
        cause = conversation.cause or conversations.pending(conversation.id)[-1].cause
        conversations.close_turn(conversation.id)
        conversations.mute_pending(conversation.id)
        while conversation.origin:
            conversation = conversations.get(conversation.origin)
        if conversation.id in told:
            continue
        told.add(conversation.id)
        note = (
            f"You were restored from a backup of {moment}. What you and other agents were doing "
            "here then is stopped, but may have been finished after the backup. Don't go back to "
            "it unasked, and look before you repeat anything."
        )
        conversations.add_pending(conversation.id, cause, note, wakes=False)
        news = (
            f"I was restored from a backup of {moment}, when I was at work here. "
            "I have not taken that up again. If you still need it, ask me."
        )
        Posts(db).put(f"restored:{conversation.id}:{moment}", conversation.place, Notice(news), "")
    # Half a reply must not be written over the whole one that the chat may show by now.
    db.run("DELETE FROM posts WHERE unfinished")
    return len(told)
