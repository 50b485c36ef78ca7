"""What each space's files held when they were last compared with the store: a merge's base.

A base is the note after `edit`, or `text` if history never had it. While a file is being replaced,
`next_edit` is what it will hold.
"""

from dataclasses import dataclass

from selfwright_bot.domain.agents import Space
from selfwright_bot.store import texts
from selfwright_bot.store.database import Tables
from selfwright_bot.store.memories import TEXT

_SPACE = "agent = ? AND audience = ?"


@dataclass(frozen=True)
class Base:
    edit: int | None = None
    text: str | None = None
    purged: bool = False


@dataclass(frozen=True)
class Update:
    """A note as the store has it, where a copy has not."""

    path: str
    audience: str
    edit: int
    text: str | None
    is_held: bool  # The copy has some version of it.


class NoteCopies(Tables):
    def base(self, space: Space, path: str) -> Base:
        sql = f"SELECT edit, text, purged FROM note_copies WHERE {_SPACE} AND path = ?"
        rows = self._db.rows(sql, space.agent, space.audience, path)
        return Base(*rows[0]) if rows else Base()

    def set_base(self, space: Space, path: str, base: Base, digest: str | None) -> None:
        """Without a digest, the copy has no such file."""
        key = space.agent, space.audience, path
        self._db.run(f"DELETE FROM note_copies WHERE {_SPACE} AND path = ?", *key)
        if digest is not None:
            self._db.run(
                "INSERT INTO note_copies (agent, audience, path, edit, text, digest)"
                " VALUES (?, ?, ?, ?, ?, ?)",
                *(*key, base.edit, base.text, digest),
            )

    async def digests(self, space: Space) -> dict[str, str]:
        sql = f"SELECT path, digest FROM note_copies WHERE {_SPACE} AND digest NOT NULL"
        return {row[0]: row[1] for row in await self._db.read(sql, space.agent, space.audience)}

    async def updates(self, space: Space, since: int) -> list[Update]:
        rows = await self._db.read(
            "WITH newest AS MATERIALIZED ("
            "  SELECT agent, audience, path, max(id) AS id, deleted FROM memory_edits"
            "  WHERE agent = ?1 AND audience IN ('', ?2) AND id > ?3 GROUP BY audience, path)"
            " SELECT n.path, n.audience, n.id, c.digest NOT NULL,"
            f"  (SELECT {TEXT} FROM notes"
            "   WHERE (notes.agent, notes.audience, notes.path) = (n.agent, n.audience, n.path))"
            " FROM newest AS n LEFT JOIN note_copies AS c"
            "  ON (c.agent, c.audience, c.path) = (?1, ?2, n.path)"
            " WHERE c.edit IS NOT n.id AND NOT (deleted AND c.digest IS NULL)",
            *(space.agent, space.audience, since),
        )
        return [
            Update(path, audience, id, text and texts.unspaced(text), bool(is_held))
            for path, audience, id, is_held, text in rows
        ]

    def intend(self, space: Space, update: Update, digest: str | None) -> bool:
        """False if the note has been purged meanwhile."""
        return bool(
            self._db.run(
                "INSERT INTO note_copies (agent, audience, path, next_edit, next_digest)"
                " SELECT agent, ?, path, id, ? FROM memory_edits WHERE id = ? ON CONFLICT DO UPDATE"
                " SET next_edit = excluded.next_edit, next_digest = excluded.next_digest",
                *(space.audience, digest, update.edit),
            ).rowcount
        )

    def intended(self, space: Space) -> list[str]:
        sql = f"SELECT path FROM note_copies WHERE {_SPACE} AND next_edit NOT NULL"
        return self._db.values(sql, space.agent, space.audience)

    def settle(self, space: Space, path: str, *, done: bool) -> None:
        key, row = (space.agent, space.audience, path), f"{_SPACE} AND path = ?"
        moved = "edit = next_edit, digest = next_digest, text = NULL, " * done
        sql = f"UPDATE note_copies SET {moved}next_edit = NULL, next_digest = NULL WHERE {row}"
        self._db.run(sql, *key)
        self._db.run(f"DELETE FROM note_copies WHERE {row} AND digest IS NULL AND NOT purged", *key)

    def mark_purged(self, space: Space, path: str, *, everywhere: bool) -> None:
        self._db.run(
            "REPLACE INTO note_copies (agent, audience, path, purged) SELECT ?1, audience, ?3, 1"
            " FROM (SELECT ?2 AS audience"
            "  UNION SELECT audience FROM note_copies WHERE ?4 AND agent = ?1"
            "  UNION SELECT audience FROM conversations WHERE ?4 AND agent = ?1 AND own_space)",
            *(space.agent, space.audience, path, everywhere),
        )

    def purged(self, space: Space) -> list[str]:
        sql = f"SELECT path FROM note_copies WHERE {_SPACE} AND purged"
        return self._db.values(sql, space.agent, space.audience)

    def spaces_to_purge(self) -> list[Space]:
        sql = "SELECT agent, audience FROM note_copies INDEXED BY note_copies_purged WHERE purged"
        return list({Space(*row) for row in self._db.rows(sql)})
