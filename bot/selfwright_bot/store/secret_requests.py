"""The requests that wait for secrets. A row lasts until its conversation has been told."""

import json
import sqlite3
from dataclasses import dataclass

from selfwright_bot.domain.chat import Message, Place
from selfwright_bot.domain.secret_uses import Uses
from selfwright_bot.store.arrivals import MESSAGE, stored_message
from selfwright_bot.store.database import Tables


@dataclass(frozen=True)
class SecretRequest:
    card: str
    at: float
    agent: str
    uses: Uses  # Also of those that are set. The vault alone knows which.
    conversation: int
    cause: Message
    reason: str
    id: int = 0  # Once it is stored.


def _request(row: sqlite3.Row) -> SecretRequest:
    cause = stored_message(row["cause"], Place(row["platform"], row["chat"], row["thread"]))
    plain = {name: row[name] for name in ("id", "card", "at", "agent", "conversation", "reason")}
    return SecretRequest(uses=json.loads(row["uses"]), cause=cause, **plain)


class SecretRequests(Tables):
    def add(self, new: SecretRequest) -> None:
        """Someone who asks again in a conversation keeps their place, and their first reason."""
        self._db.run(
            "INSERT INTO secret_requests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET cause = excluded.cause",
            *(new.card, new.at, new.agent, json.dumps(new.uses), new.conversation),
            *(new.cause.sender.id, MESSAGE.dump_json(new.cause).decode(), new.reason),
        )

    def all(self) -> list[SecretRequest]:
        """Oldest first."""
        rows = self._db.rows(
            "SELECT r.*, platform, chat, thread FROM secret_requests r"
            " JOIN conversations c ON c.id = conversation ORDER BY r.id"
        )
        return [_request(row) for row in rows]

    def on(self, card: str) -> list[SecretRequest]:
        return [each for each in self.all() if each.card == card]

    def remove(self, request: SecretRequest) -> None:
        self._db.run("DELETE FROM secret_requests WHERE id = ?", request.id)
