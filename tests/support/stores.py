"""Looks into a data folder's store from outside."""

import random
import sqlite3
from contextlib import closing

from selfwright_bot.store.store import FILE_NAME


def query(home, sql, *parameters):
    with closing(sqlite3.connect(home / FILE_NAME)) as db, db:
        return [row[0] for row in db.execute(sql, parameters)]


def size_of(home):
    query(home, "PRAGMA wal_checkpoint(TRUNCATE)")
    return (home / FILE_NAME).stat().st_size


def prose(size, seed=1):
    chance = random.Random(seed)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(5000)]
    return "".join(" ".join(chance.choices(words, k=10)) + "\n" for _ in range(size // 70))
