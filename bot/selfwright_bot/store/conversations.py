"""Conversations, and the messages that wait for their next turn."""

import sqlite3
import time
from dataclasses import dataclass

from selfwright_bot.domain.agents import Conversation
from selfwright_bot.domain.chat import Message, Place
from selfwright_bot.store.arrivals import MESSAGE, stored_message
from selfwright_bot.store.database import Tables


@dataclass(frozen=True)
class PendingMessage:
    id: int
    cause: Message
    note: str  # What the bot has to tell the agent. Without one, it is `cause` itself that waits.
    wakes: bool  # If not, it starts no turn, and goes along with the next one.
    at: float


def _conversation(row: sqlite3.Row) -> Conversation:
    place = Place(row["platform"], row["chat"], row["thread"])
    return Conversation(
        row["id"],
        row["agent"],
        place,
        bool(row["private"]),
        row["origin"],
        row["root"],
        row["interruptions"],
        not row["prompt"],
        stored_message(row["cause"], place) if row["cause"] else None,
        row["audience"],
        bool(row["own_space"]),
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

    def add(
        self, agent: str, place: Place, private: bool, audience: str = "", own_space: bool = False
    ) -> Conversation:
        id = self._db.value(
            "INSERT INTO conversations"
            " (agent, platform, chat, thread, private, audience, own_space)"
            " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(agent, place.platform, place.chat, place.thread, private, audience, own_space),
        )
        return self.get(id)

    def branch(self, origin: Conversation, agent: str, root: str) -> Conversation:
        """The conversation in which `agent` hears from `origin`, now reporting under `root`."""
        known = [each for each in self.branches(origin.id) if each.agent == agent]
        id = known[0].id if known else self.add(agent, origin.place, origin.private).id
        self._db.run(
            "UPDATE conversations SET origin = ?, root = ?, audience = ?, own_space = ?"
            " WHERE id = ?",
            *(origin.id, root, origin.audience, origin.own_space, id),
        )
        return self.get(id)

    def audience_of(self, chat: Place) -> str | None:
        """As of its newest conversation."""
        audience: str | None = self._db.value(
            "SELECT audience FROM conversations WHERE platform = ? AND chat = ?"
            " ORDER BY id DESC LIMIT 1",
            *(chat.platform, chat.chat),
        )
        return audience

    def set_audience(self, chat: Place, audience: str, own_space: bool) -> None:
        """What was said in private stays so, also if its channel is made public later."""
        self._db.run(
            "UPDATE conversations SET audience = ?1, own_space = max(own_space, ?2)"
            " WHERE platform = ?3 AND chat = ?4 AND audience IS NOT ?1"
            " AND (?1 != '' OR audience IS NULL)",
            *(audience, own_space, chat.platform, chat.chat),
        )

    def give_own_spaces(self) -> None:
        self._db.run(
            "UPDATE conversations SET own_space = 1 WHERE audience != '' AND NOT own_space"
        )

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

    def with_work(self) -> list[Conversation]:
        ids = self._db.values(
            "SELECT id FROM conversations WHERE cause IS NOT NULL"
            " UNION SELECT conversation FROM pending_messages WHERE wakes"
        )
        return [self.get(id) for id in ids]

    def open_turn(self, id: int, cause: Message, taken: list[PendingMessage]) -> None:
        """Or give the open turn a later cause."""
        self._db.run(
            "UPDATE conversations SET cause = ?,"
            " interruptions = iif(cause IS NULL, 0, interruptions) WHERE id = ?",
            MESSAGE.dump_json(cause).decode(),
            id,
        )
        for each in taken:
            self._db.run("DELETE FROM pending_messages WHERE id = ?", each.id)

    def count_interruption(self, id: int) -> None:
        sql = "UPDATE conversations SET interruptions = interruptions + 1 WHERE id = ?"
        self._db.run(sql, id)

    def close_turn(self, id: int) -> None:
        self._db.run("UPDATE conversations SET cause = NULL, interruptions = 0 WHERE id = ?", id)

    def set_prompt(self, id: int, digest: str) -> bool:
        """Note the prompt that the next step runs under, and tell whether it is a new one."""
        sql = "UPDATE conversations SET prompt = ? WHERE id = ? AND prompt != ?"
        return self._db.run(sql, digest, id, digest).rowcount > 0

    def add_pending(self, id: int, cause: Message, note: str, wakes: bool) -> None:
        self._db.run(
            "INSERT INTO pending_messages (conversation, cause, note, wakes, at)"
            " VALUES (?, ?, ?, ?, ?)",
            id,
            MESSAGE.dump_json(cause).decode(),
            note,
            wakes,
            time.time(),
        )

    def pending(self, id: int) -> list[PendingMessage]:
        rows = self._db.rows(
            "SELECT p.id, p.cause, note, wakes, at, platform, chat, thread"
            " FROM pending_messages p JOIN conversations c ON c.id = conversation"
            " WHERE conversation = ? ORDER BY p.id",
            id,
        )
        return [
            PendingMessage(id, stored_message(cause, Place(*place)), note, bool(wakes), at)
            for id, cause, note, wakes, at, *place in rows
        ]

    def put_last(self, pending: PendingMessage) -> None:
        sql = "UPDATE pending_messages SET id = (SELECT max(id) + 1 FROM pending_messages)"
        self._db.run(f"{sql} WHERE id = ?", pending.id)

    def count_waiting(self, id: int) -> int:
        """People's messages that will start a turn."""
        sql = "SELECT count(*) FROM pending_messages WHERE conversation = ? AND wakes AND note = ''"
        return int(self._db.value(sql, id))

    def has_work(self, id: int) -> bool:
        return bool(
            self._db.value(
                "SELECT cause IS NOT NULL OR EXISTS ("
                "  SELECT 1 FROM pending_messages WHERE conversation = c.id AND wakes"
                ") FROM conversations c WHERE id = ?",
                id,
            )
        )

    def mute_pending(self, id: int) -> None:
        self._db.run("UPDATE pending_messages SET wakes = 0 WHERE conversation = ?", id)

    def drop_pending(self, id: int) -> None:
        self._db.run("DELETE FROM pending_messages WHERE conversation = ?", id)
