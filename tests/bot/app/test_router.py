import asyncio

from selfwright_bot.app import router
from selfwright_bot.app.startup import running_bot
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.feature import Command, Feature
from tests.support.in_process import ADMIN, PLACE, settings_for


async def test_a_slow_command_holds_up_no_message_behind_it(tmp_path, monkeypatch):
    overtaken, answers = asyncio.Event(), []

    async def slow(call):
        await overtaken.wait()
        return "slow"

    def quick(call):
        overtaken.set()
        return "quick"

    monkeypatch.setattr(router, "_COMMAND_SECONDS", 0)
    feature = Feature(commands=[Command("slow", "", slow), Command("quick", "", quick)])
    async with running_bot(settings_for(tmp_path, "local"), None, [], feature) as bot:
        monkeypatch.setattr(bot.outbox, "answer", lambda place, text: answers.append(text))
        for name in ("slow", "quick"):
            bot.store.arrivals.add(Message(PLACE, name, ADMIN, f"/{name}", True, addressed=False))
        bot.store.conversations.add("main", PLACE, True)
        monkeypatch.setattr(bot.router, "_described", lambda message: asyncio.sleep(0, message))
        await bot.router._work_through(PLACE)
        await bot.tasks.settled()
    assert answers == ["quick", "slow"]
