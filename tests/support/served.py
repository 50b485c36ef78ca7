"""`selfwright serve` with both platforms, and the people on them."""

import uuid
from contextlib import ExitStack, contextmanager

from selfwright_bot.domain.agents import folder_of
from selfwright_workers.folders import Folders
from tests.installation import Installation
from tests.standins.model import ModelStandIn, call
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn

PLATFORMS = ("slack", "telegram")


def ids(things):
    return ",".join(each.id for each in things)


class ServedBot:
    """Each platform has an `admin`, a `deputy` who is one too, and an `admin_channel`."""

    def __init__(self, installation, model, slack, telegram):
        self.installation, self.model = installation, model
        self.slack, self.telegram = self.chats = slack, telegram
        self.process = None
        self._members = {}
        for chat in self.chats:
            chat.admin, chat.deputy = chat.user("admin"), chat.user("deputy")
            chat.admin_channel = chat.channel()
            self._members[chat] = [chat.user(f"member{number}") for number in range(40)]
        self.settings = {
            "SELFWRIGHT_ADMINS": ids([slack.admin, slack.deputy, telegram.admin, telegram.deputy]),
            "SELFWRIGHT_USERS": ids([*self._members[slack], *self._members[telegram]]),
            "SELFWRIGHT_ADMIN_CHANNEL": ids([slack.admin_channel, telegram.admin_channel]),
        }

    def serve(self, **settings):
        """Settings hold for later starts too."""
        self.settings |= {f"SELFWRIGHT_{name.upper()}": value for name, value in settings.items()}
        self.process = self.installation.serve(*self.chats, **self.settings)
        return self

    def member(self, chat):
        """A user and their DM, which no other test has used, so that no rate limit is shared."""
        user = self._members[chat].pop(0)
        return user, chat.dm(user)

    def asked(self, text):
        """The model's requests that answered a message with this text."""
        return [request for request in self.model.requests if text in request.text]

    def calls(self, chat, user, room, *calls):
        """Have the agent make these calls there, one a step, and return their results."""
        wish, done = f"wish {uuid.uuid4().hex}", f"done {uuid.uuid4().hex}"
        self.model.on(wish, *calls, done)
        exchange(chat, user, room, wish, done)
        steps = [each for each in self.model.requests if wish in each.history]
        return [result for step in steps[1:] for result in step.results]

    def shell(self, chat, user, room, command):
        return self.calls(chat, user, room, call("bash", command=command))[0]

    def workspace(self, audience, agent="main"):
        """Of a person's space, or a private channel's."""
        return Folders(self.installation.home).workspace(agent, folder_of(audience.id))

    @contextmanager
    def switch_held(self):
        """The main agent's next container can't start meanwhile, since its slot is locked."""
        sandbox = self.installation.sandbox
        [free] = {"main", "main_2"} - {each.instance for each in sandbox.list_containers()}
        with sandbox._cache.lock(f"container-{free}"):
            yield

    def check(self):
        assert [*self.slack.refusals, *self.telegram.refusals, *self.model.refusals] == []
        output = self.process.output if self.process else ""
        assert "Traceback" not in output
        assert "Warning" not in output


@contextmanager
def new_served_bot(folder, sandbox="local"):
    with ExitStack() as stack:
        model, *chats = (
            stack.enter_context(kind()) for kind in (ModelStandIn, SlackStandIn, TelegramStandIn)
        )
        installation = stack.enter_context(Installation(folder, sandbox, **model.settings))
        yield ServedBot(installation, model, *chats)


def exchange(chat, user, room, text, answer, **more):
    """Write to the bot, wait for a new message with this answer, and return that."""
    before = {each.id for each in chat.shown(room)}
    said = chat.say(user, room, text, mention=room.id != chat.dm(user).id, **more)

    def answers():
        shown = [each for each in chat.shown(said.answers_in) if not each.is_streaming]
        return [each for each in shown if each.id not in before and answer in each.text]

    return chat.wait_for(answers)[0]


def texts(chat, room):
    return [each.text for each in chat.shown(room)]


def becomes(chat, shown, text):
    """Wait for this very message to be edited so that it holds the text."""

    def edited():
        return [
            each for each in chat.shown(shown.room) if each.id == shown.id and text in each.text
        ]

    return chat.wait_for(edited)[0]


def card(chat, text, room=None):
    """Wait for an open card with this text."""

    def cards():
        return [
            each
            for each in chat.shown(room or chat.admin_channel)
            if each.buttons and text in each.text
        ]

    return chat.wait_for(cards)[0]


def admins_menu(telegram):
    """Wait for the commands that an admin is offered, which come a moment after the start."""
    admin = telegram.admin
    telegram.wait_for(lambda: telegram.menu(admin, telegram.dm(admin)) != telegram.commands)
    return telegram.menu(admin, telegram.dm(admin))
