"""Changes, each as one JSON document."""

from collections.abc import Collection

from selfwright_bot.domain.change import Change, State
from selfwright_bot.store.database import Tables


class Changes(Tables):
    def next_id(self) -> int:
        return int(self._db.value("SELECT coalesce(max(id), 0) + 1 FROM changes"))

    def save(self, change: Change) -> None:
        self._db.run(
            "REPLACE INTO changes VALUES (?, ?, ?, ?)",
            change.id,
            change.agent,
            change.state.value,
            change.model_dump_json(),
        )

    def find(self, id: int) -> Change | None:
        body = self._db.value("SELECT body FROM changes WHERE id = ?", id)
        return Change.model_validate_json(body) if body else None

    def get(self, id: int) -> Change:
        return Change.model_validate_json(
            self._db.value("SELECT body FROM changes WHERE id = ?", id)
        )

    def having(self, states: Collection[State], agent: str | None = None) -> list[Change]:
        """Oldest first."""
        bodies = self._db.values(
            f"SELECT body FROM changes WHERE state IN ({', '.join('?' * len(states))})"
            " AND agent = coalesce(?, agent) ORDER BY id",
            *(state.value for state in states),
            agent,
        )
        return [Change.model_validate_json(body) for body in bodies]

    def counts(self) -> dict[str, int]:
        """By state."""
        rows = self._db.rows("SELECT state, count(*) AS count FROM changes GROUP BY state")
        return {row["state"]: row["count"] for row in rows}

    def recent(self, limit: int, agent: str | None = None) -> list[Change]:
        """Oldest first."""
        sql = "SELECT body FROM changes WHERE agent = coalesce(?, agent) ORDER BY id DESC LIMIT ?"
        bodies = self._db.values(sql, agent, limit)
        return [Change.model_validate_json(body) for body in reversed(bodies)]
