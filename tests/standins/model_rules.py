"""What the Messages API refuses."""

import base64
import hashlib
import json
import re
import struct
import uuid
from itertools import groupby

MODELS = {"claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-5-5", "claude-fable-5-2"}
OTHER_MODEL = "local-model"  # As on another maker's server, which knows nothing of caching.
LIFETIMES = {"5m": 300, "1h": 3600}
MAX_REQUEST_BYTES = 32_000_000
MAX_IMAGE_BYTES = 10 * 2**20
MAX_MEDIA = 100  # Images and pages together.
MEDIA_CHARACTERS = 6_000  # What an image or a PDF takes of the context, whatever its bytes.

MAGIC = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
CONTENT = (str, list)
# For each block: its required fields, and its optional ones.
BLOCKS = {
    "text": ({"text": str}, {"cache_control": dict, "citations": list}),
    "image": ({"source": dict}, {"cache_control": dict}),
    "document": ({"source": dict}, {"cache_control": dict, "title": str, "context": str}),
    "tool_use": ({"id": str, "name": str, "input": dict}, {"cache_control": dict}),
    "tool_result": (
        {"tool_use_id": str},
        {"content": CONTENT, "is_error": bool, "cache_control": dict},
    ),
    "thinking": ({"thinking": str, "signature": str}, {}),
}
ALLOWED = {
    "system": {"text"},
    "user": {"text", "image", "document", "tool_result"},
    "assistant": {"text", "tool_use", "thinking"},
    "tool_result": {"text", "image", "document"},
}


class Invalid(Exception):
    def __init__(self, message, status=400, details=None):
        super().__init__(message)
        self.status = status
        self.details = details


def require(condition, message, status=400):
    if not condition:
        raise Invalid(message, status)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Prompt:
    """A running hash of a request, which thinking is signed with and the cache is keyed by."""

    def __init__(self):
        self.digest = ""
        self.size = 0
        self.prefixes = []  # The digest and size after each block.
        self.marks = {}  # Which of those are cache breakpoints, with the lifetime of each.
        self._last_thinking = "none"

    def mark(self, index, control):
        _shape("cache_control", control, {"type": str}, {"ttl": str})
        require(lifetime := LIFETIMES.get(control.get("ttl", "5m")), "cache_control.ttl: bad value")
        in_order = lifetime <= min(self.marks.values(), default=lifetime)
        require(in_order, "a ttl='1h' cache_control block must not come after a ttl='5m' one")
        self.marks[index] = lifetime

    def sign(self):
        return f"{self.digest}.{self._last_thinking}.{uuid.uuid4().hex[:8]}"

    def append(self, role, block):
        if block.get("type") == "thinking":
            self._verify(block)
            return block
        inner = block.get("content")
        for each in [block, *(inner if isinstance(inner, list) else [])]:
            if "cache_control" in each:
                self.mark(len(self.prefixes), each["cache_control"])
        text = json.dumps(_bare(block), sort_keys=True, ensure_ascii=False)
        hashed = f"{self.digest}{role}{text}".encode(errors="replace")
        self.digest = hashlib.sha256(hashed).hexdigest()[:16]
        self.size += len(text)
        self.prefixes.append((self.digest, self.size))
        return block

    def _verify(self, block):
        invalid = "Invalid `signature` in `thinking` block."
        require(block["signature"].count(".") == 2 and not block["thinking"], invalid)
        digest, previous, name = block["signature"].split(".")
        # The first thinking that is sent may have lost its predecessors. No later one may.
        linked = self._last_thinking in ("none", previous)
        bound = f"{invalid} The block is bound to a different conversation."
        require(digest == self.digest and linked, bound)
        self._last_thinking = name


def _bare(block):
    bare = {key: value for key, value in block.items() if key != "cache_control"}
    if isinstance(bare.get("content"), CONTENT):
        bare["content"] = [_bare(inner) for inner in blocks_of(bare["content"])]
    if bare.get("source", {}).get("type") == "base64":
        digest = hashlib.sha256(bare["source"]["data"].encode()).hexdigest()
        bare["source"] = digest.ljust(MEDIA_CHARACTERS)
    return bare


def read(headers, raw, key):
    given = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
    require(given == key, "invalid API key", 401)
    require(headers.get("anthropic-version"), "anthropic-version: header is required")
    require("anthropic-beta" not in headers, "anthropic-beta: unexpected value")
    require(
        headers.get("content-type", "").startswith("application/json"), "content-type: not JSON"
    )
    require(len(raw) <= MAX_REQUEST_BYTES, "Request exceeds the maximum size", 413)
    try:
        body = json.loads(raw)
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()  # Half a surrogate, or NaN.
    except ValueError:
        raise Invalid("The request body is not valid JSON") from None
    return body


def check(body, context_limit, paused):
    """Return the request's Prompt. `paused` holds the digests that may end with the assistant."""
    optional = {"system": CONTENT, "tools": list, "stream": bool, "stop_sequences": list}
    optional |= dict.fromkeys(
        ("cache_control", "metadata", "output_config", "thinking", "tool_choice"), dict
    )
    _shape("body", body, {"model": str, "max_tokens": int, "messages": list}, optional)
    require(body["model"] in {*MODELS, OTHER_MODEL}, f"model: {body['model']}", 404)
    require(0 < body["max_tokens"] <= 128_000, "max_tokens: out of range")
    require(body.get("stream"), "stream: the stand-in only streams")
    thinking, choice = body.get("thinking", {}), body.get("tool_choice", {})
    require(thinking.get("type", "adaptive") == "adaptive", "thinking.type: not supported")
    require(choice.get("type", "auto") in ("auto", "none"), "tool_choice: cannot be forced")
    tools, system, messages = body.get("tools", []), body.get("system") or [], body["messages"]
    _tools(tools)
    _content("system", system, "system")
    _messages(messages)
    _media(messages)

    prompt = Prompt()
    for tool in tools:
        prompt.append("tool", tool)
    for message in [{"role": "system", "content": system}, *messages]:
        for block in blocks_of(message["content"]):
            prompt.append(message["role"], block)
    if "cache_control" in body:
        prompt.mark(len(prompt.prefixes) - 1, body["cache_control"])
    require(body["model"] != OTHER_MODEL or not prompt.marks, "cache_control: unknown field")
    require(len(prompt.marks) <= 4, "A maximum of 4 blocks with cache_control may be provided")
    prefill = messages[-1]["role"] == "assistant" and prompt.digest not in paused
    require(not prefill, "This model does not support assistant message prefill")
    too_long = f"prompt is too long: {prompt.size // 4} tokens > {context_limit // 4} maximum"
    require(prompt.size <= context_limit, too_long)
    return prompt


def _shape(where, value, required, optional):
    require(isinstance(value, dict), f"{where}: Input should be an object")
    for name in required:
        require(name in value, f"{where}.{name}: Field required")
    for name, field in value.items():
        kind = required.get(name) or optional.get(name)
        require(kind, f"{where}.{name}: Extra inputs are not permitted")
        require(isinstance(field, kind), f"{where}.{name}: Input has the wrong type")


def _tools(tools):
    for i, tool in enumerate(tools):
        where = f"tools.{i}"
        if tool.get("type") == "web_search_20250305":
            _shape(
                where, tool, {"type": str, "name": str}, {"max_uses": int, "cache_control": dict}
            )
            require(tool["name"] == "web_search", f"{where}.name: should be 'web_search'")
            continue
        optional = {"description": str, "cache_control": dict, "strict": bool, "type": str}
        _shape(where, tool, {"name": str, "input_schema": dict}, optional)
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]), f"{where}.name: bad pattern")
        schema = tool["input_schema"]
        combined = {"oneOf", "anyOf", "allOf"} & schema.keys()
        require(not combined, f"{where}.input_schema: no oneOf, allOf or anyOf at the top level")
        require(schema.get("type") == "object", f"{where}.input_schema.type: should be 'object'")
    require(len({tool["name"] for tool in tools}) == len(tools), "tools: names must be unique")


def _messages(messages):
    require(messages, "messages: at least one message is required")
    for i, message in enumerate(messages):
        where = f"messages.{i}"
        _shape(where, message, {"role": str, "content": CONTENT}, {})
        require(message["role"] in ("user", "assistant"), f"{where}.role: unexpected role")
        require(message["content"], f"{where}: all messages must have non-empty content")
        _content(f"{where}.content", message["content"], message["role"])
        last = blocks_of(message["content"])[-1]
        require(last["type"] != "thinking", f"{where}: the final block cannot be `thinking`")

    open_calls, seen = [], set()
    for _, turn in groupby(messages, lambda message: message["role"]):  # The API joins these.
        blocks = [block for message in turn for block in blocks_of(message["content"])]
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(set(results) <= set(open_calls), "unexpected `tool_use_id` in `tool_result` blocks")
        require(len(set(results)) == len(results), "each `tool_use` must have a single result")
        leading = {block.get("tool_use_id") for block in blocks[: len(open_calls)]}
        require(leading == set(open_calls), "`tool_use` without `tool_result` immediately after")
        open_calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for call_id in open_calls:
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", call_id), "`tool_use` id: bad pattern")
            require(call_id not in seen, "`tool_use` ids must be unique")
            seen.add(call_id)
    require(not open_calls, "`tool_use` without `tool_result` immediately after")


def _content(path, content, holder):
    for i, block in enumerate(blocks_of(content)):
        where = f"{path}.{i}"
        kind = block.get("type") if isinstance(block, dict) else None
        require(kind in ALLOWED[holder], f"{where}: a {kind} block is not allowed here")
        required, optional = BLOCKS[kind]
        _shape(where, block, {"type": str, **required}, optional)
        if kind == "text":
            require(block["text"].strip(), f"{where}: text blocks must contain non-whitespace text")
        elif kind == "tool_result":
            inner = block.get("content", "")
            require(inner or not block.get("is_error"), f"{where}: an error cannot be empty")
            if isinstance(inner, list):
                _content(f"{where}.content", inner, "tool_result")
                only_text = f"{where}: all content must be type `text` if `is_error` is true"
                is_text = all(each["type"] == "text" for each in inner)
                require(is_text or not block.get("is_error"), only_text)
        elif kind in ("image", "document"):
            _source(f"{where}.source", kind, block["source"])


def _source(where, kind, source):
    _shape(where, source, {"type": str, "media_type": str, "data": str}, {})
    media_type = source["media_type"]
    if (kind, source["type"], media_type) == ("document", "text", "text/plain"):
        require(source["data"], f"{where}.data: cannot be empty")
        return
    magic = MAGIC if kind == "image" else {"application/pdf": rb"%PDF-"}
    require(source["type"] == "base64" and media_type in magic, f"{where}.media_type: unsupported")
    require(kind != "image" or len(source["data"]) <= MAX_IMAGE_BYTES, f"{where}: exceeds 10 MB")


def _files(path, content):
    for i, block in enumerate(blocks_of(content)):
        if block["type"] == "tool_result":
            yield from _files(f"{path}.{i}.content", block.get("content", []))
        elif block.get("source", {}).get("type") == "base64":
            try:
                data = base64.b64decode(block["source"]["data"], validate=True)
            except ValueError:
                raise Invalid(f"{path}.{i}.source.data: invalid base64") from None
            yield f"{path}.{i}", block["source"]["media_type"], data


def _media(messages):
    files = [
        f for i, m in enumerate(messages) for f in _files(f"messages.{i}.content", m["content"])
    ]
    images = {path: data for path, kind, data in files if kind in MAGIC}
    pdfs = {path: data for path, kind, data in files if kind not in MAGIC}

    def refuse(paths, message, code="media_processing_failed", **more):
        if paths:
            details = {"error_code": code, "paths": paths, **more}
            raise Invalid(f"{paths[0]}.source.base64.data: {message}", details=details)

    unlike = [path for path, kind, data in files if not re.match(MAGIC.get(kind, b"%PDF-"), data)]
    refuse(unlike, "the data does not match its media type")
    locked = [path for path, data in pdfs.items() if b"/Encrypt" in data]
    refuse(locked, "The PDF specified is password protected.")
    side = 2000 if len(images) > 20 else 8000
    large = [path for path, data in images.items() if _longest_side(data) > side]
    code = "image_dimensions_too_large"
    refuse(large, f"an image exceeds {side} pixels", code, max_side_length_pixels=side)
    pages = sum(len(re.findall(rb"/Type\s*/Page\b", data)) for data in pdfs.values())
    counted = f"too much media: {pages} document pages + {len(images)} images > {MAX_MEDIA}"
    require(pages + len(images) <= MAX_MEDIA, counted)


def _longest_side(data):
    """Of a PNG only."""
    return max(struct.unpack(">II", data[16:24])) if data[12:16] == b"IHDR" and data[23:] else 0
