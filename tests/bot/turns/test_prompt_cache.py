import time

import pytest

from selfwright_bot.domain.tools import Arguments, BotTool
from selfwright_bot.turns.prompt_cache import BRIEF, HOUR, lifetime_for
from selfwright_memory.document import compose
from tests.standins.model import call
from tests.support.small_bot import small_bot


async def read(caller, given):
    return {"text": "The start. " + "word " * 1000 + "The end."}


@pytest.fixture
def clock(monkeypatch, model):
    clock, real = {"ahead": 0}, time.time
    monkeypatch.setattr(time, "time", lambda: real() + clock["ahead"])
    model.cache.clock = time.time
    return clock


@pytest.fixture
async def bot(tmp_path, model, clock):
    model.on("read", call("read"), "Read.")
    async with small_bot(tmp_path, model, [BotTool("read", "Read.", Arguments, read)]) as bot:
        bot.system = compose({"memory/old.md": "Old"}, [])
        yield bot
    assert not model.refusals


def cached(usage):
    return usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"]


def is_all_read(model):
    """Whether the last request read from the cache all that the one before it held."""
    return model.usages[-1]["cache_read_input_tokens"] == cached(model.usages[-2])


def thoughts(model):
    return str(model.requests[-1].body).count("'signature'")


async def test_news_is_appended_once_and_keeps_the_cache_and_the_thinking(bot, model):
    await bot.say("read it")
    bot.system = compose({"memory/boat.md": "# The boat is red"}, ["pip cowsay"])
    await bot.say("hello")
    assert is_all_read(model) and thoughts(model) == 2
    news = model.requests[-1].body["messages"][-1]["content"][0]["text"]
    assert news.splitlines()[1:] == [
        "## Your memory",
        "No longer: memory/old.md: Old",
        "Now: memory/boat.md: The boat is red",
        "## Installed",
        "Now: pip cowsay",
    ]
    await bot.say("hello again")
    assert is_all_read(model) and model.requests[-1].history.count("cowsay") == 1
    assert "cowsay" not in str(bot.store.transcripts.messages(bot.id))


@pytest.mark.parametrize("why", ["instructions", "cold", "purge", "new", "restart"])
async def test_the_prompt_is_renewed_when_it_has_to_be(bot, model, clock, why, tmp_path):
    await bot.say("hello")
    bot.system = compose(notes := {"memory/boat.md": "Red"}, [])
    await bot.say("hello")
    assert "boat.md" not in model.requests[-1].system
    if why == "instructions":
        bot.system = compose(notes | {"instructions.prepend.md": "Be terse."}, [])
    elif why == "cold":
        clock["ahead"] += BRIEF
    elif why == "purge":
        bot.memory.removals = lambda: 1
    elif why == "new":
        bot.store.transcripts.clear(bot.id)
    if why == "restart":
        async with small_bot(tmp_path, model) as again:
            again.system = bot.system
            await again.say("hello")
    else:
        await bot.say("hello")
    last = model.requests[-1]
    assert last.system == str(bot.system) and ".md" not in last.history


async def test_the_standing_prompt_stays_cached_when_the_lists_are_renewed(bot, model, clock):
    await bot.say("hello")
    clock["ahead"] += BRIEF
    bot.system = compose({}, [])
    await bot.say("hello")
    assert model.usages[-1]["cache_read_input_tokens"] > len(bot.system.standing) // 4


async def test_a_conversation_that_pauses_is_kept_for_an_hour(bot, model, clock):
    for was_kept in (None, False, True, True):
        await bot.say("hello")
        assert was_kept is None or is_all_read(model) is was_kept
        clock["ahead"] += 20 * 60


@pytest.mark.parametrize(
    ("pauses", "lifetime"),
    [
        ([], BRIEF),
        ([5, 60, 200], BRIEF),
        ([5, 900], HOUR),
        ([3601, 3605, 3600], BRIEF),
        ([900, 86400, 86400], BRIEF),
        ([900, 86400, 600, 1200], HOUR),
    ],
)
def test_the_lifetime_is_the_one_that_would_have_been_cheaper(pauses, lifetime):
    assert lifetime_for(pauses) == lifetime


async def test_old_results_are_cleared_only_when_the_cache_is_cold(bot, model, clock):
    for _ in range(3):
        await bot.say("read it")
    assert model.requests[-1].history.count("The end.") == 3
    clock["ahead"] += BRIEF
    await bot.say("hello")
    history = model.requests[-1].history
    counts = [history.count(each) for each in ("The start.", "is cleared", "The end.")]
    assert counts == [1, 2, 1] and history.rindex("is cleared") < history.index("The end.")


async def test_after_a_long_pause_the_last_turns_results_go_but_not_this_turns(bot, model, clock):
    await bot.say("read it")
    clock["ahead"] += 2 * HOUR
    await bot.say("read it again")
    history = model.requests[-1].history
    assert history.count("The end.") == 1 and history.index("is cleared") < history.index("again")


async def test_long_results_are_not_kept_for_an_hour(bot, model, clock):
    def written_for_an_hour():
        return model.usages[-1]["cache_creation"]["ephemeral_1h_input_tokens"]

    for _ in range(2):
        clock["ahead"] += 20 * 60
        await bot.say("hello")
    assert written_for_an_hour()
    await bot.say("read it")
    assert is_all_read(model) and not written_for_an_hour()


async def test_what_the_model_counts_as_large_is_compacted_away(bot, model, monkeypatch):
    """As a PDF of 300 pages is, whose bytes say little."""
    await bot.say("hello")
    usage = model.cache.usage
    with monkeypatch.context() as patch:
        patch.setattr(model.cache, "usage", lambda *a: usage(*a) | {"input_tokens": 800_000})
        await bot.say("a few bytes, and many pages")
    model.on("Now write a summary", "A summary. " * 10)
    await bot.say("and then")
    history = model.requests[-1].history
    assert "A summary." in history and history.count("many pages") == 1  # In the answer alone.
    assert bot.store.transcripts.size(bot.id) < 2000
