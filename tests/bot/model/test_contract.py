"""What every provider does alike, each against the stand-in of its protocol."""

import base64
import os
from contextlib import ExitStack

import pytest

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings
from selfwright_bot.model import limiter
from selfwright_bot.model.connect import connect as connect_to
from selfwright_bot.model.protocol import ContextFull, StopReason
from tests.standins.chat_completions import ChatCompletionsStandIn
from tests.standins.clouds import BedrockStandIn, FoundryStandIn, VertexStandIn
from tests.standins.model import ModelStandIn, Stopped, call
from tests.support.model_talk import ATTEMPTS, Conversation

STAND_INS = {
    "anthropic": lambda folder: ModelStandIn(),
    "bedrock": lambda folder: BedrockStandIn(),
    "vertex": VertexStandIn,
    "foundry": lambda folder: FoundryStandIn(),
    "openai": lambda folder: ChatCompletionsStandIn(),
    "deepseek": lambda folder: ChatCompletionsStandIn("deepseek"),
    "gemini": lambda folder: ChatCompletionsStandIn("gemini"),
}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}


@pytest.fixture(autouse=True)
def _no_live_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            ("AWS_", "GOOGLE_", "CLOUD_ML_", "ANTHROPIC_", "OPENAI_", "SELFWRIGHT_")
        ):
            monkeypatch.delenv(name)


@pytest.fixture
async def connect(tmp_path, monkeypatch):
    """Returns a new stand-in, and a conversation with it."""
    monkeypatch.setattr(limiter, "PAUSES", (0,) * len(limiter.PAUSES))
    models = []

    def connect(kind, **changed):
        server = stack.enter_context(STAND_INS[kind](tmp_path))
        for name, value in (
            {"SELFWRIGHT_MODEL": "claude-sonnet-5-5"} | server.settings | changed
        ).items():
            monkeypatch.setenv(name, value)
        models.append(connect_to(Settings().model, Settings()))
        return server, Conversation(models[-1])

    with ExitStack() as stack:
        yield connect
        for model in models:
            await model.close()


@pytest.fixture(params=STAND_INS)
def pair(request, connect):
    return connect(request.param)


async def test_text_streams_and_is_counted(pair):
    server, conversation = pair
    step = await conversation.say("grüße 🎉, a longer line")
    assert (step.stop, step.text) == (StopReason.DONE, "You said: grüße 🎉, a longer line")
    assert len(conversation.shown) > 1 and conversation.shown[-1] == step.text
    assert step.usage.prompt > 10 and step.usage.output > 1
    assert (server.requests[0].system, server.requests[0].tools) == ("Be brief.", ["bash"])


async def test_calls_go_round_with_their_reasoning_and_images(pair):
    server, conversation = pair
    server.on("list", ["Looking.", call("bash", command="ls -l"), call("bash")], call("bash", n=3))
    step = await conversation.say([{"type": "text", "text": "list it"}, IMAGE])
    assert (step.stop, step.text) == (StopReason.TOOLS, "Looking.")
    assert [each["input"] for each in step.calls] == [{"command": "ls -l"}, {}]
    assert (await conversation.answer("a.txt")).calls[0]["input"] == {"n": 3}
    assert server.requests[-1].results == ["a.txt", "a.txt"]
    assert (await conversation.answer([IMAGE])).stop is StopReason.DONE
    assert str(server.requests[-1].body).count(PNG) == 2
    assert (await conversation.say("thanks")).stop is StopReason.DONE
    assert not server.refusals and "not kept" not in str(getattr(server, "bodies", ""))


@pytest.mark.parametrize(
    ("reply", "stop"),
    [
        (Stopped("end_turn", call("bash", command="ls")), StopReason.TOOLS),
        (Stopped("tool_use", "No call."), StopReason.DONE),
        (Stopped("eos", "Done."), StopReason.DONE),
        (Stopped("MAX_TOKENS", "So far"), StopReason.CUT_OFF),
        (Stopped("max_tokens", call("bash", command="rm -r /tmp/x")), StopReason.CUT_OFF),
        (Stopped("refusal", "Sure, first"), StopReason.DECLINED),
    ],
)
@pytest.mark.parametrize("kind", ["anthropic", "openai"])
async def test_a_call_is_run_if_it_is_whole_whatever_the_label(connect, kind, reply, stop):
    server, conversation = connect(kind)
    server.on("go", reply)
    step = await conversation.say("go")
    assert (step.stop, bool(step.calls)) == (stop, stop is StopReason.TOOLS)


async def test_a_passing_failure_is_retried_and_no_text_is_doubled(pair):
    server, conversation = pair
    for how in ("overloaded mid-stream", "dropped", "early end", 429, 500, 529):
        server.fail(how)
        assert (await conversation.say("hi")).text == conversation.shown[-1] == "You said: hi"
        assert server.failed[-1] == how
    server.fail(500, times=ATTEMPTS)
    assert "HTTP 500" in await conversation.error()


async def test_lasting_failures_say_what_to_do(pair):
    server, conversation = pair
    server.fail("spend cap")
    assert "billing" in await conversation.error()
    server.context_limit = 10
    assert "/new" in await conversation.error(ContextFull)
    server.key = "another"
    assert "refused the key; check" in await conversation.error()


@pytest.mark.parametrize("first", ["anthropic", "openai", "gemini"])
@pytest.mark.parametrize("second", ["anthropic", "openai", "deepseek", "gemini"])
async def test_a_conversation_goes_on_with_another_provider_in_mid_turn(connect, first, second):
    server, conversation = connect(first)
    server.on("list", call("bash", command="ls"))
    step = await conversation.say("list it")
    conversation.messages[-1]["content"] = [step.calls[0] | {"id": "functions.bash:0" * 3}]
    conversation.model = connect(second)[1].model
    assert (await conversation.answer("a.txt")).text == "Result: a.txt"


@pytest.mark.parametrize(
    ("kind", "unset", "named"),
    [
        ("openai", {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}, "OPENAI_API_KEY"),
        ("openai", {"OPENAI_BASE_URL": "localhost:8080"}, "OPENAI_BASE_URL"),
        ("openai", {"OPENAI_BASE_URL": "http://127.0.0.256:8080/v1"}, "OPENAI_BASE_URL"),
        ("openai", {"OPENAI_BASE_URL": "http://127.0.0.1:80800/v1"}, "OPENAI_BASE_URL"),
        ("openai", {"SELFWRIGHT_MODEL": "openai:"}, "id after openai:"),
        ("bedrock", {"AWS_REGION": "", "AWS_CONFIG_FILE": os.devnull}, "AWS_REGION"),
        ("vertex", {"ANTHROPIC_VERTEX_PROJECT_ID": ""}, "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("foundry", {"ANTHROPIC_FOUNDRY_API_KEY": ""}, "ANTHROPIC_FOUNDRY_API_KEY"),
    ],
)
async def test_a_missing_setting_is_named(connect, kind, unset, named):
    with pytest.raises(CannotStart, match=named):
        connect(kind, **unset)


async def test_a_cloud_with_no_credentials_says_so(connect, tmp_path):
    _, conversation = connect("vertex", GOOGLE_APPLICATION_CREDENTIALS=str(tmp_path / "none"))
    assert "check the Google credentials" in await conversation.error()
