"""What was deleted is in no byte of the store's files."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from selfwright_bot.store.database import Database
from selfwright_bot.store.pruning import Pruning

SCHEMA = """
    CREATE TABLE rows (id INTEGER PRIMARY KEY, owner INTEGER, text TEXT);
    CREATE VIRTUAL TABLE some_words USING fts5 (text, owner UNINDEXED)
"""


def stored(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir() if "shm" not in file.name)


@pytest.mark.parametrize("rows", [12, 150, 1500])
async def test_deleted_rows_leave_no_trace_and_the_others_stay_whole(tmp_path, rows):
    dice = random.Random(rows)
    # An index stores only what differs from the word before, so each starts with its own letter.
    marks = [f"{letter}{letter * 2}zq{letter}" for letter in "abcdef"]
    with closing(Database(tmp_path / "store", [SCHEMA])) as db:
        for _ in range(rows):
            owner = dice.randrange(len(marks))
            words = (f"{marks[owner]} {dice.random()}" for _ in range(dice.choice([1, 5, 30, 200])))
            text = " ".join(words)
            db.run("REPLACE INTO rows VALUES (?, ?, ?)", dice.randrange(rows), owner, text)
            db.run("INSERT INTO some_words VALUES (?, ?)", text[:400], owner)
        for owner, mark in enumerate(marks):
            others = db.values("SELECT text FROM rows WHERE owner != ?", owner)
            for table in ("rows", "some_words"):
                db.run(f"DELETE FROM {table} WHERE owner = ?", owner)
            await Pruning(db).erase_deleted()
            assert stored(tmp_path).count(mark.encode()) == 0
            assert db.values("SELECT text FROM rows") == others
            assert db.value("PRAGMA integrity_check") == "ok"
            db.run("INSERT INTO some_words (some_words) VALUES ('integrity-check')")


async def test_it_waits_for_a_reader_while_others_write(tmp_path):
    with closing(Database(tmp_path / "store", [SCHEMA])) as db:
        db.run("INSERT INTO rows VALUES (1, 1, 'marked')")
        reader = sqlite3.connect(tmp_path / "store", isolation_level=None)
        reader.executescript("BEGIN; SELECT * FROM rows")
        db.run("DELETE FROM rows")
        erasing = asyncio.create_task(db.erase_unused())
        await asyncio.sleep(0)
        db.run("INSERT INTO rows VALUES (2, 2, 'kept')")
        assert not erasing.done()
        assert b"marked" in stored(tmp_path)
        reader.close()
        await erasing
        assert b"marked" not in stored(tmp_path)
        assert db.values("SELECT text FROM rows") == ["kept"]
