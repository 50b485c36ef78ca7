"""Who was let in from chat, and the strangers who asked to be."""

import sqlite3
import time
from dataclasses import dataclass
from typing import Literal

from selfwright_bot.chat.events import Message
from selfwright_bot.store.arrivals import MESSAGE
from selfwright_bot.store.database import Tables

Role = Literal["user", "admin"]


@dataclass(frozen=True)
class Knock:
    id: int
    message: Message
    at: float
    outcome: str  # Empty while its card is open.


def _knock(row: sqlite3.Row) -> Knock:
    return Knock(row["id"], MESSAGE.validate_json(row["message"]), row["at"], row["outcome"])


class People(Tables):
    def having(self, role: Role) -> list[str]:
        return self._db.values("SELECT id FROM roles WHERE role = ? ORDER BY rowid", role)

    def set_role(self, id: str, role: Role | None) -> None:
        if role:
            self._db.run("REPLACE INTO roles VALUES (?, ?)", id, role)
        else:
            self._db.run("DELETE FROM roles WHERE id = ?", id)

    def add_knock(self, message: Message) -> Knock:
        rows = self._db.rows(
            "INSERT INTO knocks (person, message, at) VALUES (?, ?, ?) RETURNING *",
            message.sender.id,
            MESSAGE.dump_json(message).decode(),
            time.time(),
        )
        return _knock(rows[0])

    def knock(self, id: int) -> Knock | None:
        return next(map(_knock, self._db.rows("SELECT * FROM knocks WHERE id = ?", id)), None)

    def open_knocks(self) -> list[Knock]:
        return [_knock(row) for row in self._db.rows("SELECT * FROM knocks WHERE outcome = ''")]

    def knocked(self, person: str, since: float) -> bool:
        return bool(
            self._db.value("SELECT 1 FROM knocks WHERE person = ? AND at > ?", person, since)
        )

    def count_knocks(self, since: float) -> int:
        return int(self._db.value("SELECT count(*) FROM knocks WHERE at > ?", since))

    def close_knock(self, id: int, outcome: str) -> Knock:
        sql = "UPDATE knocks SET outcome = ? WHERE id = ? RETURNING *"
        return _knock(self._db.rows(sql, outcome, id)[0])
