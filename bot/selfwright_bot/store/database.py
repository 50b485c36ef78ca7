"""The SQLite file: its transactions and its migrations."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from selfwright_bot.base.errors import CannotStart, DiskFull


class Database:
    def __init__(self, path: Path, migrations: Sequence[str], *, read_only: bool = False) -> None:
        self._path = path
        try:
            self._connection = sqlite3.connect(path, isolation_level=None)
            self._connection.row_factory = sqlite3.Row
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"
            )
            self._migrate(migrations, read_only)
            self.run(f"PRAGMA query_only = {read_only}")
        except sqlite3.DatabaseError as error:
            raise CannotStart(
                f"Cannot open {path}: {error}. Check its permissions and the free space, "
                "or put back a copy of it."
            ) from error

    def _migrate(self, migrations: Sequence[str], read_only: bool) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(migrations):
            raise CannotStart(f"{self._path} was written by a newer Selfwright. Upgrade this one.")
        if version < len(migrations) and read_only:
            # An older bot may still be running on the file, so a temporary copy is migrated.
            with closing(self._connection) as original:
                self._connection = sqlite3.connect("", isolation_level=None)
                self._connection.row_factory = sqlite3.Row
                original.backup(self._connection)
        for number, script in enumerate(migrations[version:], start=version + 1):
            with self._connection:
                self._connection.executescript(
                    f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}"
                )

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """All or nothing. Never await inside one: the whole bot shares this connection.

        Every commit outlasts a crash of the bot. A durable one also outlasts a power cut, along
        with all before it, and is for what we are about to acknowledge or act on.
        """
        outermost = not self._connection.in_transaction
        if outermost:
            self.run(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self.run("SAVEPOINT work")
        try:
            yield
            self.run("RELEASE work")
        except BaseException:
            # On a full disk SQLite has rolled back by itself.
            if outermost:
                self._connection.rollback()
            elif self._connection.in_transaction:
                self.run("ROLLBACK TO work")
                self.run("RELEASE work")
            raise

    def run(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        with self._naming_a_full_disk():
            return self._connection.execute(sql, parameters)

    @contextmanager
    def _naming_a_full_disk(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                raise
            raise DiskFull(
                f"Cannot write to {self._path}: {error}. Free some space there. "
                "Nothing is lost, and work goes on by itself once there is room."
            ) from None

    def rows(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self._naming_a_full_disk():  # A write that returns rows commits after the last.
            return self.run(sql, *parameters).fetchall()

    def values(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        return next(iter(self.values(sql, *parameters)), None)

    def close(self) -> None:
        self._connection.close()


class Tables:
    """The tables of one subject."""

    def __init__(self, db: Database) -> None:
        self._db = db
