"""Who was let in from chat, their names, and the strangers who asked to be."""

import sqlite3
import time
from dataclasses import dataclass
from typing import Literal

from selfwright_bot.domain.chat import Message, Person
from selfwright_bot.domain.text import clip
from selfwright_bot.store.arrivals import MESSAGE
from selfwright_bot.store.database import Tables

PersonRole = Literal["user", "admin"]
_LONGEST_NAME = 80


@dataclass(frozen=True)
class AccessRequest:
    id: int
    message: Message
    at: float
    outcome: str  # Empty while its card is open.


def _request(row: sqlite3.Row) -> AccessRequest:
    return AccessRequest(
        row["id"], MESSAGE.validate_json(row["message"]), row["at"], row["outcome"]
    )


class People(Tables):
    def having(self, role: PersonRole) -> list[str]:
        return self._db.values("SELECT id FROM roles WHERE role = ? ORDER BY rowid", role)

    def set_role(self, id: str, role: PersonRole | None) -> None:
        if role:
            self._db.run("REPLACE INTO roles VALUES (?, ?)", id, role)
        else:
            self._db.run("DELETE FROM roles WHERE id = ?", id)

    def remember(self, person: Person) -> None:
        """As one line, so that no name can pose as another entry of a list."""
        self._db.run(
            "INSERT INTO names VALUES (?1, ?2)"
            " ON CONFLICT (person) DO UPDATE SET name = ?2 WHERE name != ?2",
            person.id,
            clip(" ".join(person.name.split()), _LONGEST_NAME),
        )

    def named(self, id: str) -> str:
        """The id, after the name last seen with it, if there is one."""
        name = self._db.value("SELECT name FROM names WHERE person = ?", id)
        return str(Person(id, name)) if name else id

    def time_zone(self, person: str) -> str:
        """The one last given for a schedule of theirs, if any."""
        return self._db.value("SELECT zone FROM time_zones WHERE person = ?", person) or ""

    def set_time_zone(self, person: str, zone: str) -> None:
        self._db.run("REPLACE INTO time_zones VALUES (?, ?)", person, zone)

    def add_request(self, message: Message) -> AccessRequest:
        rows = self._db.rows(
            "INSERT INTO access_requests (person, message, at) VALUES (?, ?, ?) RETURNING *",
            message.sender.id,
            MESSAGE.dump_json(message).decode(),
            time.time(),
        )
        return _request(rows[0])

    def request(self, id: int) -> AccessRequest | None:
        return next(
            map(_request, self._db.rows("SELECT * FROM access_requests WHERE id = ?", id)), None
        )

    def open_requests(self) -> list[AccessRequest]:
        return [
            _request(row)
            for row in self._db.rows("SELECT * FROM access_requests WHERE outcome = ''")
        ]

    def has_asked(self, person: str, since: float) -> bool:
        return bool(
            self._db.value(
                "SELECT 1 FROM access_requests WHERE person = ? AND at > ?", person, since
            )
        )

    def count_requests(self, since: float) -> int:
        return int(self._db.value("SELECT count(*) FROM access_requests WHERE at > ?", since))

    def close_request(self, id: int, outcome: str) -> AccessRequest:
        sql = "UPDATE access_requests SET outcome = ? WHERE id = ? RETURNING *"
        return _request(self._db.rows(sql, outcome, id)[0])
