"""What a person writes while their turn runs is in the next request to the model."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from selfwright_bot.containers.frames import ToolResult
from selfwright_bot.containers.lanes import MOST_COMMANDS, Lanes
from selfwright_bot.domain.chat import Attachment, Message, Person, ScheduleRun
from selfwright_bot.domain.tools import Arguments, BotTool
from selfwright_bot.turns import intake
from tests.standins.model import Held, call
from tests.support.processes import until
from tests.support.small_bot import ANA, PLACE, small_bot

BO = Person("telegram:2", "Bo")


class Slow:
    """A tool that runs until it is let go."""

    def __init__(self):
        self.begun, self.go, self.causes = asyncio.Event(), asyncio.Event(), []
        self.tool = BotTool("slow", "Waits.", Arguments, self._run)

    async def _run(self, caller, given):
        self.causes.append(caller.cause.text)
        self.begun.set()
        await self.go.wait()
        return {"done": True}


@pytest.fixture
def slow(model):
    model.on("start", call("slow"), "Finished.")
    return Slow()


@pytest.fixture
async def bot(tmp_path, model, slow):
    async with small_bot(tmp_path, model, [slow.tool]) as bot:
        yield bot


async def test_it_follows_the_results_with_its_files_past_whatever_else_waits(model, bot, slow):
    model.on("in blue", call("slow"), "Blue it is.")
    bot.files["ref"] = b"some text"
    bot.write("start")
    await slow.begun.wait()
    bot.queue.post(bot.id, Message(PLACE, "b", BO, "me next", True))
    bot.queue.post(bot.id, Message(PLACE, "n", ANA, "earlier", True), "A change is live.")
    bot.write("in blue", attachments=(Attachment("paint.txt", "ref"),))
    bot.write("and quickly")
    slow.go.set()
    await bot.settled()

    _, joined, _, others, noted = model.requests
    kinds = [block["type"] for block in joined.body["messages"][-1]["content"]]
    assert kinds == ["tool_result", "text", "text", "text"]
    assert joined.results == ['{"done": true}']
    assert joined.text.index("in blue") < joined.text.index("uploads/paint.txt")
    assert "me next" not in joined.history and "is live" not in joined.history
    assert "me next" in others.text and "is live" in noted.text
    assert noted.history.count("and quickly") == 1
    assert slow.causes == ["start", "and quickly"]


async def test_during_the_last_step_it_is_the_next_turn(model, bot):
    model.on("first", held := Held("One."))
    model.on("second", "Two.")
    bot.write("first")
    await until(held.reached.is_set)
    bot.write("second")
    held.release()
    await bot.settled()
    assert bot.chat.shown == ["One.", "Two."]


async def test_a_step_that_waited_for_the_model_is_sent_with_it(model, bot):
    model.capacity, model.retry_after = 0, 0.3
    model.on("second", "Both.")
    bot.write("first")
    await until(lambda: model.failed)
    bot.write("second")
    model.capacity = None
    await bot.settled()
    [request] = model.requests
    assert "first" in request.text and bot.chat.shown == ["Both."]


async def test_the_model_is_not_asked_until_the_last_part_has_come(model, bot, monkeypatch):
    monkeypatch.setattr(intake, "_NEXT_PART_SECONDS", 600)
    bot.write("the beginning", more_coming=True)
    await until(lambda: bot.tasks._sleeping)
    bot.write("the rest", continues=True)
    await bot.settled()
    [request] = model.requests
    assert "the beginning" in request.text and "the rest" in request.text


async def test_a_schedules_turn_takes_none(model, bot, slow):
    run = Message(PLACE, "s", ANA, "", True, run=ScheduleRun(1, 2e9, "now"))
    bot.queue.post(bot.id, run, "start")
    await slow.begun.wait()
    bot.write("hello")
    slow.go.set()
    await bot.settled()
    assert ["hello" in each.history for each in model.requests] == [False, False, True]


async def test_an_overheard_turn_must_answer_once_it_is_addressed(model, bot, slow):
    model.on("yes, you", "NOTHING")
    bot.write("start", addressed=False)
    await slow.begun.wait()
    bot.write("yes, you")
    slow.go.set()
    await bot.settled()
    assert bot.chat.shown == ["NOTHING"]


@pytest.mark.parametrize("is_taken", [False, True])
async def test_a_crash_neither_loses_nor_repeats_it(tmp_path, model, slow, is_taken):
    model.on("in blue", held := Held("Blue it is."))
    async with small_bot(tmp_path, model, [slow.tool]) as bot:
        bot.write("start")
        await slow.begun.wait()
        bot.write("in blue")
        if is_taken:
            slow.go.set()
            await until(held.reached.is_set)
    held.release()
    async with small_bot(tmp_path, model, [slow.tool]) as bot:
        bot.runner.wake(bot.store.conversations.get(bot.id))
        await bot.settled()
        assert bot.chat.shown == ["Blue it is."]
    last = model.requests[-1]
    assert last.history.count("in blue") == 1 and len(last.results) == 1


async def test_a_call_that_waits_for_its_container_is_shown_as_waiting(model, bot):
    async def busy(tool, input, conversation, on_wait, *_):
        async with lanes.place(tool, input, on_wait):
            return ToolResult.of("Ran.")

    lanes, bot.link.call = Lanes(), busy
    model.on("run it", call("bash", command="ls"), "Done.")
    async with AsyncExitStack() as others:
        for _ in range(MOST_COMMANDS):
            await others.enter_async_context(lanes.place("bash", {}, print))
        bot.write("run it")
        await until(lambda: any("waiting its turn" in text for text in bot.chat.shown))
    await bot.settled()
    assert bot.chat.ever[2] == "⚙ bash: ls" and bot.chat.shown == ["Done."]
