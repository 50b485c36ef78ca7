"""Turns and schedules on a real store and the model's stand-in, with no process and no chat."""

import asyncio
import uuid
from contextlib import asynccontextmanager, closing, nullcontext
from types import SimpleNamespace

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.activity import ActivityRecorder
from selfwright_bot.containers.authors import Call
from selfwright_bot.containers.calls import ContainerCalls
from selfwright_bot.containers.frames import RunnerState
from selfwright_bot.containers.shares import Shares
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.chat import History, Message, Person, Place
from selfwright_bot.domain.events import ConversationStopped, MessageQueued, TurnEnded
from selfwright_bot.gate.checks import Gate
from selfwright_bot.logins.calls import LoginCalls
from selfwright_bot.model.claude import Anthropic
from selfwright_bot.model.models import Models
from selfwright_bot.schedules.scheduler import Scheduler
from selfwright_bot.store.store import Store
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.container_tools import ContainerTools
from selfwright_bot.turns.queue import TurnQueue
from selfwright_bot.turns.runner import TurnRunner
from selfwright_bot.turns.steps import StepRunner
from selfwright_bot.turns.toolbox import Toolbox
from selfwright_bot.voice.transcriber import no_transcriber
from selfwright_memory.document import Document

ANA = Person("telegram:1", "Ana")
PLACE = Place("telegram", "1")


def returning(value):
    async def function(*_, **__):
        return value

    return function


async def add_upload(_operation, name, _data):
    return f"uploads/{name}"


class Chat(Outbox):
    """What a chat would show, and all that it ever showed."""

    def __init__(self, store, access, tasks):
        super().__init__(store, {}, access, tasks)
        self.posts, self.ever = {}, []

    def put(self, key, place, post, **_):
        self.posts[key] = getattr(post, "text", None) or post.markdown
        self.ever.append(self.posts[key])

    def remove(self, key):
        self.posts.pop(key, None)

    @property
    def shown(self):
        return list(self.posts.values())


class SmallBot:
    def __init__(self, store, models, tools, context_tokens):
        self.store, self.tasks = store, Tasks(lambda: None)
        if not store.conversations.of_agent(MAIN):
            revision = store.agents.add_revision(shipped_revision(), None)
            store.agents.add(MAIN, MAIN, revision.id, MAIN, None)
            store.conversations.add(MAIN, PLACE, True)
        self.id = store.conversations.at(PLACE, MAIN).id
        self.access = access = SimpleNamespace(may_talk=bool, admin_places=list)
        self.chat = chat = Chat(store, access, self.tasks)
        self.link = SimpleNamespace()
        self.supervisor = SimpleNamespace(
            link=lambda *_: nullcontext(self.link),
            tools=returning(RunnerState(tools=[])),
            needed=lambda *_: nullcontext(),
            server_health=lambda *_: {},
            shares=Shares(store.agents, team_mode=False),
            stop_commands=lambda *_: None,
        )
        workspaces = SimpleNamespace(of=lambda _: SimpleNamespace(run=add_upload))
        self.system = Document("Be brief.", "")
        self.memory = memory = SimpleNamespace(
            record_outside_edits=returning(""),
            prompt=self._prompt,
            removals=lambda: 0,
            call=lambda *_: nullcontext(Call("")),
            require=returning(None),
            workspaces=workspaces,
        )
        self.files = {}
        adapter = SimpleNamespace(
            posts_progress=True,
            typing=returning(None),
            end_typing=lambda _: None,
            earlier=returning(History()),
            download=self._download,
        )
        self.budget = Budget(store, chat, self._publish, 25)
        self.queue = TurnQueue(store, chat, self._publish, has_model=True)
        self.runner = TurnRunner(
            store,
            self.queue,
            StepRunner(store, models, self.budget, context_tokens),
            self.budget,
            self.supervisor,
            Toolbox(
                tools,
                ContainerTools(
                    self.supervisor,
                    ContainerCalls(self.supervisor, workspaces),
                    LoginCalls(store, SimpleNamespace(servers=lambda _: {}), *[None] * 4),
                    Gate(store, chat, access, 3600, team_mode=False),
                    SimpleNamespace(warning=returning("")),
                    SimpleNamespace(names=list),
                ),
                None,
                ActivityRecorder(store, SimpleNamespace(hider=lambda: str, hide=str)),
            ),
            memory,
            chat,
            {PLACE.platform: adapter},
            no_transcriber,
            lambda: False,
            self.tasks,
            self._publish,
        )
        self.scheduler = Scheduler(store, self.queue, self.budget, chat, access, [PLACE.platform])

    def write(self, text, **more):
        self.queue.post(self.id, Message(PLACE, uuid.uuid4().hex, ANA, text, True, **more))

    async def say(self, text, **more):
        """Returns the new posts."""
        before = set(self.chat.posts)
        self.write(text, **more)
        await self.settled()
        return [text for key, text in self.chat.posts.items() if key not in before]

    async def settled(self):
        await asyncio.wait_for(self.tasks.settled(), 120)

    async def _prompt(self, *_):
        return self.system, ""

    async def _download(self, attachment):
        await asyncio.sleep(0)
        return self.files[attachment.ref]

    def _publish(self, event):
        match event:
            case MessageQueued():
                self.runner.wake(event.conversation, event.joins)
            case ConversationStopped():
                self.runner.cancel(event.conversation)
            case TurnEnded():
                self.scheduler.turn_ended(event)


@asynccontextmanager
async def small_bot(home, stand_in, tools=(), context_tokens=1_000_000, fallback=None):
    model = Anthropic(stand_in.key, stand_in.url, "claude-sonnet-5-5")
    with closing(Store(home)) as store:
        bot = SmallBot(store, Models([model], fallback), tools, context_tokens)
        try:
            yield bot
        finally:
            await bot.tasks.close()
            await model.close()
