"""What each chat should show, and what it shows so far."""

import json
import logging
import time
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from selfwright_bot.domain.chat import Card, Notice, Place, Post, Reply
from selfwright_bot.store.database import Tables

log = logging.getLogger(__name__)

_POST: TypeAdapter[Post] = TypeAdapter(Annotated[Post, Field(discriminator="kind")])
_SHOWN = TypeAdapter(list[tuple[str, str]])
_DUE_IN_CHAT = "platform = ? AND chat = ? AND version > delivered"
_CARDS_IN_CHAT = "platform = ? AND chat = ? AND json_extract(body, '$.kind') = 'card'"


@dataclass(frozen=True)
class DuePost:
    """A post that has yet to be sent, edited or deleted."""

    id: int
    key: str
    place: Place
    post: Post | None  # None if it is to go.
    size: int  # In characters.
    unfinished: bool
    urgent: bool
    version: int
    shown: list[tuple[str, str]]  # Each of its messages: the id, and a digest of the content.
    touched: float  # When it was made, or last delivered.


def _post(body: str) -> Post:
    try:
        return _POST.validate_json(body)
    except ValidationError:
        log.warning("A stored post is damaged.")
        return Notice("A message of mine was damaged before it could be sent. Please ask again.")


def _card(body: str | None) -> Card | None:
    post = _post(body) if body else None
    return post if isinstance(post, Card) else None


def _shown(stored: str) -> list[tuple[str, str]]:
    """If that is damaged, the post is sent anew."""
    try:
        return _SHOWN.validate_json(stored)
    except ValidationError:
        return []


class Posts(Tables):
    def put(self, key: str, place: Place, post: Post, under: str, urgent: bool = False) -> None:
        self._db.run(
            "INSERT INTO posts"
            " (key, platform, chat, thread, under, body, unfinished, urgent, touched)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (key, platform, chat, thread) DO UPDATE"
            " SET body = excluded.body, unfinished = excluded.unfinished,"
            " version = version + 1"
            " WHERE body IS NOT excluded.body",
            key,
            place.platform,
            place.chat,
            place.thread,
            under,
            _POST.dump_json(post).decode(),
            isinstance(post, Reply | Notice) and not post.done,
            urgent,
            time.time(),
        )

    def remove(self, key: str) -> None:
        self._db.run(
            "UPDATE posts SET body = NULL, unfinished = 0, version = version + 1 WHERE key = ?", key
        )

    def places(self, key: str) -> list[Place]:
        sql = "SELECT platform, chat, thread FROM posts WHERE key = ?"
        return [Place(*row) for row in self._db.rows(sql, key)]

    def is_delivered(self, key: str) -> bool:
        """Or given up on."""
        return not self._db.value("SELECT 1 FROM posts WHERE key = ? AND version > delivered", key)

    def showing(self, key: str) -> list[Place]:
        sql = "SELECT platform, chat, thread FROM posts WHERE key = ? AND shown != '[]'"
        return [Place(*row) for row in self._db.rows(sql, key)]

    def waiting_like(self, place: Place, post: Post, under: str) -> list[int]:
        """The ids of the very same posts that have yet to be delivered there."""
        return self._db.values(
            f"SELECT id FROM posts WHERE {_DUE_IN_CHAT} AND thread = ? AND under = ? AND body = ?",
            *(place.platform, place.chat, place.thread, under),
            _POST.dump_json(post).decode(),
        )

    def has_urgent(self, place: Place) -> bool:
        sql = f"SELECT 1 FROM posts WHERE {_DUE_IN_CHAT} AND urgent"
        return bool(self._db.value(sql, place.platform, place.chat))

    def next_due(self, chat: Place, *, files: bool) -> DuePost | None:
        """Urgent posts go first, then finished ones in order. Unfinished ones take turns."""
        rows = self._db.rows(
            f"SELECT * FROM posts WHERE id = (SELECT id FROM posts WHERE {_DUE_IN_CHAT}"
            " AND (? OR json_extract(body, '$.kind') IS NOT 'file')"
            " ORDER BY urgent DESC, unfinished, unfinished * touched, id LIMIT 1)",
            chat.platform,
            chat.chat,
            files,
        )
        if not rows:
            return None
        row = rows[0]
        return DuePost(
            row["id"],
            row["key"],
            Place(row["platform"], row["chat"], row["thread"], self._top_of(row["under"])),
            _post(row["body"]) if row["body"] else None,
            len(row["body"] or ""),
            bool(row["unfinished"]),
            bool(row["urgent"]),
            row["version"],
            _shown(row["shown"]),
            row["touched"],
        )

    def _top_of(self, key: str) -> str:
        """The id of the message that starts the thread in which this post lies."""
        sql = "SELECT under, shown FROM posts WHERE key = ?"
        for under, shown in self._db.rows(sql, key) if key else []:
            return self._top_of(under) or next((id for id, _ in _shown(shown)), "")
        return ""

    def chats_behind(self) -> list[Place]:
        sql = "SELECT DISTINCT platform, chat FROM posts WHERE version > delivered"
        return [Place(*row) for row in self._db.rows(sql)]

    def save_shown(self, due: DuePost) -> None:
        self._db.run("UPDATE posts SET shown = ? WHERE id = ?", json.dumps(due.shown), due.id)

    def forget_shown(self, platform: str, chat: str | None = None) -> None:
        """For when message ids start over: open cards are posted anew, and nothing is edited."""
        self._db.run(
            "UPDATE posts SET shown = '[]', version = version + (json_extract(body, '$.open') IS 1)"
            " WHERE platform = ? AND chat = coalesce(?, chat)",
            platform,
            chat,
        )

    def mark_delivered(self, due: DuePost) -> None:
        sql = "UPDATE posts SET delivered = ?, touched = ? WHERE id = ?"
        self._db.run(sql, due.version, time.time(), due.id)
        sql = "DELETE FROM posts WHERE id = ? AND body IS NULL AND version = delivered"
        self._db.run(sql, due.id)

    def open_cards(self, place: Place) -> list[Card]:
        bodies = self._db.values(
            f"SELECT body FROM posts WHERE {_CARDS_IN_CHAT} AND json_extract(body, '$.open')"
            " ORDER BY id",
            place.platform,
            place.chat,
        )
        return [card for body in bodies if (card := _card(body))]

    def open_cards_of(self, kind: str) -> list[str]:
        """Their ids."""
        return self._db.values(
            "SELECT DISTINCT key FROM posts WHERE key > ?1 || ':' AND key < ?1 || ';'"
            " AND json_valid(body) AND json_extract(body, '$.open')",
            kind,
        )

    def unfinished_of(self, kind: str) -> list[str]:
        """Their keys."""
        sql = "SELECT key FROM posts WHERE key > ?1 || ':' AND key < ?1 || ';' AND unfinished"
        return self._db.values(sql, kind)

    def unfinished_text(self, key: str) -> str:
        """Of a notice that still shows progress."""
        body = self._db.value("SELECT body FROM posts WHERE key = ? AND unfinished", key)
        return post.text if body and isinstance(post := _post(body), Notice) else ""

    def retry_open_cards(self, chat: Place) -> None:
        """Only those that the chat refused are sent: the rest are found to be up to date."""
        self._db.run(
            f"UPDATE posts SET version = version + 1 WHERE {_CARDS_IN_CHAT}"
            " AND json_extract(body, '$.open')",
            chat.platform,
            chat.chat,
        )

    def chats_with_open_cards(self) -> list[Place]:
        sql = "SELECT DISTINCT platform, chat FROM posts WHERE json_extract(body, '$.open')"
        return [Place(*row) for row in self._db.rows(sql)]

    def card(self, key: str) -> Card | None:
        body = self._db.value("SELECT body FROM posts WHERE key = ?", key)
        return _card(body)

    def card_shown_as(self, place: Place, message_id: str) -> Card | None:
        body = self._db.value(
            f"SELECT body FROM posts, json_each(iif(json_valid(shown), shown, '[]'))"
            f" WHERE {_CARDS_IN_CHAT} AND json_extract(value, '$[0]') = ?",
            place.platform,
            place.chat,
            message_id,
        )
        return _card(body)

    def asks_for_secrets(self, place: Place, message_id: str) -> bool:
        """Whether that message shows such a card. It is asked of each reply, so it goes by key."""
        found = self._db.value(
            "SELECT 1 FROM posts, json_each(iif(json_valid(shown), shown, '[]'))"
            " WHERE posts.key > 'secret:' AND posts.key < 'secret;' AND +platform = ? AND +chat = ?"
            " AND json_extract(value, '$[0]') = ?",
            *(place.platform, place.chat, message_id),
        )
        return bool(found)

    async def files(self) -> list[tuple[str, str, bool]]:
        """Each file's path, its platform, and whether it has yet to be delivered."""
        rows = await self._db.read(
            "SELECT json_extract(body, '$.path'), platform, version > delivered FROM posts"
            " WHERE key GLOB 'file:*' AND body IS NOT NULL"
        )
        return [(path, platform, bool(waits)) for path, platform, waits in rows]
