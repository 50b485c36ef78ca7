"""The people and the model of a fault run, and what they saw."""

import asyncio
import itertools
import re
import time
from contextlib import closing
from dataclasses import dataclass, field

from aiohttp import web

from selfwright_bot.domain.agents import MAIN, folder_of
from selfwright_bot.domain.change import OPEN, State
from selfwright_bot.store.store import Store
from selfwright_workers.folders import Folders
from tests.standins.chat import ChatStandIn, Room
from tests.standins.model import ModelStandIn, call
from tests.standins.model_rules import blocks_of

PACKAGES = [
    *(f"ms@{each}" for each in ("2.1.3", "2.1.2", "2.1.1", "2.1.0", "2.0.0", "1.0.0", "0.7.3")),
    *(f"isarray@2.0.{each}" for each in range(6)),
    *(f"is-number@{each}.0.0" for each in range(4, 8)),
]
_COMMAND = "echo {0} >> ran; ls /opt/packages/npm/node_modules >held 2>&-; sleep 0.3; echo ran {0}"
_TASK = re.compile(r"task (t\d+)(?: needs (\S+))?")


class Model(ModelStandIn):
    """Makes one call for each task, which leaves the task's name in a file, and then answers."""

    def _scripted(self, request):
        heard = []  # In this turn, which a later message may have joined.
        for message in reversed(request.body["messages"][::2]):
            blocks = blocks_of(message["content"])
            heard += _TASK.findall("\n".join(b["text"] for b in blocks if b["type"] == "text"))
            if blocks[0]["type"] != "tool_result":
                break
        if not (tasks := _TASK.findall(request.text)):
            return " ".join(f"Done {name}." for name, _ in heard) or "Noted."
        return [
            call("install_packages", npm=[package])
            if package
            else call("bash", command=_COMMAND.format(name))
            for name, package in tasks
        ]


class FaultyWire:
    """Lies between the bot and a stand-in, where it can stall calls and lose a send's answer."""

    def __init__(self, stand_in):
        self.stalled_until = 0
        self.answers_to_lose = 0
        self.sends = []  # Of new messages: when, the content, and whether the answer was lost.
        stand_in.app.middlewares.append(self._carry)

    @web.middleware
    async def _carry(self, request, handler):
        while (wait := self.stalled_until - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        response = await handler(request)
        if request.path.endswith(("/sendMessage", "/chat.postMessage")) and response.status == 200:
            content = response.text
            lost = self.answers_to_lose > 0 and "Done t" in content
            self.answers_to_lose -= lost
            self.sends.append((time.monotonic(), content, lost))
            if lost:
                request.transport.abort()
        return response


@dataclass
class Task:
    name: str
    platform: ChatStandIn
    room: Room
    person: str

    def answers(self):
        shown = [each for each in self.platform.shown(self.room) if not each.is_streaming]
        return sum(f"Done {self.name}." in each.text for each in shown)


@dataclass
class Team:
    """Members chat on both platforms. The admin has a package installed, undoes that, and again."""

    telegram: ChatStandIn
    slack: ChatStandIn
    mode: str
    home: object = None
    tasks: list = field(default_factory=list)
    approved: set = field(default_factory=set)
    undone: set = field(default_factory=set)

    def __post_init__(self):
        self.admin = self.telegram.user("admin")
        members = [
            (each, each.user("member")) for _ in range(4) for each in (self.telegram, self.slack)
        ]
        self.settings = {
            "SELFWRIGHT_MODE": self.mode,
            "SELFWRIGHT_ADMINS": self.admin.id,
            "SELFWRIGHT_USERS": ",".join(user.id for _, user in members),
        }
        self._members = itertools.cycle(members)
        self._packages = itertools.cycle(PACKAGES)
        self._request = None

    def chat(self, more=""):
        platform, user = next(self._members)
        task = Task(f"t{len(self.tasks)}", platform, platform.dm(user), user.id)
        self.tasks.append(task)
        platform.say(user, task.room, f"task {task.name}{more}")
        return task

    def workspace(self, task):
        space = folder_of(task.person) if self.mode == "team" else None
        return Folders(self.home).workspace(MAIN, space)

    def changes(self, most=-1):
        with closing(Store(self.home, read_only=True)) as store:
            return sorted(store.changes.recent(most), key=lambda change: change.id)

    def move_on(self, *, begin=True):
        """Take the next step, if it is the admin's turn. Without `begin`, only answer cards."""
        asked = self._request and not self._request.answers()  # Read before the store is.
        last = next(iter(self.changes(1)), None)
        if last and last.state is State.AWAITING:
            self._approve(last.id)
        elif not begin or asked or (last and last.state in OPEN):
            return
        elif last and last.state is State.LIVE and not last.reverses:
            if last.id not in self.undone:
                self.undone.add(last.id)
                self.telegram.say(self.admin, self.telegram.dm(self.admin), f"/undo {last.id}")
        else:
            self._request = self.chat(f" needs {next(self._packages)}")

    def _approve(self, id):
        """Twice at once, as a hasty thumb does, and never again."""
        cards = self.telegram.shown(self.telegram.dm(self.admin))
        card = next((c for c in cards if c.buttons and re.search(rf"Change: {id}\b", c.text)), None)
        if card and id not in self.approved:
            self.approved.add(id)
            for _ in range(2):
                button = self.telegram.posted(card).past_buttons["Approve"]
                self.telegram.press(self.admin, card, button)
