"""Puts a stream of Messages API events together into a step that is safe to store."""

import json
from typing import Any

from selfwright_bot.base.types import Json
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
_STOPS = {
    "tool_use": StopReason.TOOLS,
    "pause_turn": StopReason.PAUSED,
    "max_tokens": StopReason.CUT_OFF,
    "model_context_window_exceeded": StopReason.FULL,
    "refusal": StopReason.DECLINED,
}
_COUNTS = {
    "input_tokens": "input",
    "output_tokens": "output",
    "cache_read_input_tokens": "cache_read",
    "cache_creation_input_tokens": "cache_write",
}


class Garbled(Exception):
    """The stream is not a usable answer."""


class StreamedStep:
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._counts: dict[str, int] = {}
        self._stop_reason: str | None = None

    @property
    def text(self) -> str:
        texts = (block.get("text", "") for block in self._blocks.values())
        return "\n\n".join(text for text in texts if text.strip())

    def add(self, event: Any) -> bool:
        """Take in one event, and say whether it brought text."""
        match event:
            case {"type": "message_start", "message": {"usage": usage}}:
                self._count(usage)
            case {"type": "content_block_start", "index": int(i), "content_block": dict(block)}:
                self._blocks[i] = {"type": ""} | {k: v for k, v in block.items() if v is not None}
                if not isinstance(self._blocks[i].get("text", ""), str):
                    raise Garbled
                return bool(block.get("text"))
            case {"type": "content_block_delta", "index": int(i), "delta": dict(delta)}:
                try:
                    for key in ("text", "thinking", "signature", "partial_json"):
                        if delta.get(key):
                            self._blocks[i][key] = self._blocks[i].get(key, "") + delta[key]
                except (KeyError, TypeError):
                    raise Garbled from None
                return bool(delta.get("text"))
            case {"type": "message_delta", "delta": dict(delta)}:
                self._count(event.get("usage"))
                if isinstance(delta.get("stop_reason"), str):
                    self._stop_reason = delta["stop_reason"]
        return False

    def step(self) -> Step | None:
        """None if the stream ended before the answer did."""
        if self._stop_reason is None:
            return None
        if self._stop_reason == "schema_enforcement_failed":
            raise Garbled
        stop = _STOPS.get(self._stop_reason, StopReason.DONE)
        content = (
            [] if stop is StopReason.DECLINED else self._content(calls=stop is StopReason.TOOLS)
        )
        if stop is StopReason.TOOLS and not any(block["type"] == "tool_use" for block in content):
            stop = StopReason.DONE
        return Step(content, stop, Usage(**self._counts))

    def _count(self, usage: object) -> None:
        if isinstance(usage, dict):
            self._counts |= {
                ours: usage[key] for key, ours in _COUNTS.items() if isinstance(usage.get(key), int)
            }

    def _content(self, calls: bool) -> list[Json]:
        content: list[Json] = []
        intact = True  # Thinking is bound to all before it, so none may follow a dropped block.
        for block in self._blocks.values():
            match block:
                case {"type": "text", "text": str(text)} if text.strip():
                    pass
                case {"type": "tool_use"} if calls:
                    block = _call(block)
                case {"type": "thinking", "signature": str(signature)} if signature and intact:
                    block = {"thinking": ""} | block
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
        arguments = json.loads(streamed) if streamed else block.get("input", {})
        json.dumps(arguments, allow_nan=False)  # Python reads NaN, which no request may carry.
    except (ValueError, TypeError):
        raise Garbled from None
    match block | {"input": arguments}:
        case {"id": str(), "name": str(), "input": dict()} as call:
            return dict(call)
    raise Garbled
