"""What is being forgotten, and who said what, so that it can be."""

import time
from dataclasses import dataclass

from selfwright_bot.domain.chat import Message, Place
from selfwright_bot.store import texts
from selfwright_bot.store.database import Tables


@dataclass(frozen=True)
class Forgetting:
    id: int
    subject: str  # The id of a person or a private channel, or the key of a message.
    conversation: int | None  # Set for a message.
    tell: int | None  # The conversation that asked.
    deleted: bool  # All that is left is to erase the traces.


@dataclass(frozen=True)
class Said:
    """A person's message that an agent has read. An edited one has several."""

    words: int  # Its row in the word index.
    conversation: int
    entry: int  # In the transcript, while that has it.
    person: str
    message: str  # Its key.
    at: float


class Forgettings(Tables):
    def add(self, subject: str, conversation: int | None, tell: int | None) -> int:
        sql = "INSERT INTO forgettings (subject, conversation, tell) VALUES (?, ?, ?) RETURNING id"
        return int(self._db.value(sql, subject, conversation, tell))

    def all(self) -> list[Forgetting]:
        return [Forgetting(**row) for row in self._db.rows("SELECT * FROM forgettings ORDER BY id")]

    def holds_up(self, message: Message) -> bool:
        """It waits, so that it is the first of a fresh start and not the last to be deleted."""
        sql = "SELECT 1 FROM forgettings WHERE subject = ? AND NOT deleted"
        return bool(self._db.value(sql, message.audience))

    def mark_deleted(self, id: int) -> None:
        self._db.run("UPDATE forgettings SET deleted = 1 WHERE id = ?", id)

    def remove(self, id: int) -> None:
        self._db.run("DELETE FROM forgettings WHERE id = ?", id)


class Sayings(Tables):
    def add(self, conversation: int, message: Message) -> None:
        """Puts it in the word index. Call it once the transcript has it as its last entry."""
        sql = "INSERT INTO chat_words (text, author, conversation, at) VALUES (?, ?, ?, ?)"
        text, now = texts.spaced(message.text), time.time()
        words = self._db.run(sql, text, message.sender.name, conversation, now).lastrowid
        self._db.run(
            "REPLACE INTO said SELECT ?1, ?2, coalesce(max(id), 0), ?3, ?4, ?5"
            " FROM transcript WHERE conversation = ?2",
            *(words, conversation, message.sender.id, message.key, now),
        )

    def of(self, message: str) -> list[Said]:
        sql = "SELECT * FROM said WHERE message = ? ORDER BY words"
        return [Said(**row) for row in self._db.rows(sql, message)]

    def last(self, person: str, chat: Place) -> Said | None:
        rows = self._db.rows(
            "SELECT said.* FROM said JOIN conversations ON id = conversation"
            " WHERE person = ? AND platform = ? AND chat = ? ORDER BY words DESC LIMIT 1",
            *(person, chat.platform, chat.chat),
        )
        return Said(**rows[0]) if rows else None

    def text(self, said: Said) -> str:
        sql = "SELECT text FROM chat_words WHERE rowid = ?"
        return texts.unspaced(self._db.value(sql, said.words) or "")

    def place_in_entry(self, said: Said) -> int:
        """How many messages come before it in its entry."""
        sql = "SELECT count(*) FROM said WHERE conversation = ? AND entry = ? AND words < ?"
        return int(self._db.value(sql, said.conversation, said.entry, said.words))
