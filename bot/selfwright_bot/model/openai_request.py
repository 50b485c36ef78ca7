"""Translates a request from the Messages API's form to that of Chat Completions."""

import hashlib
import json
from collections.abc import Iterator

from selfwright_bot.base.types import Json
from selfwright_bot.model.body import Body, blocks_of, body_of
from selfwright_bot.model.protocol import Request

# The signature of a thinking block that holds, as JSON, the fields that a server wants back.
RETURNED_FIELDS = "chat-completions"
_LONGEST_ID = 40
_NO_REASONING = {"reasoning_content": "(not kept)"}
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


async def chat_body(model: str, request: Request, *, pads: bool) -> Body:
    """It sets no longest answer: servers differ on that field's name, and on its limit."""
    head: Json = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
    if request.tools:
        head["tools"] = [_tool(tool) for tool in request.tools]
    return await body_of(head, _messages(request, pads))


def _tool(tool: Json) -> Json:
    described = {key: tool[key] for key in ("name", "description") if key in tool}
    schema = {"properties": {}} | tool["input_schema"]
    return {"type": "function", "function": described | {"parameters": schema}}


def _messages(request: Request, pads: bool) -> Iterator[Json]:
    if (system := "\n".join(request.system)).strip():
        yield {"role": "system", "content": system}
    for message in request.messages:
        blocks = blocks_of(message["content"])
        yield from _user(blocks) if message["role"] == "user" else [_assistant(blocks, pads)]


def _user(blocks: list[Json]) -> Iterator[Json]:
    """A result holds only text, so its images follow in a message of the user's."""
    rest: list[Json] = []
    for block in blocks:
        if block["type"] != "tool_result":
            rest.append(block)
            continue
        inner = blocks_of(block["content"])
        text = ("Error: " if block.get("is_error") else "") + _text(inner)
        if media := [each for each in inner if each["type"] != "text"]:
            text = f"{text}\n[What it shows follows below.]".lstrip()
            rest += [{"type": "text", "text": f"[Shown by the call {block['tool_use_id']}:]"}]
            rest += media
        yield {"role": "tool", "tool_call_id": _id(block["tool_use_id"]), "content": text}
    if any(block["type"] != "text" for block in rest):
        yield {"role": "user", "content": [_part(block) for block in rest]}
    elif rest:  # Some servers take no list of parts.
        yield {"role": "user", "content": _text(rest)}


def _part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    url = f"data:{block['source']['media_type']};base64,{block['source']['data']}"
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}


def _assistant(blocks: list[Json], pads: bool) -> Json:
    fields, extras = {}, {}
    for block in blocks:
        if block.get("signature") == RETURNED_FIELDS:
            returned = json.loads(block["thinking"])
            fields, extras = returned["message"], returned["calls"]
    calls = [_call(block, extras) for block in blocks if block["type"] == "tool_use"]
    message: Json = {"role": "assistant", "content": _text(blocks), **fields}
    if pads and not (fields or extras):
        message |= _NO_REASONING
        calls = [call | {"extra_content": _NO_SIGNATURE} for call in calls]
    if calls:
        message |= {"content": message["content"] or None, "tool_calls": calls}
    return message


def _call(block: Json, extras: Json) -> Json:
    arguments = json.dumps(block["input"], ensure_ascii=False)
    call: Json = {"id": _id(block["id"]), "type": "function"}
    call["function"] = {"name": block["name"], "arguments": arguments}
    return call | ({"extra_content": extras[block["id"]]} if block["id"] in extras else {})


def _id(id: str) -> str:
    return id if len(id) <= _LONGEST_ID else hashlib.sha256(id.encode()).hexdigest()[:24]


def _text(blocks: list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")
