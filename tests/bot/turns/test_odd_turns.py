import random

import pytest

from selfwright_bot.containers.frames import ToolResult
from selfwright_bot.domain.tools import Arguments, BotTool
from selfwright_bot.model import limiter
from selfwright_bot.turns import runner
from selfwright_workers.jobs import JobFailed
from tests.standins.model import Stopped, call
from tests.support.processes import until
from tests.support.small_bot import returning, small_bot


class Word(Arguments):
    word: str


async def broken(caller, given):
    return Word.model_validate({}).model_dump()


async def echo(caller, given):
    return {"heard": f"{given.word} \udc00"}


@pytest.fixture
async def bot(tmp_path, model):
    tools = [BotTool("broken", "Fails.", Word, broken), BotTool("echo", "Echoes.", Word, echo)]
    async with small_bot(tmp_path, model, tools, context_tokens=8000) as bot:
        yield bot


async def test_whoever_waits_sees_it_and_the_line_goes_with_a_stop_or_an_answer(
    model, bot, monkeypatch
):
    monkeypatch.setattr(limiter, "NOTICEABLE", 0.01)
    model.capacity, model.retry_after = 0, 0.3
    bot.write("one")
    await until(lambda: any("waiting in line" in text for text in bot.chat.shown))
    bot.queue.stop(bot.id)
    await bot.settled()
    assert bot.chat.shown == []
    model.on("two", "Two.")
    bot.write("two")
    await until(lambda: bot.chat.shown)
    model.capacity = 1
    await bot.settled()
    assert bot.chat.shown == ["Two."] and len(model.requests) == 1


@pytest.mark.parametrize("nothing", [Stopped("end_turn"), "NOTHING", "*NOTHING.*"])
async def test_people_who_talk_to_each_other_get_silence(model, bot, nothing):
    model.on("lunch?", nothing)
    model.on("look first", call("echo", word="x"), nothing)
    for text in ("lunch?", "lunch? Yes.", "look first"):
        assert await bot.say(text, addressed=False) == []
    assert all(text.startswith("⚙") for text in bot.chat.ever)
    model.on("and you", "Not hungry.")
    assert await bot.say("and you?", addressed=False) == ["Not hungry."]
    assert "without mentioning you]\nand you?" in model.requests[-1].text
    assert not model.refusals


async def test_a_question_that_is_followed_by_chatter_is_not_met_with_silence(model, bot):
    model.on("lunch?", Stopped("end_turn"))
    bot.write("what time is it?")
    assert await bot.say("lunch?", addressed=False) == ["The model finished without a word."]


async def test_half_a_pair_in_a_reply_an_input_a_result_or_the_store_is_mended(model, bot):
    bot.store.transcripts.append(bot.id, "user", [{"type": "text", "text": "old \ud83d"}])
    model.on("go", call("echo", word="\ud83d"), "Half \ud83d.")
    assert await bot.say("go") == ["Half \ufffd."]
    assert model.requests[-1].results == ['{"heard": "\ufffd \ufffd"}']
    assert "old \ufffd" in model.requests[-1].history


async def test_a_validation_error_in_a_tools_body_is_not_the_models(model, bot):
    model.on("go", call("broken"), call("broken", word="fine"))
    [notice] = await bot.say("go")
    assert "went wrong on my side" in notice
    assert "word: Field required" in model.requests[-1].errors[0] and len(model.requests) == 2


async def test_no_damaged_entry_fails_later_turns(model, bot):
    chance, db = random.Random(4), bot.store._db
    bot.link.call = returning(ToolResult.of("Ran."))
    model.on("", "Fine.")
    model.on("work", ["First.", call("bash"), call("bash")], "Done.")
    damage = ['[{"type": "te', "", "null", "[]", '[{"type": "text"}]', "[1]", b"\xff\0", "{}"]
    for content in damage * 3:
        bot.queue.start_over(bot.id)
        await bot.say("work")
        for id in chance.sample(db.values("SELECT id FROM transcript"), chance.randint(1, 2)):
            db.run("UPDATE transcript SET content = ? WHERE id = ?", content, id)
        assert await bot.say("more") == ["Fine."]
        assert bot.store.transcripts.can_shorten(bot.id)
        assert "was damaged" in model.requests[-1].history


@pytest.mark.parametrize("first", ["Saved.", Stopped("end_turn"), ["x" * 99, call("echo")]])
@pytest.mark.parametrize("second", ["Done.", "The whole story, told at last. " * 3])
async def test_a_summary_that_is_no_good_is_asked_for_again_or_made_of_excerpts(
    model, bot, first, second
):
    model.on("", "Read.")
    model.on("Now write a summary", first)
    model.on("That was no summary", second)
    for number in range(4):
        await bot.say(f"part {number} " + "." * 5000)
    start = model.requests[-1].body["messages"][0]["content"][0]["text"]
    is_told = any("wrote no summary" in text for text in bot.chat.shown)
    if second == "Done.":
        assert is_told and "Excerpts:" in start and "part 0" in start and "part 2" in start
    else:
        assert not is_told and start.endswith(f"Your summary of it:\n{second}")
    assert not model.refusals


@pytest.mark.parametrize("obstacle", ["budget", "agent"])
async def test_a_turn_that_cannot_run_says_so_once_an_hour(bot, obstacle, monkeypatch):
    async def no_link(_):
        raise JobFailed(f"Attempt {random.random()} failed.")

    if obstacle == "budget":
        monkeypatch.setattr(bot.budget, "_daily_dollars", 0)
    else:
        bot.supervisor.tools = no_link
    for number in range(20):
        await bot.say(f"anyone? {number}")
    assert len(bot.chat.shown) == 1 and "is kept" in bot.chat.shown[0]
    bot.store._db.run("UPDATE pending_messages SET at = at - ?", runner._REMINDER_SECONDS)
    assert len(await bot.say("now?")) == 1 and await bot.say("hello?") == []
