import asyncio
import os
import random
from contextlib import closing
from pathlib import Path

import pytest

from selfwright_bot.base.errors import CannotStart, DiskFull, StoreDamaged
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.chat import Place
from selfwright_bot.store.database import Database
from selfwright_bot.store.store import Store

FIRST = "CREATE TABLE notes (text); INSERT INTO notes VALUES ('kept')"
SECOND = "ALTER TABLE notes ADD COLUMN author DEFAULT 'nobody'"


def test_only_the_missing_migrations_run(tmp_path):
    Database(tmp_path / "db", [FIRST]).close()
    db = Database(tmp_path / "db", [FIRST, SECOND])
    assert [tuple(row) for row in db.rows("SELECT * FROM notes")] == [("kept", "nobody")]
    assert db.value("PRAGMA user_version") == 2


def test_a_migration_that_fails_changes_nothing(tmp_path):
    Database(tmp_path / "db", [FIRST]).close()
    with pytest.raises(CannotStart):
        Database(tmp_path / "db", [FIRST, "DELETE FROM notes; NONSENSE"])
    assert Database(tmp_path / "db", [FIRST]).values("SELECT text FROM notes") == ["kept"]


def test_a_newer_or_damaged_store_is_refused_and_left_alone(tmp_path):
    Database(tmp_path / "db", [FIRST, SECOND]).close()
    with pytest.raises(CannotStart, match="newer Selfwright"):
        Database(tmp_path / "db", [FIRST])
    (tmp_path / "bad").write_text("not a database, " * 100)
    with pytest.raises(CannotStart, match="put back a copy"):
        Database(tmp_path / "bad", [FIRST])
    assert (tmp_path / "bad").read_text() == "not a database, " * 100


def test_an_inner_transaction_fails_alone_and_a_full_disk_spoils_nothing(tmp_path):
    db = Database(tmp_path / "db", [FIRST])
    with db.transaction():
        db.run("INSERT INTO notes VALUES ('outer')")
        with pytest.raises(KeyError), db.transaction():
            db.run("INSERT INTO notes VALUES ('inner')")
            raise KeyError
    db.run("PRAGMA max_page_count = 3")
    with pytest.raises(DiskFull, match="Free some space"), db.transaction():
        db.run("DELETE FROM notes")
        with db.transaction():
            db.run("INSERT INTO notes VALUES (zeroblob(100000))")
    assert db.values("SELECT text FROM notes") == ["kept", "outer"]


@pytest.mark.slow
async def test_a_transcript_that_is_kept_in_memory_always_equals_the_stored_one(tmp_path):
    store, chance = Store(tmp_path), random.Random(1)
    store.agents.add(MAIN, MAIN, store.agents.add_revision(shipped_revision(), None).id, MAIN, None)
    id, kept = store.conversations.add(MAIN, Place("telegram", "1"), True).id, store.transcripts
    blocks = [{"type": "text", "text": "x" * 9000}, {"type": "thinking"}]
    blocks.append({"type": "image", "source": {"data": "AA=="}})
    edits = [
        kept.clear,
        kept.forget_thinking,
        lambda id: kept.replace_media(id, {1: blocks[0]}),
        lambda id: kept.take_back(id, "x"),
        lambda id: kept.can_shorten(id) and kept.shorten(id, 30_000, blocks[:1]),
    ]
    for _ in range(300):
        if chance.random() < 0.15:
            await (chance.choice(edits)(id) or asyncio.sleep(0))
        else:
            kept.append(id, chance.choice(["user", "assistant"]), chance.sample(blocks, 2))
        with closing(Store(tmp_path, read_only=True)) as fresh:
            assert await kept.read(id) == fresh.transcripts.messages(id)


def test_a_durable_transaction_is_synced_once_committed_also_when_nested(tmp_path, monkeypatch):
    db, synced = Database(tmp_path / "db", [FIRST]), []

    def sync(descriptor):
        with closing(Database(tmp_path / "db", [FIRST])) as other:
            file = Path(f"/proc/self/fd/{descriptor}").readlink().name
            synced.append((file, other.value("SELECT count(*) FROM notes")))

    monkeypatch.setattr(os, "fdatasync", sync)
    for outer, inner in [(False, True), (False, False), (True, False)]:
        with db.transaction(durable=outer), db.transaction(durable=inner):
            db.run("INSERT INTO notes VALUES ('more')")
    assert synced == [("db-wal", 2), ("db-wal", 4)]


async def test_damage_is_named_by_whichever_query_meets_it(tmp_path):
    with closing(Database(tmp_path / "db", [FIRST])) as db:
        db.run("INSERT INTO notes VALUES (CAST(x'ff' AS TEXT))")
        with pytest.raises(StoreDamaged):
            db.rows("SELECT * FROM notes")
        db.run("DELETE FROM notes")
        for _ in range(50):
            db.run("INSERT INTO notes VALUES (zeroblob(1000))")
    with (tmp_path / "db").open("r+b") as file:
        file.seek(-4096, os.SEEK_END)
        file.write(b"\xff" * 4096)
    db, sql = Database(tmp_path / "db", [FIRST]), "SELECT * FROM notes"
    for query in (db.rows, lambda sql: list(db.each(sql))):
        with pytest.raises(CannotStart, match=r"is damaged.*selfwright restore"):
            query(sql)
    with pytest.raises(StoreDamaged):
        await db.read(sql)
    assert db.take_damage() and not db.take_damage()


async def test_a_slow_read_leaves_the_loop_free_and_ends_when_cancelled_or_late(tmp_path):
    db = Database(tmp_path / "my data #1", [FIRST])
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    slow = asyncio.create_task(db.read(endless))
    assert [text for (text,) in await db.read("SELECT * FROM notes")] == ["kept"]
    slow.cancel()
    with pytest.raises(TimeoutError):
        await db.read(endless, seconds=0.01)
    await asyncio.get_running_loop().shutdown_default_executor()
