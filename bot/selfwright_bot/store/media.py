"""The large images and PDFs of transcripts, which hold only a key to each.

They are written, read and deleted in pieces, so that others get their turn in between.
"""

import uuid
from collections.abc import Callable, Iterator

from selfwright_bot.base.pace import Pace
from selfwright_bot.base.types import Json
from selfwright_bot.store.database import Tables

LARGEST_INLINE = 50_000
_PIECE = 2**19
_LOST = {"type": "text", "text": "[An image or a PDF was here. Read the file to see it.]"}


def media_in(blocks: list[Json]) -> Iterator[Json]:
    for block in blocks:
        if block["type"] == "tool_result":
            yield from media_in(block["content"])
        elif block["type"] in ("image", "document"):
            yield block


def with_media(blocks: list[Json], edit: Callable[[Json], Json]) -> list[Json]:
    """A copy, in which each image or PDF has been through `edit`, in order."""

    def edited(block: Json) -> Json:
        if block["type"] == "tool_result":
            return block | {"content": with_media(block["content"], edit)}
        return edit(block) if block["type"] in ("image", "document") else block

    return [edited(block) for block in blocks]


def length_of(block: Json) -> int:
    source = block["source"]
    return len(source["data"]) if "data" in source else int(source["length"])


def is_bulky(block: Json) -> bool:
    return len(block["source"].get("data", "")) > LARGEST_INLINE


class Media(Tables):
    async def put(self, conversation: int, blocks: list[Json]) -> list[Json]:
        """The blocks as a transcript takes them."""
        pace = Pace()
        stored = iter([await self._put(conversation, block, pace) for block in media_in(blocks)])
        return with_media(blocks, lambda _: next(stored))

    async def get(self, blocks: list[Json]) -> list[Json]:
        """The blocks as a model takes them."""
        pace = Pace()
        whole = iter([await self._get(block, pace) for block in media_in(blocks)])
        return with_media(blocks, lambda _: next(whole))

    async def sweep(self, conversation: int) -> None:
        """Delete what the transcript no longer holds. Not while that conversation is in a turn."""
        pace = Pace()
        sql = "SELECT DISTINCT key FROM media WHERE conversation = ?"
        for key in self._db.values(sql, conversation):
            await pace.rest()
            sql = "SELECT 1 FROM transcript WHERE conversation = ? AND instr(content, ?) LIMIT 1"
            for id in [] if self._db.value(sql, conversation, key) else self._pieces(key):
                self._db.run("DELETE FROM media WHERE id = ?", id)
                await pace.rest()

    async def _put(self, conversation: int, block: Json, pace: Pace) -> Json:
        if not is_bulky(block):
            return block
        source, key = dict(block["source"]), uuid.uuid4().hex
        data = source.pop("data")
        for start in range(0, len(data), _PIECE):
            sql = "INSERT INTO media (conversation, key, data) VALUES (?, ?, ?)"
            self._db.run(sql, conversation, key, data[start : start + _PIECE].encode())
            await pace.rest()
        return block | {"source": source | {"key": key, "length": len(data)}}

    async def _get(self, block: Json, pace: Pace) -> Json:
        if "data" in block["source"]:
            return block
        source, pieces = dict(block["source"]), []
        for id in self._pieces(source.pop("key")):
            piece = self._db.value("SELECT CAST(data AS BLOB) FROM media WHERE id = ?", id) or b""
            pieces.append(piece.decode(errors="replace"))
            await pace.rest()
        data = "".join(pieces)
        is_whole = len(data) == source.pop("length")
        return block | {"source": source | {"data": data}} if is_whole else _LOST

    def _pieces(self, key: str) -> list[int]:
        return self._db.values("SELECT id FROM media WHERE key = ? ORDER BY id", key)
