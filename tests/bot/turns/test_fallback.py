import pytest

from selfwright_bot.domain.chat import Attachment, Place
from selfwright_bot.model import limiter, models
from selfwright_bot.model.openai_chat import OpenAIChat
from tests.standins.chat_completions import ChatCompletionsStandIn
from tests.support.small_bot import small_bot

pytestmark = pytest.mark.slow  # The OpenAI SDK starts a process to learn the platform.


@pytest.fixture
def other():
    with ChatCompletionsStandIn("deepseek") as stand_in:
        yield stand_in


@pytest.fixture
async def bot(tmp_path, model, other, monkeypatch):
    monkeypatch.setattr(limiter, "PAUSES", (0,) * len(limiter.PAUSES))
    fallback = OpenAIChat(other.key, f"{other.url}/v1", "openai:gpt-5", "gpt-5")
    async with small_bot(tmp_path, model, fallback=fallback) as bot:
        bot.access.admin_places = lambda: [Place("telegram", "-1")]
        yield bot
    await fallback.close()
    assert not model.refusals and not other.refusals


async def test_the_fallback_takes_over_and_the_admins_hear_of_it(bot, model, other):
    await bot.say("one")
    model.fail("dropped", times=100)
    told, answer = sorted(await bot.say("two"), reverse=True)
    assert told.startswith("claude-sonnet-5-5 is failing, so openai:gpt-5 answers for now.")
    assert answer.count("You said") == 1 and "breaks" not in answer
    failed = len(model.failed)
    assert len(await bot.say("three")) == 1 and len(model.failed) == failed
    assert "one" in other.requests[-1].history


async def test_the_first_model_comes_back(bot, model, other, monkeypatch):
    monkeypatch.setattr(models, "FALLBACK_SECONDS", 0)
    await bot.say("one")
    model.fail("spend cap")
    await bot.say("two")
    await bot.say("three")
    assert (len(model.requests), len(other.requests)) == (2, 1)
    assert "two" in model.requests[-1].history


async def test_a_fault_of_the_request_is_no_outage(bot, model, other):
    model.fail(400)
    [said] = await bot.say("one")
    assert "refused the request" in said and not other.requests


async def test_when_both_fail_the_first_is_tried_again(bot, model, other):
    model.fail("spend cap")
    other.fail("spend cap")
    assert any("billing" in each for each in await bot.say("one"))
    await bot.say("two")
    assert (len(model.requests), len(other.requests)) == (1, 0)


async def test_an_image_that_only_the_fallback_refuses_is_kept(bot, model, other, monkeypatch):
    monkeypatch.setattr(models, "FALLBACK_SECONDS", 0)
    bot.files["a"] = b"\x89PNG\r\n\x1a\n"
    await bot.say("look", attachments=(Attachment(name="a.png", ref="a"),))
    model.fail("spend cap")
    other.fail(400)
    assert any("can't look at uploads/a.png" in each for each in await bot.say("two"))
    await bot.say("three")
    assert "image/png" not in str(other.bodies) and "image/png" in str(model.requests[-1].body)
