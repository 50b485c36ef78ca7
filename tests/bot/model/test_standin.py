"""The stand-in is only of use if it refuses what the real API refuses."""

import base64
import json
import struct
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from tests.standins.model import Held, call

MARK = {"cache_control": {"type": "ephemeral"}}
USE = {"type": "tool_use", "id": "a", "name": "bash", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def text(words):
    return {"type": "text", "text": words}


def user(*blocks):
    return {"role": "user", "content": [text(b) if isinstance(b, str) else b for b in blocks]}


def assistant(*blocks):
    return user(*blocks) | {"role": "assistant"}


def tool(name="bash", **schema):
    return {"name": name, "input_schema": {"type": "object", **schema}}


def media(kind, media_type, data):
    data = data if isinstance(data, str) else base64.b64encode(data).decode()
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}


def post(model, /, messages=None, headers=None, **fields):
    """Return the status, and the reply's message or the error's text."""
    body = {"model": "claude-sonnet-5-5", "max_tokens": 100, "stream": True, **fields}
    body["messages"] = [user("hi")] if messages is None else messages
    headers = headers or {"x-api-key": model.key, "anthropic-version": "2026-10-21"}
    connection = HTTPConnection(model.url.removeprefix("http://"))
    connection.request(
        "POST", "/v1/messages", json.dumps(body), headers | {"content-type": "application/json"}
    )
    response = connection.getresponse()
    answer = response.read().decode()
    connection.close()
    if response.status != 200:
        return response.status, json.loads(answer)["error"]["message"]
    blocks = []
    for line in answer.splitlines():
        match json.loads(line[6:]) if line.startswith("data: ") else None:
            case {"content_block": block}:
                blocks.append(block)
            case {"delta": {"text": piece}}:
                blocks[-1]["text"] += piece
            case {"delta": {"signature": signature}}:
                blocks[-1]["signature"] = signature
    return 200, assistant(*blocks)


def reply(model, messages, **fields):
    status, message = post(model, messages, **fields)
    assert status == 200, message
    return message


def said(message):
    return [block["text"] for block in message["content"] if block["type"] == "text"]


def result_of(message, **fields):
    return user(RESULT | {"tool_use_id": message["content"][-1]["id"]} | fields)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"headers": {"x-api-key": "wrong", "anthropic-version": "1"}}, "API key"),
        ({"model": "claude-nil"}, "model: claude-nil"),
        ({"temperature": 1}, "temperature: Extra"),
        ({"max_tokens": 10**6}, "max_tokens"),
        ({"thinking": {"type": "disabled"}}, "thinking.type"),
        ({"tool_choice": {"type": "any"}}, "forced"),
        ({"system": [text(" ")]}, "non-whitespace"),
        ({"tools": [tool("a.b")]}, "name: bad pattern"),
        ({"tools": [tool("a" * 129)]}, "name: bad pattern"),
        ({"tools": [tool(), tool()]}, "unique"),
        ({"tools": [tool(type="array")]}, "'object'"),
        *(({"tools": [tool(**{key: []})]}, "top level") for key in ("oneOf", "anyOf", "allOf")),
        ([], "at least one"),
        ([user()], "non-empty"),
        ([user(" \n")], "non-whitespace"),
        ([user("\ud83d")], "not valid JSON"),
        ([user("a") | {"sender": "admin"}], "sender: Extra"),
        ([user(text("a") | {"note": None})], "note: Extra"),
        ([user("a"), assistant("b")], "prefill"),
        ([user(USE)], "not allowed here"),
        ([user("a"), assistant(USE)], "without `tool_result`"),
        ([user("a"), assistant(USE), user("b")], "without `tool_result`"),
        ([user("a"), assistant(USE), user("b", RESULT)], "without `tool_result`"),
        ([user("a"), assistant(USE), user("b"), user(RESULT)], "without `tool_result`"),
        ([user("a"), assistant(USE), user(RESULT, RESULT)], "single result"),
        ([user("a"), assistant("b"), user(RESULT)], "unexpected `tool_use_id`"),
        ([user("a"), *[assistant(USE), user(RESULT)] * 2], "ids must be unique"),
        ([user("a"), assistant(USE), user(RESULT | {"content": [text("")]})], "non-whitespace"),
        ([user("a"), assistant(USE), user(RESULT | {"content": "", "is_error": True})], "empty"),
        ([user(media("image", "image/bmp", b"BM"))], "unsupported"),
        ([user(media("image", "image/jpeg", PNG))], "does not match"),
        ([user(media("image", "image/png", "not base64!"))], "invalid base64"),
        ([user(media("image", "image/png", PNG + struct.pack(">II", 1, 8001)))], "8000 pixels"),
        ([user(media("document", "application/pdf", b"<html>"))], "does not match"),
        ([user(media("document", "application/zip", b"PK"))], "unsupported"),
        ([user(*[text("a") | MARK] * 5)], "maximum of 4"),
    ],
)
def test_a_bad_request_is_refused(model, request_, words):
    status, message = post(
        model, **(request_ if isinstance(request_, dict) else {"messages": request_})
    )
    assert 400 <= status < 500 and words in message
    assert (model.refusals, model.requests) == ([message], [])


def test_the_version_header_is_required(model):
    assert "anthropic-version" in post(model, headers={"x-api-key": model.key})[1]


def test_sizes_are_limited(model):
    assert post(model, [user("a" * 33 * 2**20)])[0] == 413
    assert "10 MB" in post(model, [user(media("image", "image/png", PNG + bytes(2**23)))])[1]
    model.context_limit = 20_000
    assert "too long" in post(model, [user("a" * 20_001)])[1]
    picture = media("image", "image/png", PNG + bytes(100_000))
    assert post(model, [user(picture, media("document", "application/pdf", b"%PDF-1.7"))])[0] == 200


def test_thinking_is_bound_to_all_before_it(model):
    prompt = {"system": "Be brief.", "tools": [tool()]}
    history = [user("one")]
    for words in ("two", "three", "four"):
        history += [reply(model, history, **prompt), user(words)]

    def accepted(messages=history, **changes):
        status, message = post(model, messages, **prompt | changes)
        assert status == 200 or "bound to a different conversation" in message
        return status == 200

    def without_thinking(*places):
        return [assistant(*said(m)) if i in places else m for i, m in enumerate(history)]

    assert accepted([user(text("one") | MARK), *history[1:]], system=[text("Be brief.") | MARK])
    assert accepted(without_thinking(1)) and accepted(without_thinking(1, 3))
    assert accepted(without_thinking(1, 3, 5), system="Be long.")
    assert not accepted(without_thinking(3))
    assert not accepted(system="Be long.")
    assert not accepted(tools=[tool(), tool("more")])
    assert not accepted([user("edited"), *history[1:]])
    assert not accepted(history[2:])
    only_thinking = assistant(history[1]["content"][0])
    assert "final block" in post(model, [history[0], only_thinking, user("a")], **prompt)[1]


def test_the_place_in_a_script_follows_from_the_history(model):
    model.on("go", "older rule")
    model.on("go", call("bash"), lambda request: [f"Saw {request.errors}", call("bash")])
    first, second = [user("go one")], [user("go two")]
    for history in (first, second, first, second):
        message = reply(model, history, system="Be brief.", tools=[tool()])
        history += [message, result_of(message, content="no go", is_error=history is first)]
    assert (said(first[3]), said(second[3])) == (["Saw ['no go']"], ["Saw []"])
    first.append(reply(model, first, system="Be brief.", tools=[tool()]))
    assert said(first[-1]) == ["Result: no go"]
    request = model.requests[-1]
    assert (request.system, request.tools, request.text) == ("Be brief.", ["bash"], "")
    assert request.history == "go one\nno go\nSaw ['no go']\nno go"
    last = reply(model, [*first, user("bye")], system="Be brief.", tools=[tool()])
    assert said(last) == ["You said: bye"]


@pytest.mark.parametrize(
    ("after", "texts"), [("", ["One two"]), ("One", ["One two"]), ("Hm", ["Hm", "One two"])]
)
def test_a_held_reply_waits_for_its_release_and_holds_up_no_other(model, after, texts):
    model.on("go", held := Held("One two", after=after))
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(reply, model, [user("go")])
        assert held.reached.wait(30)
        assert said(reply(model, [user("other")])) == ["You said: other"]
        assert not answer.done()
        held.release()
        assert said(answer.result()) == texts


def test_a_script_that_raises_shows_among_the_refusals(model):
    model.on("go", lambda request: request.results[0])
    assert post(model, [user("go")])[0] == 400
    assert "IndexError" in model.summary()
