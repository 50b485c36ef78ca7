"""Messages as they arrived. A handled one leaves its id and a digest, so that a repeat is known."""

import hashlib
import logging
import time
from dataclasses import dataclass, replace

from pydantic import TypeAdapter, ValidationError

from selfwright_bot.domain.chat import NOBODY, Message, Place
from selfwright_bot.store.database import Tables

log = logging.getLogger(__name__)

MESSAGE = TypeAdapter(Message)


def stored_message(body: str, place: Place) -> Message:
    """A damaged one reads as a message from nobody, so that it holds up none behind it."""
    try:
        return MESSAGE.validate_json(body)
    except ValidationError:
        log.warning("A stored message in %s:%s is damaged.", place.platform, place.chat)
        return Message(place, "", NOBODY, "", False, unread=("a message that I failed to store",))


@dataclass(frozen=True)
class Arrival:
    number: int
    message: Message
    at: float


class Arrivals(Tables):
    def add(self, message: Message) -> None:
        """A repeat is ignored, and so is an edit or a fuller copy that brings nothing new."""
        key = (message.place.platform, message.place.chat, message.id)
        versions = self._db.rows(
            "SELECT edit, digest, partial, message IS NULL AS handled FROM arrivals"
            " WHERE platform = ? AND chat = ? AND id = ? ORDER BY number",
            *key,
        )
        twin = next((each for each in versions if each["edit"] == message.edit), None)
        if twin and (message.partial or not twin["partial"]):
            return
        if twin and twin["handled"]:
            message = replace(message, continues=True)
        elif twin:
            versions.remove(twin)
        digest = _digest(message)
        is_news = not versions or versions[-1]["digest"] != digest
        self._db.run(
            "INSERT INTO arrivals (platform, chat, id, edit, digest, partial, at, message)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET digest = excluded.digest, partial = 0, message = excluded.message",
            *key,
            message.edit,
            digest,
            message.partial,
            time.time(),
            MESSAGE.dump_json(message).decode() if is_news else None,
        )

    def next(self, chat: Place) -> Arrival | None:
        for number, body, at in self._db.rows(
            "SELECT number, message, at FROM arrivals INDEXED BY arrivals_unhandled"
            " WHERE platform = ? AND chat = ? AND message IS NOT NULL ORDER BY number LIMIT 1",
            chat.platform,
            chat.chat,
        ):
            return Arrival(number, stored_message(body, chat), at)
        return None

    def mark_handled(self, arrival: Arrival) -> bool:
        """False if a fuller copy has taken its place meanwhile."""
        sql = "UPDATE arrivals SET message = NULL WHERE number = ? AND (partial OR NOT ?)"
        return self._db.run(sql, arrival.number, arrival.message.partial).rowcount > 0

    def forget_ids(self, platform: str) -> None:
        """Those that still wait keep their turn, under an id that no platform gives."""
        self._db.run("DELETE FROM arrivals WHERE platform = ? AND message IS NULL", platform)
        self._db.run("UPDATE arrivals SET id = '#' || number WHERE platform = ?", platform)

    def waiting_chats(self) -> list[Place]:
        rows = self._db.rows(
            "SELECT DISTINCT platform, chat FROM arrivals WHERE message IS NOT NULL"
        )
        return [Place(*row) for row in rows]


def _digest(message: Message) -> str:
    files = [each.ref for each in message.attachments]
    content = (message.text, message.quote, files, message.addressed, message.unread)
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
