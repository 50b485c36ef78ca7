"""Messages as they arrived. A handled one leaves only its id, so that a repeat is known."""

import time

from pydantic import TypeAdapter

from selfwright_bot.domain.chat import Message, Place
from selfwright_bot.store.database import Tables

MESSAGE = TypeAdapter(Message)


class Arrivals(Tables):
    def add(self, message: Message) -> None:
        self._db.run(
            "INSERT OR IGNORE INTO arrivals (platform, chat, id, at, message)"
            " VALUES (?, ?, ?, ?, ?)",
            message.place.platform,
            message.place.chat,
            message.id,
            time.time(),
            MESSAGE.dump_json(message).decode(),
        )

    def next(self, chat: Place) -> Message | None:
        found = self._db.value(
            "SELECT message FROM arrivals INDEXED BY arrivals_unhandled"
            " WHERE platform = ? AND chat = ? AND message IS NOT NULL ORDER BY number LIMIT 1",
            chat.platform,
            chat.chat,
        )
        return MESSAGE.validate_json(found) if found else None

    def mark_handled(self, message: Message) -> None:
        self._db.run(
            "UPDATE arrivals SET message = NULL WHERE platform = ? AND chat = ? AND id = ?",
            message.place.platform,
            message.place.chat,
            message.id,
        )

    def waiting_chats(self) -> list[Place]:
        rows = self._db.rows(
            "SELECT DISTINCT platform, chat FROM arrivals WHERE message IS NOT NULL"
        )
        return [Place(*row) for row in rows]

    def prune(self, before: float) -> None:
        self._db.run("DELETE FROM arrivals WHERE message IS NULL AND at < ?", before)
