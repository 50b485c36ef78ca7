"""Edits to the team's instructions that the admins are shown, and can take back."""

import json
import time
from dataclasses import dataclass

from selfwright_bot.store.database import Tables

_GATHERING_SECONDS = 3600


@dataclass(frozen=True)
class Review:
    id: int
    agent: str
    author: str
    edits: list[int]
    at: float
    outcome: str
    reverter: str  # The admin who has asked for that.


class Reviews(Tables):
    def add(self, agent: str, author: str, edit: int) -> None:
        """An author's edits of one hour share a review, until it is answered."""
        now = time.time()
        if not self._db.run(
            "UPDATE instruction_reviews SET edits = json_insert(edits, '$[#]', ?)"
            " WHERE agent = ? AND author = ? AND at > ? AND outcome = '' AND reverter = ''",
            *(edit, agent, author, now - _GATHERING_SECONDS),
        ).rowcount:
            sql = "INSERT INTO instruction_reviews (agent, author, edits, at) VALUES (?, ?, ?, ?)"
            self._db.run(sql, agent, author, json.dumps([edit]), now)

    def get(self, id: int) -> Review | None:
        return next(iter(self._where("id = ?", id)), None)

    def open(self) -> list[Review]:
        return self._where("outcome = ''")

    def ask_to_revert(self, id: int, admin: str) -> None:
        self._db.run("UPDATE instruction_reviews SET reverter = ? WHERE id = ?", admin, id)

    def close(self, id: int, outcome: str) -> None:
        self._db.run("UPDATE instruction_reviews SET outcome = ? WHERE id = ?", outcome, id)

    def _where(self, condition: str, *parameters: object) -> list[Review]:
        rows = self._db.rows(f"SELECT * FROM instruction_reviews WHERE {condition}", *parameters)
        return [Review(**{**row, "edits": json.loads(row["edits"])}) for row in rows]
