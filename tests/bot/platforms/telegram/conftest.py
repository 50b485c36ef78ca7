import asyncio
import time

import pytest

from selfwright_bot.base.errors import DiskFull
from selfwright_bot.domain.chat import Place
from selfwright_bot.platforms.telegram.adapter import Telegram
from tests.standins.telegram import TelegramStandIn


class Bot:
    """A listening adapter, and a receiver that records what it hands over."""

    def __init__(self, api):
        self.api = api
        self.adapter = Telegram(api.token, api.url + "/")
        self.messages, self.taps, self.moves = [], [], []
        self.line = "Noted."
        self.broken = False
        self.faults = {}  # How many more times a message with this text fails.

    def message(self, message):
        if self.broken:
            raise DiskFull("The disk is full.")
        if self.faults.get(message.text):
            self.faults[message.text] -= 1
            raise RuntimeError("A fault in the bot.")
        self.messages.append(message)

    def tap(self, tap):
        self.taps.append(tap)
        return self.line

    def chat_moved(self, old, new):
        self.moves.append((old, new))

    async def __aenter__(self):
        await self.adapter.connect()
        await self.adapter.set_commands(
            {"status": "What is running", "undo": "Back", "new": "Afresh"}, ["undo"]
        )
        self._listening = asyncio.create_task(self.adapter.listen(self))
        await self.until(lambda: self.api.polling)
        return self

    async def __aexit__(self, *_):
        self._listening.cancel()
        await asyncio.wait([self._listening])
        await self.adapter.close()

    async def until(self, condition):
        return await asyncio.to_thread(self.api.wait_for, condition)

    async def heard(self):
        """The messages since the last call, once every update is confirmed."""
        await self.until(lambda: not self.api.updates)
        messages, self.messages = self.messages, []
        return messages

    def place(self, room):
        return Place("telegram", room.id.removeprefix("telegram:"), room.thread)

    async def post(self, room, post):
        for part in self.adapter.render(post):
            await self.adapter.send(self.place(room), part)
        return self.api.shown(room)


@pytest.fixture
def api():
    with TelegramStandIn() as api:
        api.date = int(time.time())  # Only messages that are close in time make one act.
        yield api


@pytest.fixture
def new_bot(api):
    return lambda: Bot(api)


@pytest.fixture
async def bot(new_bot):
    async with new_bot() as bot:
        yield bot


@pytest.fixture
def member(api):
    return api.user("member")
