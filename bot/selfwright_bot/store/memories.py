"""The history of each agent's memory, and the word index over memory and chat."""

import re
import time
from dataclasses import dataclass

from selfwright_bot.domain.agents import Conversation
from selfwright_bot.store.database import Tables

_MOST_HITS = 10


@dataclass(frozen=True)
class MemoryEdit:
    id: int
    agent: str
    path: str
    content: str | None  # None if it was deleted.
    author: str
    at: float


class Memories(Tables):
    def record(self, agent: str, path: str, content: str | None, author: str) -> None:
        last = self._db.value(
            "SELECT max(id) FROM memory_edits WHERE agent = ? AND path = ?", agent, path
        )
        self._db.run("DELETE FROM memory_words WHERE rowid = ?", last)
        id = self._db.value(
            "INSERT INTO memory_edits (agent, path, content, author, at)"
            " VALUES (?, ?, ?, ?, ?) RETURNING id",
            agent,
            path,
            content,
            author,
            time.time(),
        )
        if content is not None:
            sql = "INSERT INTO memory_words (rowid, path, content, agent) VALUES (?, ?, ?, ?)"
            self._db.run(sql, id, path, content, agent)

    def forget(self, agent: str) -> None:
        self._db.run("DELETE FROM memory_edits WHERE agent = ?", agent)
        self._db.run("DELETE FROM memory_words WHERE agent = ?", agent)
        theirs = "SELECT id FROM conversations WHERE agent = ?"
        self._db.run(f"DELETE FROM chat_words WHERE conversation IN ({theirs})", agent)

    def latest(self, agent: str) -> dict[str, str]:
        rows = self._db.rows("SELECT path, content FROM memory_words WHERE agent = ?", agent)
        return {row["path"]: row["content"] for row in rows}

    def recent(self, agent: str, limit: int) -> list[MemoryEdit]:
        sql = "SELECT * FROM memory_edits WHERE agent = ? ORDER BY id DESC LIMIT ?"
        return [MemoryEdit(**row) for row in self._db.rows(sql, agent, limit)]

    def edit(self, agent: str, id: int) -> MemoryEdit | None:
        rows = self._db.rows("SELECT * FROM memory_edits WHERE agent = ? AND id = ?", agent, id)
        return MemoryEdit(**rows[0]) if rows else None

    def content_before(self, edit: MemoryEdit) -> str | None:
        content: str | None = self._db.value(
            "SELECT content FROM memory_edits WHERE agent = ? AND path = ? AND id < ?"
            " ORDER BY id DESC LIMIT 1",
            edit.agent,
            edit.path,
            edit.id,
        )
        return content

    def index_chat(self, conversation: int, author: str, text: str) -> None:
        sql = "INSERT INTO chat_words VALUES (?, ?, ?, ?)"
        self._db.run(sql, text, author, conversation, time.time())

    def search_memory(self, agent: str, words: str) -> list[dict[str, str]]:
        rows = self._db.rows(
            "SELECT path, snippet(memory_words, 1, '', '', '…', 48) AS text FROM memory_words"
            " WHERE memory_words MATCH ? AND agent = ? ORDER BY rank LIMIT ?",
            _any_of(words),
            agent,
            _MOST_HITS,
        )
        return [dict(row) for row in rows]

    def search_chat(self, here: Conversation, words: str) -> list[dict[str, str]]:
        """Direct messages are found only from within their own chat."""
        rows = self._db.rows(
            "SELECT author, date(at, 'unixepoch') AS day,"
            " snippet(chat_words, 0, '', '', '…', 48) AS text"
            " FROM chat_words JOIN conversations ON conversations.id = conversation"
            " WHERE chat_words MATCH ? AND agent = ? AND (NOT private OR platform = ? AND chat = ?)"
            " ORDER BY rank LIMIT ?",
            _any_of(words),
            here.agent,
            here.place.platform,
            here.place.chat,
            _MOST_HITS,
        )
        return [dict(row) for row in rows]


def _any_of(words: str) -> str:
    """Quoted, so that no word is read as FTS5 syntax."""
    return " OR ".join(f'"{word}"*' for word in re.findall(r"\w+", words)[:32]) or '""'
