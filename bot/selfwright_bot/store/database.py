"""The SQLite file: its transactions, its migrations, and reading it off the event loop."""

import asyncio
import json
import os
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from selfwright_bot.base.errors import CannotStart, DiskFull, StoreDamaged
from selfwright_bot.base.pace import Pace
from selfwright_bot.store.pages import zero_gaps
from selfwright_bot.store.texts import SQL_FUNCTIONS

_KEPT_LOG_BYTES = 4 * 2**20
_MOST_READERS = 2  # So that slow reads never take all of asyncio's threads.
_STEPS_BETWEEN_CHECKS = 20_000
_PAGES_AT_ONCE = 256
_READER_SECONDS = 0.1


def damage_in(error: sqlite3.Error, path: Path) -> StoreDamaged | None:
    """The error in words, if it means that the file is damaged."""
    name = getattr(error, "sqlite_errorname", "")
    is_garbled = str(error).startswith(("Could not decode", "malformed database schema"))
    if not (is_garbled or name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))):
        return None
    return StoreDamaged(
        f"The store {path} is damaged. Stop Selfwright and check the disk. Then put back a copy "
        "with `selfwright restore --replace BACKUP`, which keeps the damaged file aside. "
        "Without a backup, sqlite3's .recover command can save what is still whole."
    )


class Database:
    def __init__(self, path: Path, migrations: Sequence[str], *, read_only: bool = False) -> None:
        self._path = path
        self._log = Path(f"{path.resolve()}-wal")
        self._damage: StoreDamaged | None = None
        self._must_sync = False
        self._file: int | None = None  # Closing it would release SQLite's locks, so it stays open.
        self._readers = asyncio.Semaphore(_MOST_READERS)
        try:
            with self._naming_faults():
                self._connection = sqlite3.connect(path, isolation_level=None)
                self._connection.row_factory = sqlite3.Row
                self._connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    "PRAGMA secure_delete = ON;"
                    f"PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = {_KEPT_LOG_BYTES}"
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
        if version == len(migrations):
            return
        if read_only:
            # An older bot may still be running on the file, so a temporary copy is migrated.
            with closing(self._connection) as original:
                self._connection = sqlite3.connect("", isolation_level=None)
                self._connection.row_factory = sqlite3.Row
                original.backup(self._connection)
        for name, function in SQL_FUNCTIONS.items():
            self._connection.create_function(name, -1, function, deterministic=True)
        for number, script in enumerate(migrations[version:], start=version + 1):
            with self._connection:
                self._connection.executescript(
                    f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}"
                )
        if not read_only:
            with suppress(DiskFull):  # Freed pages then stay in the file, and are used again.
                self.run("PRAGMA auto_vacuum = FULL")
                self.run("VACUUM")
                self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """All or nothing. Never await inside one: the whole bot shares this connection.

        Every commit outlasts a crash of the bot. A durable one also outlasts a power cut, along
        with all before it, and is for what we are about to acknowledge or act on. A durable one
        inside another makes that one durable.
        """
        outermost = not self._connection.in_transaction
        self._must_sync = durable or (self._must_sync and not outermost)
        changes = self._connection.total_changes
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
        if outermost and self._must_sync and self._connection.total_changes != changes:
            self._sync()

    def _sync(self) -> None:
        """As `synchronous = FULL` does, which can't be set once a transaction has begun.

        SQLite locks other files than the log, so closing it here releases no lock.
        """
        try:
            with self._log.open("rb", buffering=0) as log:
                os.fdatasync(log.fileno())
        except OSError as error:
            raise self._full(error.strerror) from None

    def run(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        try:  # A turn has a hundred statements, too many for a context manager each.
            return self._connection.execute(sql, parameters)
        except sqlite3.DatabaseError as error:
            self._raise_named(error)

    def each(self, sql: str, *parameters: object) -> Iterator[sqlite3.Row]:
        with self._naming_faults():
            yield from self.run(sql, *parameters)

    def rows(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        try:  # A write that returns rows commits after the last.
            return self.run(sql, *parameters).fetchall()
        except sqlite3.DatabaseError as error:
            self._raise_named(error)

    def values(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    async def read(self, sql: str, *parameters: object, seconds: float = 600) -> list[sqlite3.Row]:
        """For a query that may be slow. It sees what is committed, and raises `TimeoutError`."""
        deadline = time.monotonic() + seconds
        address = f"{self._path.absolute().as_uri()}?mode=ro"

        def is_late() -> bool:
            return time.monotonic() > deadline

        def fetch() -> list[sqlite3.Row]:
            with self._naming_faults(), closing(sqlite3.connect(address, uri=True)) as connection:
                connection.row_factory = sqlite3.Row
                connection.set_progress_handler(is_late, _STEPS_BETWEEN_CHECKS)
                return connection.execute(sql, parameters).fetchall()

        try:
            async with self._readers:
                return await asyncio.to_thread(fetch)
        except sqlite3.OperationalError:
            if is_late():
                raise TimeoutError from None
            raise
        finally:
            deadline = 0  # If the caller was cancelled, this ends the query.

    async def erase_unused(self) -> None:
        """Leaves nothing in the file and its log but what the tables hold."""
        if self._file is None:
            self._file = os.open(self._path, os.O_RDWR)
        pace, size = Pace(), self.value("PRAGMA page_size")
        has_maps = bool(self.value("PRAGMA auto_vacuum"))
        # From the end, since auto_vacuum moves pages towards the start.
        pages = range(self.value("PRAGMA page_count"), 1, -1)
        for start in range(0, len(pages), _PAGES_AT_ONCE):
            await pace.rest()
            while not self._zero(self._file, size, pages[start : start + _PAGES_AT_ONCE], has_maps):
                await asyncio.sleep(_READER_SECONDS)
            self.run("PRAGMA shrink_memory")  # Or a cached page would be written back.
        await asyncio.to_thread(os.fdatasync, self._file)

    def _zero(self, file: int, size: int, pages: range, has_maps: bool) -> bool:
        """With the log empty and the write lock held, no other process can touch the file."""
        if not self._empty_log():
            return False
        self.run("BEGIN IMMEDIATE")
        try:
            if is_empty := not self._log.stat().st_size:
                zero_gaps(file, size, pages, has_maps)
            return is_empty
        finally:
            self._connection.rollback()

    def _empty_log(self) -> bool:
        """False while somebody reads from it."""
        patience = self.value("PRAGMA busy_timeout")
        self.rows("PRAGMA busy_timeout = 0")
        try:
            return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self.rows(f"PRAGMA busy_timeout = {patience}")

    def take_damage(self) -> StoreDamaged | None:
        """Any that a query has met since the last call, whoever caught the error."""
        damage, self._damage = self._damage, None
        return damage

    def close(self) -> None:
        self._connection.close()
        if self._file is not None:
            os.close(self._file)
            self._file = None

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            self._raise_named(error)

    def _raise_named(self, error: sqlite3.DatabaseError) -> NoReturn:
        if damage := damage_in(error, self._path):
            self._damage = damage
            raise damage from None
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise self._full(error) from None
        raise error

    def _full(self, reason: object) -> DiskFull:
        return DiskFull(
            f"Cannot write to {self._path}: {reason}. Free some space there. "
            "Nothing is lost, and work goes on by itself once there is room."
        )


def among(values: Collection[object]) -> str:
    """For `IN (SELECT value FROM json_each(?))`."""
    return json.dumps(list(values))


class Tables:
    """The tables of one subject."""

    def __init__(self, db: Database) -> None:
        self._db = db
