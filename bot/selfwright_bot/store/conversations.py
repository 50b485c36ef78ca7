"""Conversations, and the mail that waits for their next turn."""

import sqlite3
import time
from dataclasses import dataclass

from selfwright_bot.chat.events import Message, Place
from selfwright_bot.store.arrivals import MESSAGE
from selfwright_bot.store.database import Tables


@dataclass(frozen=True)
class Conversation:
    id: int
    agent: str
    place: Place
    private: bool
    origin: int | None  # The other agent's conversation that opened it, if no person did.
    root: str  # With an origin: the key of the post under which it reports.
    setbacks: int  # How often a crash has cut the open turn short.
    fresh: bool  # The model has not been asked in it yet.
    cause: Message | None  # While a turn is open: the person's message that led to it.


@dataclass(frozen=True)
class Mail:
    id: int
    cause: Message
    note: str  # What the bot has to tell the agent. Without one, the mail is the message itself.
    wakes: bool  # If not, it starts no turn, and goes along with the next one.
    at: float


def _conversation(row: sqlite3.Row) -> Conversation:
    return Conversation(
        row["id"],
        row["agent"],
        Place(row["platform"], row["chat"], row["thread"]),
        bool(row["private"]),
        row["origin"],
        row["root"],
        row["setbacks"],
        not row["prompt"],
        MESSAGE.validate_json(row["cause"]) if row["cause"] else None,
    )


class Conversations(Tables):
    def get(self, id: int) -> Conversation:
        return _conversation(self._db.rows("SELECT * FROM conversations WHERE id = ?", id)[0])

    def at(self, place: Place, agent: str) -> Conversation | None:
        rows = self._db.rows(
            "SELECT * FROM conversations WHERE platform = ? AND chat = ? AND thread = ?"
            " AND agent = ? AND origin IS NULL",
            place.platform,
            place.chat,
            place.thread,
            agent,
        )
        return _conversation(rows[0]) if rows else None

    def add(self, agent: str, place: Place, private: bool) -> Conversation:
        id = self._db.value(
            "INSERT INTO conversations (agent, platform, chat, thread, private)"
            " VALUES (?, ?, ?, ?, ?) RETURNING id",
            agent,
            place.platform,
            place.chat,
            place.thread,
            private,
        )
        return self.get(id)

    def branch(self, origin: Conversation, agent: str, root: str) -> Conversation:
        """The conversation in which `agent` hears from `origin`, now reporting under `root`."""
        known = [each for each in self.branches(origin.id) if each.agent == agent]
        id = known[0].id if known else self.add(agent, origin.place, origin.private).id
        sql = "UPDATE conversations SET origin = ?, root = ? WHERE id = ?"
        self._db.run(sql, origin.id, root, id)
        return self.get(id)

    def branches(self, origin: int) -> list[Conversation]:
        rows = self._db.rows("SELECT * FROM conversations WHERE origin = ?", origin)
        return [_conversation(row) for row in rows]

    def of_agent(self, agent: str) -> list[int]:
        return self._db.values("SELECT id FROM conversations WHERE agent = ?", agent)

    def chain_length(self, cause: Message) -> int:
        """How many turns a person's message has set off, beyond its own."""
        return self._db.value("SELECT length FROM chains WHERE cause = ?", cause.key) or 0

    def lengthen_chain(self, cause: Message) -> None:
        length = self.chain_length(cause) + 1
        self._db.run("REPLACE INTO chains VALUES (?, ?, ?)", cause.key, length, time.time())

    def prune_chains(self, before: float) -> None:
        self._db.run("DELETE FROM chains WHERE at < ?", before)

    def with_work(self) -> list[Conversation]:
        ids = self._db.values(
            "SELECT id FROM conversations WHERE cause IS NOT NULL"
            " UNION SELECT conversation FROM mail WHERE wakes"
        )
        return [self.get(id) for id in ids]

    def open_turn(self, id: int, cause: Message, taken: list[Mail]) -> None:
        self._db.run(
            "UPDATE conversations SET cause = ?, setbacks = 0 WHERE id = ?",
            MESSAGE.dump_json(cause).decode(),
            id,
        )
        for mail in taken:
            self._db.run("DELETE FROM mail WHERE id = ?", mail.id)

    def count_setback(self, id: int) -> None:
        self._db.run("UPDATE conversations SET setbacks = setbacks + 1 WHERE id = ?", id)

    def close_turn(self, id: int) -> None:
        self._db.run("UPDATE conversations SET cause = NULL, setbacks = 0 WHERE id = ?", id)

    def set_prompt(self, id: int, digest: str) -> bool:
        """Note the prompt that the next step runs under, and tell whether it is a new one."""
        sql = "UPDATE conversations SET prompt = ? WHERE id = ? AND prompt != ?"
        return self._db.run(sql, digest, id, digest).rowcount > 0

    def add_mail(self, id: int, cause: Message, note: str, wakes: bool) -> None:
        self._db.run(
            "INSERT INTO mail (conversation, cause, note, wakes, at) VALUES (?, ?, ?, ?, ?)",
            id,
            MESSAGE.dump_json(cause).decode(),
            note,
            wakes,
            time.time(),
        )

    def mail(self, id: int) -> list[Mail]:
        rows = self._db.rows(
            "SELECT id, cause, note, wakes, at FROM mail WHERE conversation = ? ORDER BY id", id
        )
        return [
            Mail(id, MESSAGE.validate_json(cause), note, bool(wakes), at)
            for id, cause, note, wakes, at in rows
        ]

    def hush_mail(self, id: int) -> None:
        self._db.run("UPDATE mail SET wakes = 0 WHERE conversation = ?", id)

    def drop_mail(self, id: int) -> None:
        self._db.run("DELETE FROM mail WHERE conversation = ?", id)
