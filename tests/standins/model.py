"""A Messages API that answers from a script, and refuses what the real one refuses."""

import asyncio
import json
import threading
import traceback
import uuid
from collections import deque
from contextlib import suppress

from aiohttp import web

from tests.standins import model_rules as rules
from tests.standins.model_cache import Cache
from tests.standins.model_request import Request, text_of
from tests.standins.model_rules import Invalid
from tests.standins.server import StandIn

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
MID_STREAM = ("overloaded mid-stream", "dropped", "early end", "stalled")
LONGEST_NOTE = 200  # A sentence or two.


def call(tool_name, /, **input):
    return {"type": "tool_use", "name": tool_name, "input": input}


def thought():
    """A thinking block, beyond the one that begins each reply."""
    return {"type": "thinking"}


def searched(outcome):
    """The blocks of a web search that the server made. It found these pages, or had this error."""
    id = f"srvtoolu_{uuid.uuid4().hex[:24]}"
    if isinstance(outcome, str):
        content = {"type": "web_search_tool_result_error", "error_code": outcome}
    else:
        content = [{"type": "web_search_result", "encrypted_content": "Eq", **p} for p in outcome]
    return [
        {"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "words"}},
        {"type": "web_search_tool_result", "tool_use_id": id, "content": content},
    ]


class Stopped:
    """A reply with this stop reason. Under "max_tokens", a final call is cut off half-way."""

    def __init__(self, stop_reason, *blocks):
        self.stop_reason = stop_reason
        self.blocks = blocks


class Held:
    """Streams `after`, then waits for `release`. The reply starts with it, or follows it."""

    def __init__(self, reply, after=""):
        self.reply = reply
        self.after = after
        self.reached = threading.Event()
        self.abandoned = threading.Event()  # The client hung up while it waited.
        self._released = threading.Event()
        self._wakers = set()

    def release(self):
        self._released.set()
        for wake in list(self._wakers):
            wake()

    async def wait(self):
        loop, released = asyncio.get_running_loop(), asyncio.Event()
        self._wakers.add(wake := lambda: loop.call_soon_threadsafe(released.set))
        self.reached.set()
        try:
            if not self._released.is_set():
                await released.wait()
        except asyncio.CancelledError:
            self.abandoned.set()
            raise
        finally:
            self._wakers.discard(wake)


class ModelStandIn(StandIn):
    key = "sk-stand-in-7c1d09e4b2"

    def __init__(self):
        super().__init__()
        self.requests = []  # Those that were accepted, and not made to fail.
        self.refusals = []
        self.failed = []  # How each request that was made to fail did.
        self.context_limit = 4_000_000  # In characters.
        self.capacity = None  # Calls at a time. The rest get 429, with `retry_after`.
        self.retry_after = 2
        self.hides_long_text = False  # Before a call, as current models do.
        self.names_blocks = True  # In its errors, which another maker's server may not.
        self.cache = Cache()
        self.usages = []  # Of each request that was answered.
        self._running = 0
        self._rules = []
        self._faults = deque()
        self._paused = set()
        self.app.router.add_post("/v1/messages", self._messages)

    @property
    def settings(self):
        return {"ANTHROPIC_API_KEY": self.key, "ANTHROPIC_BASE_URL": self.url}

    def on(self, trigger, *replies):
        self._rules.append((trigger, replies))

    def fail(self, how, times=1, retry_after=None):
        assert isinstance(how, int) or how in (*MID_STREAM, "spend cap"), how
        self._faults.extend([(how, retry_after)] * times)

    def recover(self):
        self._faults.clear()

    def summary(self):
        seen = [f"  {request.text!r} {request.results}"[:400] for request in self.requests[-10:]]
        return "\n".join(["The model's last requests:", *seen, f"Refused: {self.refusals}"])

    async def _messages(self, http):
        if self.capacity is not None and self._running >= self.capacity:
            await http.read()
            return await self._fault(http, 429, self.retry_after)
        self._running += 1
        try:
            return await self._answer(http)
        finally:
            self._running -= 1

    async def _answer(self, http):
        try:
            body = await self._read(http)
            prompt = rules.check(body, self.context_limit, self._paused)
        except Invalid as invalid:
            if invalid.details and not self.names_blocks:
                return self._refuse(invalid.status, "Could not process the request.")
            return self._refuse(invalid.status, str(invalid), invalid.details)
        if self._faults:
            return await self._fault(http, *self._faults.popleft())
        request = Request(body)
        self.requests.append(request)
        self.notify()
        try:
            blocks, stop_reason, held = await self._resolve(self._scripted(request), request)
        except Exception:
            return self._refuse(400, f"The test's script failed: {traceback.format_exc()}")
        usage = self.cache.usage(body["model"], prompt)
        content = [prompt.append("assistant", _complete(block, prompt)) for block in blocks]
        if stop_reason == "pause_turn":
            self._paused.add(prompt.digest)
        self.usages.append(usage | {"output_tokens": len(json.dumps(content)) // 4})
        response = await self._open(http)
        with suppress(ConnectionError):
            for event in events(body["model"], content, stop_reason, usage, held):
                await (event.wait() if isinstance(event, Held) else self._send(response, event))
        return response

    async def _read(self, http):
        return rules.read(http.headers, await http.read(), self.key)

    async def _open(self, http, kind="text/event-stream; charset=utf-8"):
        response = web.StreamResponse(headers={"content-type": kind})
        await response.prepare(http)
        return response

    async def _send(self, response, event):
        await response.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def _refuse(self, status, message, details=None):
        self.refusals.append(message)
        self.notify()
        body = _error(status, message)
        body["error"] |= {"details": details} if details else {}
        return web.json_response(body, status=status)

    def _scripted(self, request):
        position = 0  # How many replies there have been since someone last wrote.
        for message in reversed(request.body["messages"]):
            if message["role"] == "assistant":
                position += 1
            elif said := text_of(message["content"]):
                replies = next((r for trigger, r in self._rules[::-1] if trigger in said), ())
                if position < len(replies):
                    return replies[position]
                break
        if request.results and not request.text:
            return "Result: " + "\n".join(request.results)
        return f"You said: {request.text}"

    async def _resolve(self, reply, request):
        held = None
        while callable(reply) or isinstance(reply, Held):
            if isinstance(reply, Held):
                held, reply = reply, reply.reply
            else:
                reply = await asyncio.to_thread(reply, request)
        if isinstance(reply, Stopped):
            parts, stop_reason = list(reply.blocks), reply.stop_reason
        else:
            parts = list(reply) if isinstance(reply, list) else [reply]
            calls = any(not isinstance(p, str) and p["type"] == "tool_use" for p in parts)
            stop_reason = "tool_use" if calls else "end_turn"
        first = parts[0] if parts and isinstance(parts[0], str) else ""
        if held and not first.startswith(held.after):
            parts.insert(0, held.after)
        blocks = [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]
        if self.hides_long_text and stop_reason == "tool_use":
            blocks = [thought() if len(b.get("text", "")) > LONGEST_NOTE else b for b in blocks]
        return [thought(), *blocks], stop_reason, held

    async def _fault(self, http, how, retry_after):
        self.failed.append(how)
        self.notify()
        if how == "spend cap":
            body = _error(429, "This organization has used up its month.")
            body["error"]["details"] = {"error_code": "enforced_spend_limit_reached"}
            return web.json_response(body, status=429)
        if isinstance(how, int):
            headers = {} if retry_after is None else {"retry-after": str(retry_after)}
            return web.json_response(_error(how, "Made to fail."), status=how, headers=headers)
        response = await self._open(http)
        content = [{"type": "text", "text": "An answer that breaks"}]
        for event in events("any", content, None, {"input_tokens": 1}, None):
            if event["type"] == "content_block_stop":
                break
            await self._send(response, event)
        if how == "overloaded mid-stream":
            await self._send(response, _error(529, "Overloaded"))
        elif how == "dropped":
            http.transport.close()
        elif how == "stalled":
            await asyncio.Event().wait()
        return response


def _error(status, message):
    kind = ERROR_TYPES.get(status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _complete(block, prompt):
    if block["type"] == "thinking":
        return {"type": "thinking", "thinking": "", "signature": prompt.sign()}
    if block["type"] == "tool_use":
        return {"id": f"toolu_{uuid.uuid4().hex[:24]}", **block}
    return block


def pieces_of(text):
    size = max(8, len(text) // 4)
    return [text[start : start + size] for start in range(0, len(text), size)]


def events(model, content, stop_reason, usage, held):
    """The stream's events, with `held` at the place to wait."""
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message |= {"model": model, "content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": message}
    yield {"type": "ping"}
    if held and not held.after:
        yield held
    for index, block in enumerate(content):
        if block["type"] == "thinking":
            empty, kind, key = {"signature": ""}, "signature_delta", "signature"
            pieces = [block["signature"]]
        elif block["type"] == "text":
            empty, kind, key = {"text": ""}, "text_delta", "text"
            pieces = pieces_of(block["text"])
            if held and held.after and index == 1:
                pieces = [held.after, held, *pieces_of(block["text"].removeprefix(held.after))]
        elif block["type"] == "web_search_tool_result":
            empty, pieces = {}, []
        else:
            empty, kind, key = {"input": {}}, "input_json_delta", "partial_json"
            arguments = json.dumps(block["input"]) if block["input"] else ""
            if stop_reason == "max_tokens" and block is content[-1]:
                arguments = arguments[: len(arguments) // 2]
            pieces = ["", *pieces_of(arguments)]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for piece in pieces:
            delta = {"type": kind, key: piece}
            event = {"type": "content_block_delta", "index": index, "delta": delta}
            yield held if piece is held else event
        yield {"type": "content_block_stop", "index": index}
    spent = {"output_tokens": len(json.dumps(content)) // 4}
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": spent}
    yield {"type": "message_stop"}
