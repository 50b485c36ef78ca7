"""Changes, each as one JSON document, and the order in which they went live."""

import json
import logging
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from pydantic import ValidationError

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.change import Change, State
from selfwright_bot.store.database import Tables, among

log = logging.getLogger(__name__)


class Unreadable(Refused):
    pass


class Changes(Tables):
    """Documents can be large, so each query finds ids, and only those that are needed are read."""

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
        if change.state is State.LIVE:
            self._db.run(
                "INSERT OR IGNORE INTO went_live (change, keys, takes_back) VALUES"
                " (?, ?, EXISTS (SELECT 1 FROM went_live WHERE change = ? AND NOT takes_back))",
                change.id,
                json.dumps(sorted({edit.key for edit in (*change.edits, *change.applied)})),
                change.reverses and change.reverses.of,
            )

    def find(self, id: int) -> Change | None:
        return self.get(id) if self._db.value("SELECT 1 FROM changes WHERE id = ?", id) else None

    def get(self, id: int) -> Change:
        body = self._db.value("SELECT CAST(body AS BLOB) FROM changes WHERE id = ?", id)
        try:
            return Change.model_validate_json(body)
        except ValidationError as error:
            raise Unreadable(
                f"The record of change {id} is damaged. Name another change, or restore a backup."
            ) from error

    def read(self, ids: Iterable[int]) -> Iterator[Change]:
        """One at a time, and without any that is damaged."""
        for id in ids:
            try:
                yield self.get(id)
            except Unreadable as damage:
                _warn_once(str(damage))

    def ids(self, states: Collection[State], agent: str | None = None, after: int = 0) -> list[int]:
        """Oldest first."""
        return self._db.values(
            "SELECT id FROM changes WHERE state IN (SELECT value FROM json_each(?))"
            " AND agent = coalesce(?, agent) AND id > ? ORDER BY id",
            among([state.value for state in states]),
            agent,
            after,
        )

    def having(
        self, states: Collection[State], agent: str | None = None, after: int = 0
    ) -> list[Change]:
        """Oldest first."""
        return list(self.read(self.ids(states, agent, after)))

    def went_live(
        self,
        agent: str,
        states: Collection[State] = (State.LIVE,),
        *,
        in_force: bool = False,
        touching: Collection[str] | None = None,
        after: int | None = None,
    ) -> list[int]:
        """The last to go live comes first. `touching` holds edits' keys, and `after` is a change.

        So that undoing twice goes two steps back, an undo is `in_force` only if it undid an undo.
        """
        return self._db.values(
            "SELECT id FROM went_live JOIN changes ON id = change"
            " WHERE agent = ?1 AND state IN (SELECT value FROM json_each(?2))"
            " AND NOT (?3 AND takes_back)"
            " AND number > coalesce((SELECT number FROM went_live WHERE change = ?4), 0)"
            " AND (?5 IS NULL OR EXISTS (SELECT 1 FROM json_each(keys) AS own"
            "  WHERE own.value IN (SELECT value FROM json_each(?5))))"
            " ORDER BY number DESC",
            agent,
            among([state.value for state in states]),
            in_force,
            after,
            None if touching is None else among(touching),
        )

    def counts(self) -> dict[str, int]:
        """By state."""
        rows = self._db.rows("SELECT state, count(*) AS count FROM changes GROUP BY state")
        return {row["state"]: row["count"] for row in rows}

    def newest(self, limit: int, agent: str | None = None) -> list[int]:
        """Oldest first."""
        sql = "SELECT id FROM changes WHERE agent = coalesce(?, agent) ORDER BY id DESC LIMIT ?"
        return self._db.values(sql, agent, limit)[::-1]

    def recent_for(self, audience: str, limit: int) -> list[Change]:
        """Oldest first, and without those of other spaces' private agents."""
        ids = self._db.values(
            "SELECT changes.id FROM changes JOIN agents ON agents.id = agent"
            " WHERE audience IN ('', ?) ORDER BY changes.id DESC LIMIT ?",
            *(audience, limit),
        )
        return list(self.read(reversed(ids)))

    def recent(self, limit: int, agent: str | None = None) -> list[Change]:
        """Oldest first."""
        return list(self.read(self.newest(limit, agent)))


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)
