"""A request's body for the Messages API, made and sent in pieces so that others get their turn."""

import itertools
import json
from collections.abc import AsyncIterator

from pydantic_core import PydanticSerializationError, to_json

from selfwright_bot.base.pace import Pace
from selfwright_bot.base.types import Json

PIECE = 2**20
_FAILED = {"type": "text", "text": "[The tool reported this as an error.]"}


async def body_of(
    name: str, max_tokens: int, system: str, tools: list[Json], messages: list[Json]
) -> list[bytes]:
    head: Json = {"model": name, "max_tokens": max_tokens, "stream": True}
    if tools:
        head["tools"] = tools
    if system.strip():
        head["system"] = system
    messages = list(messages)
    if "claude" in name.lower():  # It is the one field that another model's server may refuse.
        _mark_for_caching(head, messages)
    pace = Pace()
    pieces, piece = [], bytearray(_json(head)[:-1] + b',"messages":[')
    for number, message in enumerate(messages):
        piece += b'%s{"role":%s,"content":[' % (b"," if number else b"", _json(message["role"]))
        for index, block in enumerate(_blocks(message["content"])):
            piece += b"," if index else b""
            piece += _json(_acceptable(block))
            if len(piece) > PIECE:
                pieces.append(bytes(piece))
                piece.clear()
                await pace.rest()
        piece += b"]}"
    return [*pieces, bytes(piece + b"]}")]


async def in_pieces(body: list[bytes]) -> AsyncIterator[bytes]:
    for piece in body:
        for start in range(0, len(piece), PIECE):
            yield piece[start : start + PIECE]


def _json(value: object) -> bytes:
    try:
        return to_json(value)  # Several times as quick as `json`, which a long history feels.
    except (PydanticSerializationError, UnicodeEncodeError):
        # Half a surrogate pair, as in an odd file name, must not fail this and every later step.
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _acceptable(block: Json) -> Json:
    """An error may hold only text, so one with a screenshot says in words that it is an error."""
    if block.get("is_error") and any(each["type"] != "text" for each in _blocks(block["content"])):
        return block | {"content": [*block["content"], _FAILED], "is_error": False}
    return block


def _mark_for_caching(head: Json, sent: list[Json]) -> None:
    if "system" in head:
        head["system"] = _cached(head["system"])  # The tools come before it, and so are cached too.
    # Mark the end, and where the last step ended: the cache looks back only 20 blocks from a mark.
    replies = (i for i in range(len(sent) - 1, 0, -1) if sent[i]["role"] == "assistant")
    for end in [*itertools.islice(replies, 1), len(sent)] if sent else []:
        sent[end - 1] = {**sent[end - 1], "content": _cached(sent[end - 1]["content"])}


def _cached(content: str | list[Json]) -> list[Json]:
    blocks = _blocks(content)
    return [*blocks[:-1], *({**b, "cache_control": {"type": "ephemeral"}} for b in blocks[-1:])]


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
