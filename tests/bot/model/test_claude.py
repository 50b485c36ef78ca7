import asyncio
import copy
import json
import socket
import traceback

import pytest
from aiohttp import web

from selfwright_bot.domain.usage import Usage
from selfwright_bot.model import failures, limiter
from selfwright_bot.model.claude import Anthropic
from selfwright_bot.model.protocol import (
    ContextFull,
    ModelError,
    Request,
    StaleThinking,
    Step,
    StopReason,
    Unacceptable,
)
from tests.standins.model import Held, Stopped, call, thought
from tests.standins.server import StandIn
from tests.support.model_talk import ATTEMPTS, TOOLS, Conversation, kinds

NAME = "claude-sonnet-5-5"


@pytest.fixture
async def connect(model, monkeypatch):
    monkeypatch.setattr(limiter, "PAUSES", (0,) * len(limiter.PAUSES))
    clients = []

    def connect(key=model.key, url=model.url, name=NAME, **more):
        clients.append(Anthropic(key, url, name, **more))
        return Conversation(clients[-1])

    yield connect
    for client in clients:
        await client.close()


@pytest.fixture
def conversation(connect):
    return connect()


@pytest.fixture
def other_server():
    """A server that answers with whatever is in `response`."""

    async def answer(request):
        server.headers = request.headers
        return web.Response(**server.response)

    server = StandIn()
    server.app.router.add_post("/v1/messages", answer)
    with server:
        yield server


def stream(*events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return {"text": text, "content_type": "text/event-stream"}


def start(index=0, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def delta(**fields):
    return {"type": "content_block_delta", "index": 0, "delta": fields}


def end(reason):
    return {"type": "message_delta", "delta": {"stop_reason": reason}}


async def test_text_streams_as_all_of_it_so_far(conversation):
    step = await conversation.say("grüße 🎉, a longer line")
    assert step.stop is StopReason.DONE
    assert step.content[-1] == {"type": "text", "text": "You said: grüße 🎉, a longer line"}
    assert len(conversation.shown) > 1 and conversation.shown[-1] == step.content[-1]["text"]
    assert all(conversation.shown[-1].startswith(shown) for shown in conversation.shown)


async def test_calls_and_thinking_go_round_and_are_accepted_back(model, conversation):
    model.on("list", ["Looking.", call("bash", command="ls -l"), call("bash")])
    step = await conversation.say("list it")
    assert step.stop is StopReason.TOOLS
    assert kinds(step) == ["thinking", "text", "tool_use", "tool_use"]
    assert [block["input"] for block in step.content[2:]] == [{"command": "ls -l"}, {}]
    assert (await conversation.answer("a.txt")).content[-1]["text"] == "Result: a.txt\na.txt"


async def test_only_fields_that_every_server_knows_are_sent(model, conversation):
    await conversation.say("hello")
    await conversation.model.step(Request(conversation.messages[:1], [" "]), print)
    least = {"model", "max_tokens", "stream", "messages"}
    assert [set(request.body) for request in model.requests] == [least | {"system", "tools"}, least]


async def test_another_makers_model_gets_no_cache_marks(model, connect):
    model.on("list", call("bash", command="ls"))
    conversation = connect(name="local-model")
    await conversation.say("list it")
    assert (await conversation.answer("a.txt")).text == "Result: a.txt"
    assert not model.refusals


async def test_the_callers_messages_are_left_alone(conversation):
    await conversation.say("one")
    conversation.messages.append({"role": "user", "content": [{"type": "text", "text": "two"}]})
    before = copy.deepcopy((conversation.messages, TOOLS))
    await conversation.step()
    conversation.messages.pop()
    assert before == (conversation.messages, TOOLS)


async def test_each_step_reads_all_of_the_last_from_the_cache(model, connect, conversation):
    model.on("many", [call("bash", n=n) for n in range(15)])
    first = (await conversation.say("many " * 100)).usage
    second = (await conversation.answer("ok")).usage
    third = (await conversation.say("thanks")).usage
    assert first.cache_read == 0 and first.cache_write > 100 and first.output > 1
    assert second.cache_read == first.cache_write
    assert third.cache_read == second.cache_read + second.cache_write
    assert 0 < (await connect().say("another conversation")).usage.cache_read < first.cache_write


@pytest.mark.parametrize(
    ("reply", "stop", "kept"),
    [
        (Stopped("end_turn"), StopReason.DONE, []),
        (Stopped("end_turn", " \n"), StopReason.DONE, []),
        (
            Stopped("end_turn", "a", call("bash")),
            StopReason.TOOLS,
            ["thinking", "text", "tool_use"],
        ),
        (Stopped("stop_sequence", "a"), StopReason.DONE, ["thinking", "text"]),
        (Stopped("not_yet_invented", "a"), StopReason.DONE, ["thinking", "text"]),
        (Stopped("tool_use", "a"), StopReason.DONE, ["thinking", "text"]),
        (Stopped("refusal", "Sure, first"), StopReason.DECLINED, []),
        (Stopped("max_tokens", call("bash", command="rm -r /tmp/x")), StopReason.CUT_OFF, []),
        (
            Stopped("max_tokens", "a", thought(), call("bash")),
            StopReason.CUT_OFF,
            ["thinking", "text"],
        ),
        (
            Stopped("max_tokens", call("bash"), thought(), "a"),
            StopReason.CUT_OFF,
            ["thinking", "text"],
        ),
        (Stopped("model_context_window_exceeded", "a"), StopReason.FULL, ["thinking", "text"]),
        (["\n\n", thought(), call("bash")], StopReason.TOOLS, ["thinking", "tool_use"]),
        (
            ["a", thought(), call("bash")],
            StopReason.TOOLS,
            ["thinking", "text", "thinking", "tool_use"],
        ),
    ],
)
async def test_every_stop_leaves_a_conversation_that_can_go_on(
    model, conversation, reply, stop, kept
):
    model.on("go", reply)
    await conversation.say("before")
    step = await conversation.say("go")
    assert (step.stop, kinds(step)) == (stop, kept)
    await (conversation.answer("ok") if stop is StopReason.TOOLS else conversation.say("after"))
    assert (await conversation.say("and on")).stop is StopReason.DONE


async def test_a_paused_step_is_resumed_by_asking_again(model, conversation):
    model.on("go", Stopped("pause_turn", "So far."), "The rest.")
    assert (await conversation.say("go")).stop is StopReason.PAUSED
    assert (await conversation.step()).content[-1]["text"] == "The rest."
    assert (await conversation.say("thanks")).stop is StopReason.DONE


async def test_half_a_surrogate_pair_does_not_end_the_conversation(conversation):
    await conversation.say("caf\udce9.txt")
    assert conversation.shown[-1] == "You said: caf?.txt"
    assert (await conversation.say("again")).stop is StopReason.DONE


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("overloaded mid-stream", "overloaded"),
        ("dropped", "breaking off"),
        ("early end", "breaking off"),
        (408, "HTTP 408"),
        (429, "rate limit"),
        (500, "HTTP 500"),
        (529, "overloaded"),
    ],
)
async def test_a_passing_failure_is_retried_but_not_for_ever(model, conversation, how, words):
    model.fail(how, times=ATTEMPTS - 1)
    step = await conversation.say("hi")
    assert step.content[1:] == [{"type": "text", "text": "You said: hi"}]
    assert conversation.shown[-1] == "You said: hi"
    model.fail(how, times=ATTEMPTS + 1)
    assert words in await conversation.error()
    assert len(model.failed) == 2 * ATTEMPTS - 1


def test_a_slow_first_answer_is_not_a_stall():
    assert failures.SILENCE > 90


@pytest.mark.parametrize("limit", ["SILENCE", "LONGEST_ANSWER"])
async def test_a_stall_is_retried_until_patience_ends(model, connect, monkeypatch, limit):
    monkeypatch.setattr(failures, limit, 0.5)
    conversation = connect()
    model.fail("stalled")
    assert (await conversation.say("hi")).stop is StopReason.DONE
    monkeypatch.setattr(limiter, "PATIENCE", 0)
    model.fail("stalled")
    assert "stopped answering" in await conversation.error()


async def test_a_short_retry_after_is_obeyed(model, conversation, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    model.fail(429, retry_after=7)
    await conversation.say("hi")
    assert 7 in pauses


@pytest.mark.parametrize(
    ("how", "retry_after", "words"),
    [
        (429, 3600, "60 minutes"),
        ("spend cap", None, "spend cap"),
        (402, None, "billing"),
        (403, None, "ANTHROPIC_API_KEY"),
        (400, None, "Made to fail"),
    ],
)
async def test_a_lasting_failure_is_not_waited_for(model, conversation, how, retry_after, words):
    model.fail(how, retry_after=retry_after)
    assert words in await conversation.error(Unacceptable if how == 400 else ModelError)


@pytest.mark.parametrize("key", ["sk-wrong", "sk-wrong\n", "“sk-wrong”", ""])
async def test_a_bad_key_is_named_but_not_shown(connect, key):
    sentence = await connect(key=key).error()
    assert "ANTHROPIC_API_KEY" in sentence and "sk-wrong" not in sentence


async def test_an_unknown_model_names_its_setting(connect):
    assert "claude-nil; check SELFWRIGHT_MODEL" in await connect(name="claude-nil").error()


async def test_a_base_url_with_v1_says_to_drop_it(model, connect):
    assert "without /v1" in await connect(url=f"{model.url}/v1").error()


async def test_an_unreachable_server_is_named_without_its_password(connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        sentence = await connect(url=f"http://me:hunter2@{host}/hunter2").error()
    assert host in sentence and "ANTHROPIC_BASE_URL" in sentence and "hunter2" not in sentence


async def test_a_changed_prompt_is_stale_thinking_and_works_without_it(conversation):
    await conversation.say("one")
    conversation.system = "Be thorough."
    await conversation.error(StaleThinking)
    del conversation.messages[1]["content"][0]
    assert (await conversation.step()).stop is StopReason.DONE


async def test_too_much_is_context_full(model, conversation):
    model.fail(413)
    await conversation.error(ContextFull)
    model.context_limit = 10
    await conversation.error(ContextFull)


async def test_cancelling_closes_the_stream(model, conversation):
    model.on("go", held := Held("One, two.", after="One,"))
    task = asyncio.create_task(conversation.say("go"))
    assert await asyncio.to_thread(held.reached.wait, 30)
    task.cancel()
    assert await asyncio.to_thread(held.abandoned.wait, 30)
    await asyncio.wait([task])
    assert task.cancelled() and len(model.requests) == 1


async def test_nothing_comes_from_the_environment(other_server, connect, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-env")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "from-env")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "Authorization: from-env\nX-Other: from-env")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", other_server.url)
    other_server.response = stream(end("end_turn"))
    await connect(url=other_server.url).say("hi")
    assert "from-env" not in str(other_server.headers)
    assert connect(url=None).model._client.base_url.host == "api.anthropic.com"


async def test_a_sparse_server_with_no_usage_or_signature_works(other_server, connect):
    other_server.response = stream(
        {"type": "message_start", "message": {"usage": None}},
        start(0, type="thinking", thinking="Hm."),
        start(1, type="text", text="Hi.", citations=None),
        start(2, type="tool_use", id="1", name="bash", input={"command": "ls"}, extra=1),
        end("tool_use"),
    )
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": ""},
        {"type": "text", "text": "Hi."},
        {"type": "tool_use", "id": "1", "name": "bash", "input": {"command": "ls"}},
    ]
    assert await connect(url=other_server.url).say("hi") == Step(content, StopReason.TOOLS, Usage())


async def test_half_a_pair_is_mended_and_one_that_is_split_between_deltas_is_whole(
    other_server, connect
):
    halves = [delta(text="a \ud83c"), delta(text="\udf89 b \ud83d c")]
    using = start(1, type="tool_use", id="1", name="bash", input={})
    pieces = ['{"a": "\ud83c', '\udf89", "b": "\\ud83d"}']
    arguments = [delta(partial_json=piece) | {"index": 1} for piece in pieces]
    other_server.response = stream(
        start(type="text", text=""), *halves, using, *arguments, end("tool_use")
    )
    conversation = connect(url=other_server.url)
    step = await conversation.say("hi")
    assert conversation.shown == ["a ", "a 🎉 b \ufffd c"] and step.text == conversation.shown[-1]
    assert step.calls[0]["input"] == {"a": "🎉", "b": "\ufffd"}


async def test_a_long_answer_is_not_joined_again_at_each_delta(other_server, connect):
    deltas = [delta(text="twelve more ")] * 10_000
    other_server.response = stream(start(type="text", text=""), *deltas, end("end_turn"))
    conversation = connect(url=other_server.url)
    text = (await conversation.say("hi")).text
    assert len(text) == 120_000 and sum(map(len, conversation.shown)) < 60 * len(text)


@pytest.mark.slow
async def test_a_hundred_people_are_all_answered_by_a_model_that_takes_ten(model, connect):
    model.capacity, model.retry_after = 10, 0.1
    model.on("hello", held := Held("Hello."))
    first = connect()
    people = [Conversation(first.model) for _ in range(100)]
    for each in people:
        each.limiter = first.limiter
    answers = asyncio.gather(*(each.say("hello") for each in people))
    await asyncio.to_thread(model.wait_for, lambda: len(model.failed) >= 90)
    held.release()
    assert [step.text for step in await answers] == ["Hello."] * 100


CALL = start(type="tool_use", id="1", name="bash", input={})


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ({"text": "<h1>Log in</h1>", "content_type": "text/html"}, "no Messages API"),
        ({"status": 307, "headers": {"location": "/elsewhere"}}, "no Messages API"),
        ({"status": 502, "text": "<h1>Bad gateway</h1>"}, "HTTP 502"),
        ({"text": "event: x\ndata: {oops\n\n", "content_type": "text/event-stream"}, "no sense"),
        (stream(delta(text="no such block")), "no sense"),
        (stream(start(type="text", text=5)), "no sense"),
        (stream(CALL, delta(partial_json='{"a": '), end("tool_use")), "no sense"),
        (stream(CALL, delta(partial_json="[1]"), end("tool_use")), "no sense"),
        (stream(CALL, delta(partial_json='{"a": NaN}'), end("tool_use")), "no sense"),
        (stream(CALL, end("schema_enforcement_failed")), "no sense"),
    ],
)
async def test_a_strange_answer_is_a_plain_sentence(other_server, connect, response, words):
    other_server.response = response
    assert words in await connect(url=other_server.url).error()


async def test_a_server_that_quotes_the_key_does_not_leak_it(model, other_server, connect):
    other_server.response = {"status": 400, "text": f"No good. See\nBearer {model.key}."}
    assert "See Bearer [key]" in await connect(url=other_server.url).error(Unacceptable)
    with pytest.raises(ModelError) as caught:
        await connect(url=other_server.url).say("hi")
    assert model.key not in "".join(traceback.format_exception(caught.value))


async def test_a_workspace_is_named_only_if_one_is_set(other_server, connect):
    other_server.response = stream(end("end_turn"))
    for workspace in ("wrkspc_01", ""):
        await connect(url=other_server.url, workspace=workspace).say("hi")
        assert other_server.headers.get("anthropic-workspace-id") == (workspace or None)
