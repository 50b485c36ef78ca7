"""The history of each agent's memory, and the word index over memory and chat.

A note's present text is held once, as its passages in the word index. Each edit holds the patch
that undoes it. An edit's `weight` is the cost of all patches of its note so far, and the edit that
passes a multiple of `SPAN` holds the whole earlier text, so no older one needs what came after.
"""

import asyncio
import json
import time
from dataclasses import dataclass
from typing import Literal

from selfwright_bot.base.compute import compute
from selfwright_bot.domain.agents import Conversation
from selfwright_bot.store import texts
from selfwright_bot.store.database import Tables

SEARCH_SECONDS = 10
SPAN = 1_000_000
_STEP = 1000  # What applying a patch costs, beyond its length.
_MOST_HITS = 10
_PASSAGES = "json_each(passages) AS j CROSS JOIN memory_words ON memory_words.rowid = j.value"
_TEXT = (
    "(SELECT coalesce(group_concat(content, ''), '')"
    f" FROM (SELECT content FROM {_PASSAGES} ORDER BY j.key))"
)
_EDITS = (
    "SELECT id, agent, path, author, at,"
    " iif(deleted, 'deleted', iif(undo IS NULL, 'created', 'changed')) AS kind FROM memory_edits"
)


@dataclass(frozen=True)
class MemoryEdit:
    id: int
    agent: str
    path: str
    author: str
    at: float
    kind: Literal["created", "changed", "deleted"]


class Memories(Tables):
    async def record(self, agent: str, path: str, text: str | None, author: str) -> None:
        """None is a deletion. Record one edit of a note at a time."""
        if (old := self.text(agent, path)) == text:
            return
        last = self._db.value(
            "SELECT weight FROM memory_edits WHERE agent = ? AND path = ? ORDER BY id DESC LIMIT 1",
            agent,
            path,
        )
        size = len(old or "") + len(text or "")
        undo, weight, passages = await compute(_stored_form, old, text, last or 0, size=size)
        with self._db.transaction():
            self._db.run(
                "INSERT INTO memory_edits (agent, path, deleted, undo, weight, author, at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                *(agent, path, text is None, undo, weight, author, time.time()),
            )
            self._index(agent, path, passages)

    def _index(self, agent: str, path: str, passages: list[str]) -> None:
        """Only the passages that are new, since the index keeps a trace of each that leaves it."""
        sql = f"SELECT content, j.value FROM notes, {_PASSAGES} WHERE notes.agent = ?"
        rows = self._db.rows(f"{sql} AND notes.path = ?", agent, path)
        ids: dict[str, int | None] = {row["content"]: row["value"] for row in rows}
        for passage in passages:
            if passage not in ids:
                sql = "INSERT INTO memory_words VALUES (?, ?, ?, '')"
                ids[passage] = self._db.run(sql, path, passage, agent).lastrowid
        kept = [ids[passage] for passage in passages]
        for id in sorted({id for _, id in rows} - set(kept)):
            self._db.run("DELETE FROM memory_words WHERE rowid = ?", id)
        if kept:
            self._db.run("REPLACE INTO notes VALUES (?, ?, ?, '')", agent, path, json.dumps(kept))
        else:
            self._db.run("DELETE FROM notes WHERE agent = ? AND path = ?", agent, path)

    def text(self, agent: str, path: str) -> str | None:
        """As last recorded."""
        sql = f"SELECT {_TEXT} FROM notes WHERE agent = ? AND path = ?"
        text: str | None = self._db.value(sql, agent, path)
        return text and texts.unspaced(text)

    async def latest(self, agent: str) -> dict[str, str]:
        rows = await self._db.read(f"SELECT path, {_TEXT} FROM notes WHERE agent = ?", agent)
        return await asyncio.to_thread(lambda: {path: texts.unspaced(text) for path, text in rows})

    def recent(self, agent: str, limit: int) -> list[MemoryEdit]:
        sql = f"{_EDITS} WHERE agent = ? ORDER BY id DESC LIMIT ?"
        return [MemoryEdit(**row) for row in self._db.rows(sql, agent, limit)]

    def edit(self, agent: str, id: int) -> MemoryEdit | None:
        rows = self._db.rows(f"{_EDITS} WHERE agent = ? AND id = ?", agent, id)
        return MemoryEdit(**rows[0]) if rows else None

    async def around(self, edit: MemoryEdit) -> tuple[str | None, str | None]:
        """The note before that edit, and after it."""
        rows = []
        for row in self._db.each(
            "SELECT undo, weight FROM memory_edits WHERE agent = ? AND path = ? AND id >= ?"
            " ORDER BY id",
            *(edit.agent, edit.path, edit.id),
        ):
            rows.append(row)
            if row["weight"] // SPAN > rows[0]["weight"] // SPAN:
                break
        now, patches = self.text(edit.agent, edit.path), [row["undo"] for row in reversed(rows)]
        size = sum(len(each or "") for each in (now, *patches))
        return await compute(_around, now, patches, size=size)

    def index_chat(self, conversation: int, author: str, text: str) -> None:
        sql = "INSERT INTO chat_words VALUES (?, ?, ?, ?)"
        self._db.run(sql, texts.spaced(text), author, conversation, time.time())

    async def search_memory(self, agent: str, words: str) -> list[dict[str, str]]:
        """Each note's best passage."""
        query = texts.any_of(words)
        return await self._search(
            "WITH hits AS MATERIALIZED ("
            "  SELECT rowid AS id, path AS note, rank AS score FROM memory_words"
            "  WHERE memory_words MATCH ? AND agent = ?),"
            " best AS (SELECT id, min(score) AS score FROM hits GROUP BY note ORDER BY 2 LIMIT ?)"
            " SELECT path, snippet(memory_words, 1, '', '', '…', 48) AS text"
            " FROM best CROSS JOIN memory_words ON memory_words.rowid = id"
            " WHERE memory_words MATCH ? ORDER BY score",
            *(query, agent, _MOST_HITS, query),
        )

    async def search_chat(self, here: Conversation, words: str) -> list[dict[str, str]]:
        """Direct messages are found only from within their own chat."""
        return await self._search(
            "SELECT author, date(at, 'unixepoch') AS day,"
            " snippet(chat_words, 0, '', '', '…', 48) AS text"
            " FROM chat_words JOIN conversations ON conversations.id = conversation"
            " WHERE chat_words MATCH ? AND agent = ? AND (NOT private OR platform = ? AND chat = ?)"
            " ORDER BY rank LIMIT ?",
            *(texts.any_of(words), here.agent, here.place.platform, here.place.chat, _MOST_HITS),
        )

    async def _search(self, sql: str, *parameters: object) -> list[dict[str, str]]:
        rows = await self._db.read(sql, *parameters, seconds=SEARCH_SECONDS)
        return [dict(row) | {"text": row["text"].replace(texts.GAP, "")} for row in rows]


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
