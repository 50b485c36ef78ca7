"""Puts a stream of Messages API events together into a step that is safe to store."""

import json
from typing import Any

from selfwright_bot.base.types import Json
from selfwright_bot.domain.text import mended
from selfwright_bot.domain.usage import Usage
from selfwright_bot.model.protocol import Step, StopReason

_THINKING = ("thinking", "redacted_thinking")
# Only the fields that a request may carry. Servers add others, and then refuse them.
_FIELDS = {
    "text": ("text",),
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
    "tool_use": ("id", "name", "input"),
}
# With any other, it is the calls that tell whether the answer is done: servers mislabel them.
_STOPS = {
    "pause_turn": StopReason.PAUSED,
    "max_tokens": StopReason.CUT_OFF,
    "length": StopReason.CUT_OFF,
    "model_context_window_exceeded": StopReason.FULL,
    "model_length": StopReason.FULL,
    "refusal": StopReason.DECLINED,
    "content_filter": StopReason.DECLINED,
    "safety": StopReason.DECLINED,
}
_FAILED = ("schema_enforcement_failed", "error", "abort", "insufficient_system_resource")
_COUNTS = {
    "input_tokens": "input",
    "output_tokens": "output",
    "cache_read_input_tokens": "cache_read",
    "cache_creation_input_tokens": "cache_write",
    "ephemeral_1h_input_tokens": "hour_write",
}
# Joining the text at each delta would be quadratic, so a long one must grow by a share first.
_ALWAYS_SHOWN = 4000
_GROWTH = 1.02
_FIRST_HALVES = "".join(map(chr, range(0xD800, 0xDC00)))  # Of a pair, whose second is on its way.


class Garbled(Exception):
    """The stream is not a usable answer."""


class StreamedStep:
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._deltas: dict[int, dict[str, list[str]]] = {}
        self._counts: dict[str, int] = {}
        self._stop_reason: str | None = None
        self._length = self._shown = 0

    @property
    def text(self) -> str:
        texts = (self._joined(index, "text") for index in self._blocks)
        return str(
            mended("\n\n".join(text for text in texts if text.strip()).rstrip(_FIRST_HALVES))
        )

    def add(self, event: Any) -> bool:
        """Take in one event, and say whether there is more text to show."""
        match event:
            case {"type": "message_start", "message": {"usage": usage}}:
                self._count(usage)
            case {"type": "content_block_start", "index": int(i), "content_block": dict(block)}:
                self._blocks[i] = {"type": ""} | {k: v for k, v in block.items() if v is not None}
                self._deltas[i] = {}
                if not isinstance(self._blocks[i].get("text", ""), str):
                    raise Garbled
                return bool(block.get("text"))
            case {"type": "content_block_delta", "index": int(i), "delta": dict(delta)}:
                for key in filter(delta.get, ("text", "thinking", "signature", "partial_json")):
                    if i not in self._blocks or not isinstance(delta[key], str):
                        raise Garbled
                    self._deltas[i].setdefault(key, []).append(delta[key])
                return bool(delta.get("text")) and self._has_grown(len(delta["text"]))
            case {"type": "message_delta", "delta": dict(delta)}:
                self._count(event.get("usage"))
                if isinstance(delta.get("stop_reason"), str):
                    self._stop_reason = delta["stop_reason"].lower()
        return False

    def step(self) -> Step | None:
        """None if the stream ended before the answer did."""
        if self._stop_reason is None:
            return None
        if self._stop_reason in _FAILED:
            raise Garbled
        stop = _STOPS.get(self._stop_reason, StopReason.TOOLS)
        content = (
            [] if stop is StopReason.DECLINED else self._content(calls=stop is StopReason.TOOLS)
        )
        if stop is StopReason.TOOLS and not any(block["type"] == "tool_use" for block in content):
            stop = StopReason.DONE
        searches = [
            block.get("content")
            for block in self._blocks.values()
            if block["type"] == "web_search_tool_result"
        ]
        return Step(content, stop, Usage(**self._counts), tuple(mended(searches)))

    def _has_grown(self, by: int) -> bool:
        self._length += by
        if grown := self._length < _ALWAYS_SHOWN or self._length > self._shown * _GROWTH:
            self._shown = self._length
        return grown

    def _joined(self, index: int, key: str) -> str:
        start = self._blocks[index].get(key, "")
        if not isinstance(start, str):
            raise Garbled
        return start + "".join(self._deltas[index].get(key, ()))

    def _count(self, usage: object) -> None:
        if isinstance(usage, dict):
            self._counts |= {
                ours: max(usage[key], 0)
                for key, ours in _COUNTS.items()
                if isinstance(usage.get(key), int)
            }
            self._count(usage.get("cache_creation"))

    def _content(self, calls: bool) -> list[Json]:
        content: list[Json] = []
        calls = calls and any(block["type"] == "tool_use" for block in self._blocks.values())
        intact = True  # Thinking is bound to all before it, so none may follow a dropped block.
        for index, start in self._blocks.items():
            # Mended only now, since the halves of a pair may come in two deltas.
            block = mended(start | {key: self._joined(index, key) for key in self._deltas[index]})
            match block:
                case {"type": "text", "text": str(text)} if text.strip():
                    pass
                case {"type": "tool_use"} if calls:
                    block = _call(block)
                case {"type": "thinking", "signature": str(signature)} if signature and intact:
                    block = {"thinking": ""} | block
                case {"type": "thinking", "thinking": str(text)} if text and calls and intact:
                    block |= {"signature": ""}  # A server may want it back all the same.
                case {"type": "redacted_thinking", "data": str()} if intact:
                    pass
                case _:
                    intact = False
                    continue
            content.append({key: block[key] for key in ("type", *_FIELDS[block["type"]])})
        while content and content[-1]["type"] in _THINKING:  # A message may not end in thinking.
            content.pop()
        return content


def _call(block: Json) -> Json:
    streamed = block.get("partial_json")
    try:
        arguments = (
            mended(json.loads(streamed, strict=False)) if streamed else block.get("input", {})
        )
        json.dumps(arguments, allow_nan=False)  # Python reads NaN, which no request may carry.
    except (ValueError, TypeError, RecursionError):
        raise Garbled from None
    match block | {"input": arguments}:
        case {"id": str(), "name": str(), "input": dict()} as call:
            return dict(call)
    raise Garbled
