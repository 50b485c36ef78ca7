"""A background command and its container: kept through a switch, bounded, and cut short."""

import asyncio
import os

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.domain.change import State
from selfwright_bot.domain.chat import Place
from selfwright_bot.domain.tools import Caller
from selfwright_bot.turns import background
from selfwright_bot.turns.background import Background, InBackground
from selfwright_bot.turns.queue import TurnQueue
from selfwright_workers.folders import Folders
from tests.support.in_process import bot_in_process, settings_for
from tests.support.processes import until


def background_of(bot):
    """With a queue that starts no turn, so that its notes stay to be read."""
    store, outbox, supervisor = bot.store, bot.bot.outbox, bot.bot.supervisor
    queue = TurnQueue(store, outbox, lambda event: None, has_model=False)
    activity = supervisor._runtime.activity
    return Background(
        store, queue, supervisor, supervisor._waker._memory, outbox, bot.bot.tasks, activity
    )


def start(bot, chat, command):
    """Returns a function that gives the notes that wait for its conversation."""
    here = bot.store.conversations.add(MAIN, Place("telegram", chat), True)
    caller = Caller(bot.store.agents.get(MAIN), here, bot.asker.cause, print)
    bot.background.start(caller, InBackground(command=command))
    return lambda: [each.note for each in bot.store.conversations.pending(here.id)]


async def test_it_outlives_a_switch_and_else_is_told_what_cut_it_short(tmp_path, monkeypatch):
    async with bot_in_process(settings_for(tmp_path, "local")) as bot:
        supervisor, gate = bot.bot.supervisor, Folders(tmp_path).workspace(MAIN) / "gate"
        bot.background = background_of(bot)
        old = await bot.wake()
        await old.call("bash", {"command": "mkfifo gate"}, "0")
        notes = start(bot, "10", "cat gate; echo finished")
        writer = await asyncio.to_thread(os.open, gate, os.O_WRONLY)
        await bot.bot.tasks.wait(("change", id := bot.install(npm=["isarray@2.0.5"])))
        bot.tap(id)
        await until(lambda: bot.change(id).state is State.LIVE)
        assert await bot.wake() is not old
        os.close(writer)
        await until(notes)
        assert "status 0" in notes()[0] and notes()[0].endswith("> finished")

        monkeypatch.setattr(background, "MOST_IN_A_SPACE", 1)
        notes = start(bot, "11", "cat gate")
        with pytest.raises(Refused, match="this container has 1"):
            start(bot, "12", "true")
        writer = await asyncio.to_thread(os.open, gate, os.O_WRONLY)
        await supervisor.put_to_sleep([Space(MAIN)], "the workspace is full")
        await until(notes)
        os.close(writer)
        [note] = notes()
        assert "Cut short, since the workspace is full" in note
