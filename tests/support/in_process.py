"""The real bot, Redis, workers and sandbox, with the bot in this process.

It is for what no command can reach or time: two taps in one instant, a crash at a chosen point.
"""

import uuid
from contextlib import asynccontextmanager

from selfwright_bot.app.startup import running_bot
from selfwright_bot.base.settings import Settings
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.domain.change import Asker
from selfwright_bot.domain.chat import Message, Person, Place, Tap
from selfwright_bot.domain.descriptions import describe_installed
from selfwright_bot.domain.feature import Invocation

ADMIN = Person("telegram:1", "admin")
PLACE = Place("telegram", "1")


def settings_for(home, sandbox, **more):
    return Settings(home=home, sandbox=sandbox, admins=(ADMIN.id,), **more)


class InProcessBot:
    def __init__(self, bot):
        self.bot = bot
        self.store = bot.store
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

    async def wake(self):
        async with self.bot.supervisor.link(Space(MAIN)) as link:
            return link

    def change(self, id):
        return self.store.changes.get(id)

    def install(self, **names):
        return self.bot.changes.requests.install(MAIN, self.asker, names, "").id

    def tap(self, id, approve=True):
        return self.bot.router.tap(Tap(ADMIN, self.change(id).card, approve))

    def undo(self, id=None):
        [command] = [each for each in self.bot.changes.commands if each.name == "undo"]
        asker, upcoming = self.asker, self.store.changes.next_id()
        conversation = self.store.conversations.get(asker.conversation)
        command.run(Invocation(asker.cause, conversation, [str(id)] if id else [], by_admin=True))
        return upcoming


@asynccontextmanager
async def bot_in_process(settings):
    async with running_bot(settings, None, []) as bot:
        yield InProcessBot(bot)
