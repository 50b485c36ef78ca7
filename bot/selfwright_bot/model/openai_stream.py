"""Translates a stream of Chat Completions chunks to the events of which a step is made."""

import json
import secrets
from dataclasses import dataclass, field, replace
from typing import Any

from selfwright_bot.base.types import Json
from selfwright_bot.domain.text import mended
from selfwright_bot.domain.usage import Usage
from selfwright_bot.model.body import blocks_of
from selfwright_bot.model.openai_request import RETURNED_FIELDS
from selfwright_bot.model.protocol import Request, Step
from selfwright_bot.model.stream import Garbled, StreamedStep

_REASONING = ("reasoning_content", "reasoning")


@dataclass
class _Call:
    index: object
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: object = None  # Gemini's signature of its thoughts.

    @property
    def is_whole(self) -> bool:
        try:
            return bool(self.name) and isinstance(json.loads("".join(self.arguments)), dict)
        except (ValueError, RecursionError):
            return False


class StreamedChoice:
    def __init__(self) -> None:
        self._reply = StreamedStep()
        self._start(0, {"type": "text", "text": ""})
        self._calls: list[_Call] = []
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[object] = []
        self._finish: str | None = None
        self._is_refusal = False
        self._usage = Usage()

    @property
    def text(self) -> str:
        return self._reply.text

    def add(self, chunk: Any) -> bool:
        """Take in one chunk, and say whether there is more text to show."""
        match chunk:
            case {"usage": {"prompt_tokens": int(prompt)} as usage}:
                self._usage = _usage(prompt, usage)
                if not chunk.get("choices"):  # Such a chunk is the last.
                    self._finish = self._finish or "stop"
        match chunk:
            case {"choices": [dict(choice), *_]}:
                if isinstance(reason := choice.get("finish_reason"), str) and reason:
                    self._finish = reason
                if isinstance(delta := choice.get("delta"), dict):
                    return self._add_delta(delta)
        return False

    def step(self, request: Request) -> Step | None:
        """None if the stream ended before the answer did."""
        if self._finish is None:
            return None
        self._make_ids_unique(request)
        for index, call in enumerate(self._calls, 1):
            self._start(index, {"type": "tool_use", "id": call.id, "name": call.name or None})
            if (arguments := "".join(call.arguments).strip()) != "null":
                self._delta(index, {"partial_json": arguments})
        reason = "refusal" if self._is_refusal else self._finish
        self._reply.add({"type": "message_delta", "delta": {"stop_reason": reason}})
        step = self._reply.step()
        assert step
        thinking = self._thinking() if step.content else []
        return replace(step, content=thinking + step.content, usage=self._usage)

    def _add_delta(self, delta: Json) -> bool:
        self._is_refusal |= bool(delta.get("refusal"))
        for key in _REASONING:
            if isinstance(delta.get(key), str):
                self._reasoning.setdefault(key, []).append(delta[key])
        self._details += _listed(delta.get("reasoning_details"))
        for piece in _listed(delta.get("tool_calls")):
            self._add_to_call(piece)
        if isinstance(text := delta.get("content"), list):
            text = "".join(str(each.get("text", "")) for each in text if isinstance(each, dict))
        return self._delta(0, {"text": text})

    def _add_to_call(self, piece: Any) -> None:
        """Some servers give no index, and some give every call the same one."""
        if not (isinstance(piece, dict) and isinstance(piece.get("function") or {}, dict)):
            raise Garbled
        index, id, function = piece.get("index"), piece.get("id") or "", piece.get("function") or {}
        call = next((each for each in self._calls[::-1] if index in (None, each.index)), None)
        is_next = not id and function.get("name") and call and call.is_whole
        if not call or (id and id != call.id) or is_next:
            self._calls.append(call := _Call(index, str(id)))
        call.name = call.name or function.get("name") or ""
        call.extra = call.extra or piece.get("extra_content")
        arguments = function.get("arguments") or ""
        call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))

    def _make_ids_unique(self, request: Request) -> None:
        """Some servers give none, and some count from 0 in each answer."""
        said = (each for each in request.messages if self._calls and each["role"] == "assistant")
        taken = {"", *(block.get("id") for each in said for block in blocks_of(each["content"]))}
        for call in self._calls:
            call.id = f"call_{secrets.token_hex(12)}" if call.id in taken else call.id
            taken.add(call.id)

    def _thinking(self) -> list[Json]:
        message: Json = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        message |= {"reasoning_details": self._details} if self._details else {}
        calls = {call.id: call.extra for call in self._calls if call.extra}
        if not (message or calls):
            return []
        returned = json.dumps(mended({"message": message, "calls": calls}), ensure_ascii=False)
        return [{"type": "thinking", "thinking": returned, "signature": RETURNED_FIELDS}]

    def _start(self, index: int, block: Json) -> None:
        self._reply.add({"type": "content_block_start", "index": index, "content_block": block})

    def _delta(self, index: int, delta: Json) -> bool:
        return self._reply.add({"type": "content_block_delta", "index": index, "delta": delta})


def _listed(value: object) -> list[object]:
    if not isinstance(value, list | None):
        raise Garbled
    return value or []


def _usage(prompt: int, usage: Json) -> Usage:
    match usage:
        case {"prompt_tokens_details": {"cached_tokens": int(cached)}}:
            pass
        case {"prompt_cache_hit_tokens": int(cached)}:
            pass
        case _:
            cached = 0
    output, total = usage.get("completion_tokens"), usage.get("total_tokens")
    # Gemini counts its thinking in the total alone.
    counts = [output, total - prompt if isinstance(total, int) else 0, 0]
    cached = max(min(cached, prompt), 0)
    return Usage(max(prompt - cached, 0), max(n for n in counts if isinstance(n, int)), cached)
