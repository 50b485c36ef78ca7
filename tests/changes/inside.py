"""The real bot, Redis, workers and sandbox, with the bot in this process.

It is for what no command can reach or time: two taps in one instant, a crash at a chosen point.
"""

import uuid
from contextlib import asynccontextmanager

from selfwright_bot.app import running_bot
from selfwright_bot.changes.change import Asker
from selfwright_bot.changes.edits import describe_installed
from selfwright_bot.chat.events import Message, Person, Place, Tap
from selfwright_bot.settings import Settings
from selfwright_bot.store.agents import MAIN

ADMIN = Person("telegram:1", "admin")
PLACE = Place("telegram", "1")


def settings_for(home, sandbox, **more):
    return Settings(home=home, sandbox=sandbox, admins=(ADMIN.id,), **more)


class Inside:
    def __init__(self, bot):
        self.bot = bot
        self.store = bot.inbox.store
        self.settled = bot.tasks.settled

    @property
    def asker(self):
        conversations = self.store.conversations
        conversation = conversations.at(PLACE, MAIN) or conversations.add(MAIN, PLACE, True)
        cause = Message(PLACE, uuid.uuid4().hex, ADMIN, "please", private=True)
        return Asker(conversation=conversation.id, cause=cause, resumes=True)

    @property
    def live(self):
        return self.store.agents.live(MAIN)

    @property
    def installed(self):
        return set(describe_installed(self.live.content))

    def change(self, id):
        return self.store.changes.get(id)

    def install(self, **names):
        return self.bot.requests.install(MAIN, self.asker, names, "").id

    def tap(self, id, approve=True):
        return self.bot.inbox.tap(Tap(ADMIN, self.change(id).card, approve))

    def undo(self, id=None):
        return self.bot.reversals.undo(ADMIN, MAIN, id, None).id


@asynccontextmanager
async def inside(settings):
    async with running_bot(settings, None, []) as bot:
        yield Inside(bot)
