"""A Chat Completions API that answers from the same scripts as the Messages API's stand-in.

`dialect` is "openai", or that of a server which wants its reasoning back: "deepseek" or "gemini".
"""

import asyncio
import json
import re
import uuid
from contextlib import suppress

from aiohttp import web

from tests.standins.model import Held, ModelStandIn, pieces_of
from tests.standins.model_request import Request
from tests.standins.model_rules import Invalid, require

MODELS = {"gpt-5", "gpt-5-mini", "local-model"}
FIELDS = {"model", "messages", "stream", "stream_options", "tools", "max_completion_tokens"}
ROLES = {
    "system": {"content"},
    "user": {"content"},
    "assistant": {"content", "tool_calls", "reasoning_content"},
    "tool": {"content", "tool_call_id"},
}
FINISH = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length"}
FINISH |= {"refusal": "content_filter"}
SKIP = "skip_thought_signature_validator"


class ChatCompletionsStandIn(ModelStandIn):
    def __init__(self, dialect="openai"):
        super().__init__()
        self.dialect = dialect
        self.bodies = []  # As they came. `requests` has them in the form that scripts read.
        self._reasoning = {}  # By the id of a reply's first call.
        self.app.router.add_post("/v1/chat/completions", self._messages)

    @property
    def settings(self):
        return {
            "SELFWRIGHT_MODEL": "openai:gpt-5",
            "OPENAI_API_KEY": self.key,
            "OPENAI_BASE_URL": f"{self.url}/v1",
        }

    async def _answer(self, http):
        try:
            body = await self._read(http)
        except Invalid as invalid:
            self.refusals.append(str(invalid))
            self.notify()
            return _error(invalid.status, str(invalid), invalid.details)
        if self._faults:
            return await self._fault(http, *self._faults.popleft())
        self.bodies.append(body)
        self.requests.append(request := Request(_as_scripts_read_it(body)))
        self.notify()
        blocks, stop_reason, held = await self._resolve(self._scripted(request), request)
        response = await self._open(http)
        with suppress(ConnectionError):
            for delta in self._deltas(blocks, stop_reason, held):
                await (delta.wait() if isinstance(delta, Held) else _send(response, _chunk(delta)))
            finish = FINISH.get(stop_reason, stop_reason)
            is_mislabelled = self.dialect == "gemini" and finish == "tool_calls"
            await _send(response, _chunk({}, "stop" if is_mislabelled else finish))
            if body.get("stream_options", {}).get("include_usage"):
                usage = {"prompt_tokens": len(json.dumps(body)) // 4, "completion_tokens": 9}
                usage["prompt_tokens_details"] = {"cached_tokens": 0}
                await _send(response, _chunk({}) | {"choices": [], "usage": usage})
            await response.write(b"data: [DONE]\n\n")
        return response

    def _deltas(self, blocks, stop_reason, held):
        calls = [block for block in blocks if block["type"] == "tool_use"]
        ids, reasoning = [f"call_{uuid.uuid4().hex[:24]}" for _ in calls], uuid.uuid4().hex
        self._reasoning |= dict.fromkeys(ids[:1], reasoning)
        yield {"role": "assistant", "content": ""}
        if self.dialect == "deepseek":
            yield from ({"content": None, "reasoning_content": p} for p in pieces_of(reasoning))
        text = "".join(block.get("text", "") for block in blocks)
        if held:
            yield from ({"content": held.after}, held)
        yield from ({"content": p} for p in pieces_of(text[len(held.after) if held else 0 :]))
        for index, (id, call) in enumerate(zip(ids, calls, strict=True)):
            arguments = json.dumps(call["input"])
            if stop_reason == "max_tokens" and call is calls[-1]:
                arguments = arguments[: len(arguments) // 2]
            start = {"id": id, "type": "function", "function": {"name": call["name"]}}
            if self.dialect == "gemini":  # Whole, and with no index.
                start["function"]["arguments"] = arguments
                signed = {"extra_content": {"google": {"thought_signature": reasoning}}}
                yield {"tool_calls": [start | ({} if index else signed)]}
                continue
            yield {"tool_calls": [start | {"index": index}]}
            for piece in pieces_of(arguments):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    async def _read(self, http):
        require(http.path == "/v1/chat/completions", "Invalid URL", 404)
        is_known = http.headers.get("authorization") == f"Bearer {self.key}"
        require(is_known, "Incorrect API key provided.", 401)
        require(http.content_type == "application/json", "We could not parse the JSON body")
        body = json.loads(await http.read())
        require(body.keys() <= FIELDS, f"Unrecognized request argument: {body.keys() - FIELDS}")
        require(body["model"] in MODELS, f"The model `{body['model']}` does not exist.", 404)
        require(body.get("stream"), "The stand-in only streams.")
        require(0 < len(body.get("tools", [None])) <= 128, "Invalid 'tools': array's length.")
        for tool in body.get("tools", []):
            function = tool["function"]
            require(tool["type"] == "function", "Invalid 'tools[].type'.")
            require(re.fullmatch(r"[\w-]{1,64}", function["name"]), "Invalid 'function.name'.")
            require("properties" in function["parameters"], "object schema missing properties")
        self._check(body["messages"])
        if (size := len(json.dumps(body))) > self.context_limit:
            said = (
                f"Input tokens exceed the configured limit. Yours resulted in {size // 4} tokens."
            )
            raise Invalid(said, details="context_length_exceeded")
        return body

    def _check(self, messages):
        open_calls = set()
        for number, message in enumerate(messages):
            role, content = message["role"], message["content"]
            unknown = message.keys() - ROLES[role] - {"role"}
            require(not unknown, f"Unknown parameter: 'messages[{number}].{unknown}'.")
            require(role != "system" or not number, "System message must be at the beginning.")
            has_content = content is not None or message.get("tool_calls")
            require(has_content, "Invalid value for 'content': expected a string, got null.")
            for part in content if isinstance(content, list) else []:
                kinds = ("text", "image_url", "file") if role == "user" else ("text",)
                require(part["type"] in kinds, "Image URLs are only allowed for role 'user'.")
                require(part.keys() == {"type", part["type"]}, "Unknown parameter in a part.")
            if role == "tool":
                require(message["tool_call_id"] in open_calls, "'tool' must follow 'tool_calls'.")
                open_calls.remove(message["tool_call_id"])
                continue
            require(not open_calls, "'tool_calls' must be followed by tool messages.")
            if calls := message.get("tool_calls", []):
                open_calls = {call["id"] for call in calls}
                require(max(map(len, open_calls)) <= 40, "Invalid 'id': string too long.")
                self._check_reasoning(message, calls[0])
        require(not open_calls, "'tool_calls' must be followed by tool messages.")

    def _check_reasoning(self, message, call):
        if self.dialect == "deepseek":
            said = "The `reasoning_content` in the thinking mode must be passed back to the API."
            require(message.get("reasoning_content"), said)
        elif self.dialect == "gemini":
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            require(
                signature, "Function call is missing a thought_signature in functionCall parts."
            )
            is_right = signature in (SKIP, self._reasoning.get(call["id"]))
            require(is_right, "Corrupted thought signature.")
        else:
            require("extra_content" not in call, "Unknown parameter: 'extra_content'.")

    async def _fault(self, http, how, retry_after):
        self.failed.append(how)
        self.notify()
        if how == "spend cap":
            return _error(429, "You exceeded your current quota.", "insufficient_quota")
        if isinstance(how, int):
            response = _error(503 if how == 529 else how, "Made to fail.")
            response.headers.update(
                {} if retry_after is None else {"retry-after": str(retry_after)}
            )
            return response
        response = await self._open(http)
        await _send(response, _chunk({"content": "An answer that breaks"}))
        if how == "overloaded mid-stream":
            await _send(response, {"error": {"message": "Overloaded", "code": 503}})
        elif how == "dropped":
            http.transport.close()
        elif how == "stalled":
            await asyncio.Event().wait()
        return response


def _error(status, message, code=None):
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    return web.json_response({"error": error}, status=status)


def _chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice]}


async def _send(response, chunk):
    await response.write(f"data: {json.dumps(chunk)}\n\n".encode())


def _as_scripts_read_it(body):
    system, messages = "", []
    for message in body["messages"]:
        role, content = message["role"], message["content"] or []
        if role == "system":
            system = content
            continue
        if role == "tool":
            role, content = "user", [{"type": "tool_result", "content": content}]
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        if isinstance(content, str):  # Each note and each person's message starts with a bracket.
            content = [{"type": "text", "text": text} for text in re.split(r"\n(?=\[)", content)]
        messages[-1]["content"] += content
    tools = [tool["function"] for tool in body.get("tools", [])]
    return {"model": body["model"], "system": system, "tools": tools, "messages": messages}
