"""The commands that run in the background. A row lasts until its conversation has been told."""

import sqlite3
import time
from dataclasses import dataclass

from selfwright_bot.domain.chat import Message, Place
from selfwright_bot.store.arrivals import MESSAGE, stored_message
from selfwright_bot.store.database import Tables

_ROWS = (
    "SELECT b.*, platform, chat, thread"
    " FROM background_commands b JOIN conversations c ON c.id = conversation"
)


@dataclass(frozen=True)
class BackgroundCommand:
    id: int
    conversation: int
    cause: Message
    command: str  # Its start, to know it by.
    at: float


def _command(row: sqlite3.Row) -> BackgroundCommand:
    cause = stored_message(row["cause"], Place(row["platform"], row["chat"], row["thread"]))
    return BackgroundCommand(row["id"], row["conversation"], cause, row["command"], row["at"])


class BackgroundCommands(Tables):
    def add(self, conversation: int, cause: Message, command: str) -> BackgroundCommand:
        at = time.time()
        id = self._db.value(
            "INSERT INTO background_commands (conversation, person, cause, command, at)"
            " VALUES (?, ?, ?, ?, ?) RETURNING id",
            *(conversation, cause.sender.id, MESSAGE.dump_json(cause).decode(), command, at),
        )
        return BackgroundCommand(id, conversation, cause, command, at)

    def all(self) -> list[BackgroundCommand]:
        return [_command(row) for row in self._db.rows(f"{_ROWS} ORDER BY b.id")]

    def of(self, conversation: int) -> list[BackgroundCommand]:
        rows = self._db.rows(f"{_ROWS} WHERE conversation = ? ORDER BY b.id", conversation)
        return [_command(row) for row in rows]

    def in_chat(self, chat: Place) -> list[BackgroundCommand]:
        sql = f"{_ROWS} WHERE platform = ? AND chat = ? ORDER BY b.id"
        return [_command(row) for row in self._db.rows(sql, chat.platform, chat.chat)]

    def remove(self, id: int) -> bool:
        """False if it was gone already."""
        return self._db.run("DELETE FROM background_commands WHERE id = ?", id).rowcount > 0
