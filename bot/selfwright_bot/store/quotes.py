"""Blanks a purged note's lines where conversations, posts and the activity quote them."""

import json
import re
from collections.abc import Collection
from typing import Any, Literal

from selfwright_bot.base.compute import compute
from selfwright_bot.base.pace import Pace
from selfwright_bot.domain.agents import Space
from selfwright_bot.store import texts
from selfwright_bot.store.database import Tables

SHORTEST_QUOTE = 8
_PAGE = 200
_STRUCTURE = {"type", "kind", "id", "tool_use_id", "name", "data", "media_type", "signature", "key"}
_CONVERSATIONS = "FROM conversations WHERE agent = ?1 AND ?2 IN ('', coalesce(audience, ''))"
_OF_CONVERSATIONS = f"conversation IN (SELECT id {_CONVERSATIONS})"
_OF_ACTIVITY = "agent = ?1 AND ?2 IN ('', audience)"
Form = Literal["json", "text", "clipped"]
_PLACES: tuple[tuple[str, str, str, Form], ...] = (  # Table, column, which rows, and their form.
    ("transcript", "content", _OF_CONVERSATIONS, "json"),
    ("chat_words", "text", _OF_CONVERSATIONS, "text"),
    (
        "posts",
        "body",
        f"?2 = '' OR (platform, chat) IN (SELECT platform, chat {_CONVERSATIONS})",
        "json",
    ),
    ("activity", "arguments", _OF_ACTIVITY, "clipped"),
    ("activity", "error", _OF_ACTIVITY, "clipped"),
)


class Quotes(Tables):
    async def blank(self, owner: Space, lines: Collection[str]) -> None:
        """In the conversations that could read the note."""
        long = {line.strip() for line in lines if len(line.strip()) >= SHORTEST_QUOTE}
        if not long:
            return
        quotes, pace = sorted({*long, *map(texts.spaced, long)}, key=len, reverse=True), Pace()
        for table, column, whose, form in _PLACES:
            page = (
                f"SELECT rowid, {column} FROM {table} WHERE rowid > ?3 AND ({whose})"
                f" AND {column} NOT NULL ORDER BY rowid LIMIT {_PAGE}"
            )
            update, last = f"UPDATE {table} SET {column} = ? WHERE rowid = ? AND {column} = ?", 0
            while rows := await self._db.read(page, owner.agent, owner.audience, last):
                old, last = [text for _, text in rows], rows[-1][0]
                size = sum(map(len, old)) * len(quotes)
                new = await compute(_blanked, old, quotes, form, size=size)
                for (id, before), after in zip(rows, new, strict=True):
                    if after is not None:
                        await pace.rest()
                        self._db.run(update, after, id, before)


def _blanked(stored: list[str], quotes: list[str], form: Form) -> list[str | None]:
    """None for each that quotes nothing."""
    if form == "clipped":  # It may hold only the start of a line, and so goes whole.
        starts = {quote[:SHORTEST_QUOTE] for quote in quotes}
        starts |= {json.dumps(start, ensure_ascii=False)[1:-1] for start in starts}
        return ["[purged]" if any(each in text for each in starts) else None for text in stored]
    is_json = form == "json"
    pattern = re.compile("|".join(map(re.escape, quotes)))
    # A tool's result may be JSON in its turn.
    escaped = re.compile(
        "|".join(re.escape(json.dumps(q, ensure_ascii=False)[1:-1]) for q in quotes)
    )

    def blank(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: each if key in _STRUCTURE and isinstance(each, str) else blank(each)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [blank(each) for each in value]
        if isinstance(value, str):
            return escaped.sub("[purged]", pattern.sub("[purged]", value))
        return value

    def one(text: str) -> str | None:
        try:
            before = json.loads(text) if is_json else text
        except ValueError:
            return None
        if (after := blank(before)) == before:
            return None
        return json.dumps(after) if is_json else after

    return [one(text) for text in stored]
