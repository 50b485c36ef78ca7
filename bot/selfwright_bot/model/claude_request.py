"""Makes a request fit for the Messages API, and marks it for the prompt cache."""

import hashlib
import itertools
import re

from selfwright_bot.base.types import Json
from selfwright_bot.model.body import Body, blocks_of, body_of
from selfwright_bot.model.protocol import Request

_FAILED = {"type": "text", "text": "[The tool reported this as an error.]"}
_PADDING = {"type": "thinking", "thinking": "(not kept)", "signature": ""}
_BRIEFLY = {"cache_control": {"type": "ephemeral"}}
_AN_HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
_ID = re.compile(r"[a-zA-Z0-9_-]+")


async def claude_body(head: Json, request: Request, *, marks: bool, pads: bool) -> Body:
    tools, messages = list(request.tools), list(request.messages)
    parts = [part for part in request.system if part.strip()]
    system: str | list[Json] = "\n".join(parts)
    if marks:
        # These two serve every conversation, so they are worth the longer life.
        tools = _marked(tools, _AN_HOUR)
        texts: list[Json] = [{"type": "text", "text": part} for part in parts]
        system = _marked(texts[:1], _AN_HOUR) + texts[1:]
        _mark_ends(messages, _AN_HOUR if request.keep_an_hour else _BRIEFLY)
    head = head | {key: value for key, value in [("tools", tools), ("system", system)] if value}
    return await body_of(head, (_message(each, pads) for each in messages))


def _mark_ends(messages: list[Json], mark: Json) -> None:
    """The end, and where the last step ended: the cache looks back only 20 blocks from a mark."""
    replies = (i for i in range(len(messages) - 1, 0, -1) if messages[i]["role"] == "assistant")
    for end in [*itertools.islice(replies, 1), len(messages)] if messages else []:
        last = messages[end - 1]
        messages[end - 1] = last | {"content": _marked(blocks_of(last["content"]), mark)}


def _marked(blocks: list[Json], mark: Json) -> list[Json]:
    return [*blocks[:-1], *(block | mark for block in blocks[-1:])]


def _message(message: Json, pads: bool) -> Json:
    blocks = [_acceptable(block) for block in blocks_of(message["content"])]
    if pads and {block["type"] for block in blocks} - {"text"} == {"tool_use"}:
        blocks.insert(0, _PADDING)
    return {"role": message["role"], "content": blocks}


def _acceptable(block: Json) -> Json:
    key = "id" if block["type"] == "tool_use" else "tool_use_id"
    if key in block and not _ID.fullmatch(block[key]):  # Another provider's, such as "bash:0".
        block = block | {key: hashlib.sha256(block[key].encode()).hexdigest()[:24]}
    # An error may hold only text, so one with a screenshot says in words that it is an error.
    if block.get("is_error") and any(b["type"] != "text" for b in blocks_of(block["content"])):
        return block | {"content": [*block["content"], _FAILED], "is_error": False}
    return block
