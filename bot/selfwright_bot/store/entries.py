"""Reads a transcript's entries so that a damaged one costs no more than itself."""

import json
import logging
import re

from selfwright_bot.base.types import Json
from selfwright_bot.domain.text import mended

log = logging.getLogger(__name__)

DAMAGED: Json = {"type": "text", "text": "[A part of this conversation was damaged, and is lost.]"}
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def blocks_of(content: bytes) -> list[Json]:
    try:
        blocks = json.loads(content.decode())
        if blocks and isinstance(blocks, list) and all(map(_is_block, blocks)):
            return list(mended(blocks)) if _SURROGATE.search(content) else blocks
    except (ValueError, RecursionError):
        pass
    log.warning("An entry of a transcript is damaged.")
    return [DAMAGED]


def paired(messages: list[Json]) -> list[Json]:
    """With a result for each call and a call for each result, though one of them was lost."""
    mended_messages, calls = [], list[str]()
    for message in messages:
        results, rest = {}, []
        for block in message["content"]:
            if block["type"] != "tool_result":
                rest.append(block)
            elif block["tool_use_id"] in calls:
                results[block["tool_use_id"]] = block
            else:
                rest += block["content"]
        lost = {"type": "tool_result", "content": [DAMAGED], "is_error": True}
        answers = [results.get(id, lost | {"tool_use_id": id}) for id in calls]
        mended_messages.append(message | {"content": answers + rest})
        calls = [block["id"] for block in rest if block["type"] == "tool_use"]
    return mended_messages


def _is_block(block: object) -> bool:
    match block:
        case {"type": "tool_result", "tool_use_id": str(), "content": list(content)}:
            return all(map(_is_block, content))
        case {"type": "image" | "document", "source": source}:
            match source:
                case {"data": str()} | {"key": str(), "length": int()}:
                    return True
        case (
            {"type": "text", "text": str()}
            | {"type": "tool_use", "id": str(), "name": str(), "input": dict()}
            | {"type": "thinking" | "redacted_thinking"}
        ):
            return True
    return False
