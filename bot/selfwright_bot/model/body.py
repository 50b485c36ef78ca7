"""A request's body, made and sent in pieces so that others get their turn."""

import json
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

from pydantic_core import PydanticSerializationError, to_json

from selfwright_bot.base.pace import Pace
from selfwright_bot.base.types import Json

PIECE = 2**20


@dataclass(frozen=True)
class Body:
    pieces: list[bytes]

    @property
    def length(self) -> int:
        return sum(map(len, self.pieces))

    @property
    def content(self) -> bytes | AsyncIterator[bytes]:
        return self._in_pieces() if self.pieces[1:] else self.pieces[0]

    async def _in_pieces(self) -> AsyncIterator[bytes]:
        for piece in self.pieces:
            for start in range(0, len(piece), PIECE):
                yield piece[start : start + PIECE]


async def body_of(head: Json, messages: Iterable[Json]) -> Body:
    """Block by block, since one message may hold many images."""
    pace = Pace()
    pieces, piece = [], bytearray(_json(head)[:-1] + b',"messages":[')
    for number, message in enumerate(messages):
        piece += b"," if number else b""
        if isinstance(blocks := message["content"], list):
            rest = {key: value for key, value in message.items() if key != "content"}
            start, end = _json(rest)[:-1] + b',"content":[', b"]}"
        else:
            start, blocks, end = b"", [message], b""
        piece += start
        for index, block in enumerate(blocks):
            piece += b"," if index else b""
            piece += _json(block)
            if len(piece) > PIECE:
                pieces.append(bytes(piece))
                piece.clear()
                await pace.rest()
        piece += end
    return Body([*pieces, bytes(piece + b"]}")])


def blocks_of(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _json(value: object) -> bytes:
    try:
        return to_json(value)  # Several times as quick as `json`, which a long history feels.
    except (PydanticSerializationError, UnicodeEncodeError):
        # Half a surrogate pair, as in an odd file name, must not fail this and every later step.
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
