"""The record of tool calls and of contacts with hosts."""

from collections.abc import Collection
from dataclasses import astuple

from selfwright_bot.domain.activity import Activity, Outcome
from selfwright_bot.store.database import Tables
from selfwright_bot.store.forgettings import among


class Activities(Tables):
    def add(self, entry: Activity) -> int:
        id: int = self._db.value(
            "INSERT INTO activity (at, kind, name, outcome, decided_by, arguments,"
            " agent, audience, own_space, person, conversation, message, via)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(entry.at, entry.kind, entry.name, entry.outcome, entry.decided_by, entry.arguments),
            *astuple(entry.origin),
        )
        return id

    def end(self, id: int, outcome: Outcome, error: str) -> None:
        self._db.run("UPDATE activity SET outcome = ?, error = ? WHERE id = ?", outcome, error, id)

    def repeat(self, id: int, times: int) -> bool:
        """False if the entry has been deleted."""
        sql = "UPDATE activity SET count = count + ? WHERE id = ?"
        return self._db.run(sql, times, id).rowcount > 0

    def running(self, but: Collection[int]) -> list[int]:
        return self._db.values(
            "SELECT id FROM activity INDEXED BY activity_running"
            " WHERE outcome = 'running' AND id NOT IN (SELECT value FROM json_each(?))",
            among(but),
        )
