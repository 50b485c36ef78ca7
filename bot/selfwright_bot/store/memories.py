"""The history of each agent's memory, and the word index over memory and chat.

A note's present text is held once, as its passages in the word index. Each edit holds the patch
that undoes it. An edit's `weight` is the cost of all patches of its note so far, and the edit that
passes a multiple of `SPAN` holds the whole earlier text, so no older one needs what came after.
"""

import asyncio
import json
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from selfwright_bot.base.compute import compute
from selfwright_bot.domain.agents import Conversation, Space
from selfwright_bot.store import texts
from selfwright_bot.store.database import Tables
from selfwright_memory.notes import is_private
from selfwright_memory.workspace import TEAM_MOUNT

SEARCH_SECONDS = 10
SPAN = 1_000_000
_STEP = 1000  # What applying a patch costs, beyond its length.
_MOST_HITS = 10
_FEW_NOTES = 50  # They are read more quickly than a thread could open the store.
_NOTE = "agent = ? AND audience = ? AND path = ?"
_PASSAGES = "json_each(passages) AS j CROSS JOIN memory_words ON memory_words.rowid = j.value"
TEXT = (
    "(SELECT coalesce(group_concat(content, ''), '')"
    f" FROM (SELECT content FROM {_PASSAGES} ORDER BY j.key))"
)
_EDITS = (
    "SELECT id, agent, audience, path, author, at,"
    " iif(deleted, 'deleted', iif(undo IS NULL, 'created', 'changed')) AS kind FROM memory_edits"
)


@dataclass(frozen=True)
class MemoryEdit:
    id: int
    agent: str
    audience: str
    path: str
    author: str
    at: float
    kind: Literal["created", "changed", "deleted"]


class Memories(Tables):
    """A note with an audience is that space's own. All others are the team's."""

    async def record(
        self,
        agent: str,
        path: str,
        text: str | None,
        author: str,
        audience: str = "",
        then: Callable[[int | None], None] = lambda edit: None,
    ) -> None:
        """None is a deletion. Record one edit of a note at a time.

        `then` runs in the same transaction, with the new edit, or None if nothing has changed.
        """
        key = agent, audience, path
        if (old := self.text(agent, path, audience)) == text:
            with self._db.transaction():
                return then(None)
        sql = f"SELECT weight FROM memory_edits WHERE {_NOTE} ORDER BY id DESC LIMIT 1"
        last, size = self._db.value(sql, *key), len(old or "") + len(text or "")
        undo, weight, passages = await compute(_stored_form, old, text, last or 0, size=size)
        with self._db.transaction():
            edit = self._db.run(
                "INSERT INTO memory_edits"
                " (agent, audience, path, deleted, undo, weight, author, at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                *(*key, text is None, undo, weight, author, time.time()),
            ).lastrowid
            self._index(key, passages)
            return then(edit)

    def purge(self, agent: str, path: str, audience: str) -> None:
        """The note and all its history."""
        self._index((agent, audience, path), [])
        self._db.run(f"DELETE FROM memory_edits WHERE {_NOTE}", agent, audience, path)

    def _index(self, key: tuple[str, str, str], passages: list[str]) -> None:
        """Only the passages that are new, since the index keeps a trace of each that leaves it."""
        rows = self._db.rows(
            f"SELECT content, j.value FROM notes, {_PASSAGES}"
            " WHERE notes.agent = ? AND notes.audience = ? AND notes.path = ?",
            *key,
        )
        ids: dict[str, int | None] = {row["content"]: row["value"] for row in rows}
        for passage in passages:
            if passage not in ids:
                sql = (
                    "INSERT INTO memory_words (agent, audience, path, content) VALUES (?, ?, ?, ?)"
                )
                ids[passage] = self._db.run(sql, *key, passage).lastrowid
        kept = [ids[passage] for passage in passages]
        for id in sorted({id for _, id in rows} - set(kept)):
            self._db.run("DELETE FROM memory_words WHERE rowid = ?", id)
        if kept:
            sql = "REPLACE INTO notes (agent, audience, path, passages) VALUES (?, ?, ?, ?)"
            self._db.run(sql, *key, json.dumps(kept))
        else:
            self._db.run(f"DELETE FROM notes WHERE {_NOTE}", *key)

    def text(self, agent: str, path: str, audience: str = "") -> str | None:
        """As last recorded."""
        sql = f"SELECT {TEXT} FROM notes WHERE {_NOTE}"
        text: str | None = self._db.value(sql, agent, audience, path)
        return text and texts.unspaced(text)

    async def beginnings(self, space: Space, whole: str) -> dict[str, str]:
        """The first passage of each of a space's own notes, and all of one."""
        own, key = "FROM notes WHERE agent = ? AND audience = ?", (space.agent, space.audience)
        first = "(SELECT content FROM memory_words WHERE rowid = json_extract(passages, '$[0]'))"
        sql = f"SELECT path, iif(path = ?, {TEXT}, substr({first}, 1, 1000)) {own}"
        if self._db.value(f"SELECT 1 {own} LIMIT 1 OFFSET {_FEW_NOTES}", *key):
            rows = await self._db.read(sql, whole, *key)
            return await asyncio.to_thread(_unspaced, rows)
        return _unspaced(self._db.rows(sql, whole, *key))

    def last_edit(self, agent: str, audience: str, path: str | None = None) -> int:
        """Of one note, or of all. 0 if there is none."""
        sql = "SELECT max(id) FROM memory_edits WHERE agent = ? AND audience = ?"
        if path is None:
            return self._db.value(sql, agent, audience) or 0
        return self._db.value(f"{sql} AND path = ?", agent, audience, path) or 0

    def recent(self, agent: str, limit: int, audience: str = "") -> list[MemoryEdit]:
        """The team's, and that audience's."""
        sql = f"{_EDITS} WHERE agent = ? AND audience = ? ORDER BY id DESC LIMIT ?"
        rows = [row for each in {"", audience} for row in self._db.rows(sql, agent, each, limit)]
        return [MemoryEdit(**row) for row in sorted(rows, key=lambda row: -row["id"])[:limit]]

    def edit(self, agent: str, id: int, audience: str = "") -> MemoryEdit | None:
        sql = f"{_EDITS} WHERE agent = ? AND id = ? AND audience IN ('', ?)"
        rows = self._db.rows(sql, agent, id, audience)
        return MemoryEdit(**rows[0]) if rows else None

    async def later_authors(self, edit: MemoryEdit) -> list[str]:
        sql = f"SELECT DISTINCT author FROM memory_edits WHERE {_NOTE} AND id > ?"
        rows = await self._db.read(sql, edit.agent, edit.audience, edit.path, edit.id)
        return [author for (author,) in rows]

    async def every_line(self, agent: str, path: str, audience: str) -> set[str]:
        """That the note has ever had."""
        sql = f"SELECT undo FROM memory_edits WHERE {_NOTE} ORDER BY id DESC"
        patches = [undo for (undo,) in await self._db.read(sql, agent, audience, path)]
        now = self.text(agent, path, audience)
        size = sum(len(each or "") for each in (now, *patches)) * len(patches)
        return await compute(_every_line, now, patches, size=size)

    async def around(self, edit: MemoryEdit) -> tuple[str | None, str | None]:
        """The note before that edit, and after it."""
        rows = []
        for row in self._db.each(
            f"SELECT undo, weight FROM memory_edits WHERE {_NOTE} AND id >= ? ORDER BY id",
            *(edit.agent, edit.audience, edit.path, edit.id),
        ):
            rows.append(row)
            if row["weight"] // SPAN > rows[0]["weight"] // SPAN:
                break
        now = self.text(edit.agent, edit.path, edit.audience)
        patches = [row["undo"] for row in reversed(rows)]
        size = sum(len(each or "") for each in (now, *patches))
        return await compute(_around, now, patches, size=size)

    def index_chat(self, conversation: int, author: str, text: str) -> None:
        sql = "INSERT INTO chat_words VALUES (?, ?, ?, ?)"
        self._db.run(sql, texts.spaced(text), author, conversation, time.time())

    async def search_memory(
        self, agent: str, words: str, audience: str = "", *, team: bool = False
    ) -> list[dict[str, str]]:
        """Each note's best passage."""
        hits = _hits("memory_words", "", "agent = ?3 AND audience IN ('', ?4)", team)
        found = await self._search(
            f"WITH {hits}, best AS (SELECT id, min(score) AS score"
            "  FROM hits CROSS JOIN memory_words ON memory_words.rowid = id"
            f"  GROUP BY audience, path ORDER BY 2 LIMIT {_MOST_HITS})"
            " SELECT path, snippet(memory_words, 1, '', '', '…', 48) AS text, audience"
            " FROM best CROSS JOIN memory_words ON memory_words.rowid = id"
            " WHERE memory_words MATCH ?1 ORDER BY score",
            *(*_query(words), agent, audience),
        )
        viewer = Space(agent, audience)
        return [
            {"path": seen_from(viewer, hit["audience"], hit["path"]), "text": hit["text"]}
            for hit in found
        ]

    async def search_chat(
        self, here: Conversation, words: str, *, team: bool = False
    ) -> list[dict[str, str]]:
        """A space's chat is found only from there, and so is a chat that is or may be private."""
        hits = _hits(
            "chat_words",
            "JOIN conversations ON conversations.id = conversation",
            "agent = ?3 AND iif(own_space, audience = ?4,"
            " platform = ?5 AND chat = ?6 OR NOT (private OR ?7 AND audience IS NOT ''))",
            team,
        )
        return await self._search(
            f"WITH {hits}, best AS (SELECT * FROM hits ORDER BY score, id DESC LIMIT {_MOST_HITS})"
            " SELECT author, date(at, 'unixepoch') AS day,"
            " snippet(chat_words, 0, '', '', '…', 48) AS text"
            " FROM best CROSS JOIN chat_words ON chat_words.rowid = id"
            " WHERE chat_words MATCH ?1 ORDER BY score, id DESC",
            *(*_query(words), here.agent, here.audience),
            *(here.place.platform, here.place.chat, team),
        )

    async def _search(self, sql: str, *parameters: object) -> list[dict[str, str]]:
        rows = await self._db.read(sql, *parameters, seconds=SEARCH_SECONDS)
        return [dict(row) | {"text": row["text"].replace(texts.GAP, "")} for row in rows]


def _unspaced(rows: list[sqlite3.Row]) -> dict[str, str]:
    return {path: texts.unspaced(text) for path, text in rows}


def _stored_form(old: str | None, new: str | None, last: int) -> tuple[str | None, int, list[str]]:
    """An edit's patch and weight, and the note's passages."""
    undo = None if old is None else texts.patch(new or "", old)
    weight = last + _STEP + len(undo or "")
    if old is not None and weight // SPAN > last // SPAN:
        undo = texts.whole(old)
    return undo, weight, [] if new is None else texts.passages(new)


def _around(now: str | None, patches: list[str | None]) -> tuple[str | None, str | None]:
    after = texts.patched(now, patches[:-1])
    return texts.patched(after, patches[-1:]), after


def _every_line(text: str | None, patches: list[str | None]) -> set[str]:
    lines = set((text or "").split("\n"))
    for patch in patches:
        text = texts.patched(text, [patch])
        lines.update((text or "").split("\n"))
    return lines


def _query(words: str) -> tuple[str, str]:
    """For any of the words, and as a list with one for each."""
    query = texts.any_of(words)
    return query, json.dumps(query.split(" OR "))


def _hits(index: str, join: str, visible: str, team: bool) -> str:
    """The index's own rank weighs a word by all texts, and so tells what others write about.

    So with spaces, a word counts by how rare it is in what the asker can see.
    """
    if not team:
        return (
            f"hits AS MATERIALIZED (SELECT {index}.rowid AS id, rank AS score FROM {index} {join}"
            f" WHERE {index} MATCH ?1 AND {visible})"
        )
    return (
        f"found AS MATERIALIZED (SELECT word.key AS word, {index}.rowid AS id"
        f"  FROM json_each(?2) AS word CROSS JOIN {index} {join}"
        f"  WHERE {index} MATCH word.value AND {visible}),"
        " hits AS (SELECT id, -sum(weight) AS score FROM"
        "  (SELECT id, 1.0 / count(*) OVER (PARTITION BY word) AS weight FROM found) GROUP BY id)"
    )


def seen_from(viewer: Space, audience: str, path: str) -> str:
    """The team's workspace may have a `memory/private/` too, which no other space gets."""
    is_the_teams = viewer.is_private and not audience and is_private(path)
    return f"{TEAM_MOUNT}/{path}" if is_the_teams else path
