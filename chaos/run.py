"""The fault run: bursts of faults strike a busy bot, which must recover after each burst."""

import itertools
import random
import sqlite3
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

from chaos.checks import Facts
from chaos.team import FaultyWire, Model, Task, Team
from selfwright_bot.containers.pool import name_of
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.change import MOVING, OPEN
from selfwright_bot.store.store import FILE_NAME, Store
from tests.installation import Installation
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support.machine import Machine, eventually

WEIGHTS = {
    "kill bot": 2,
    "kill workers": 3,
    "kill redis": 3,
    "wipe redis": 3,
    "kill containers": 4,
    "restart engine": 1.5,
    "model fails": 3,
    "model stalls": 3,
    "model limits": 3,
    "chat fails": 3,
    "chat stalls": 3,
    "chat limits": 3,
    "chat loses answer": 2,
}
_WINDOW_SECONDS = 1  # From a send to its being noted in the store, at the very most.


def plan(seed, count, kinds):
    """Bursts of three to six different faults. The first ones hold each kind once."""
    chance = random.Random(seed)
    unused, bursts = chance.sample(kinds, len(kinds)), []
    while count:
        burst = []
        for _ in range(min(chance.randint(3, 6), count)):
            others = [kind for kind in kinds if kind not in burst]
            drawn = chance.choices(others, [WEIGHTS[kind] for kind in others])[0]
            burst.append(unused.pop() if unused else drawn)
        bursts.append(burst)
        count -= len(burst)
    return bursts


@contextmanager
def running(folder, mode, engine=None):
    """On Docker if there is an engine of our own, and otherwise on the local sandbox."""
    with ExitStack() as stack:
        stand_ins = Model(), TelegramStandIn(), SlackStandIn()
        wires = [FaultyWire(each) for each in stand_ins]
        model, *platforms = map(stack.enter_context, stand_ins)
        team = Team(*platforms, mode)
        settings = model.settings | team.settings | {"SELFWRIGHT_DAILY_DOLLARS": "100000"}
        installation = Installation(folder, "docker" if engine else "local", **settings)
        team.home = stack.enter_context(installation).home
        yield Run(Machine(installation, platforms, engine), team, model, wires)


class Run:
    def __init__(self, machine, team, model, wires):
        self.machine, self.team, self.model = machine, team, model
        self.kinds = [kind for kind in WEIGHTS if machine.engine or kind != "restart engine"]
        self.struck = Counter()
        self.met = Counter()  # What the change was doing when each fault struck.
        self.resumed = []
        self.seconds = 0
        self._model_wire, *self._chat_wires = self._wires = wires
        self._bot_kills = []
        self._unnoted = []  # The posts that were still due after each kill of the bot.
        self._hit = set()
        self._answered = 0

    def go(self, seed, count, tell=print, *, timed=True):
        """Unless it is `timed`, the bot may take any time to note a send."""
        self.machine.start_bot()
        assert eventually(self.team.chat().answers, 900), "The bot never answered."
        began = time.monotonic()
        for number, burst in enumerate(plan(seed, count, self.kinds)):
            chance = random.Random(f"{seed}.{number}")
            for kind in burst:
                self.team.move_on()
                self.team.chat()
                time.sleep(chance.uniform(0, 0.6))
                self._strike(kind, chance)
            recovered = self._recover()
            tell(f"{self.resumed[-1]:4.1f} s after {', '.join(burst)}")
            if not recovered:
                break
        self.seconds = time.monotonic() - began
        return self._finish(timed)

    def _strike(self, kind, chance):
        machine, model = self.machine, self.model
        chat = chance.choice([self.team.telegram, self.team.slack])
        wire, seconds = chance.choice(self._chat_wires), chance.uniform(1, 3)
        last = next(iter(self.team.changes(1)), None)
        doing = last and last.state in OPEN and ("undoing" if last.reverses else last.state.value)
        match kind:
            case "kill bot":
                self._bot_kills.append(time.monotonic())
                machine.kill_bot()
                self._unnoted += self._due_posts()
                machine.start_bot()
            case "kill workers":
                depth = chance.randrange(3)
                levels = eventually(lambda: [each for each in machine.workers() if each])
                for process in levels[min(depth, len(levels) - 1)]:
                    process.signal()
            case "kill redis":
                eventually(machine.redis)[0].signal()
            case "wipe redis":
                assert eventually(machine.wipe_redis)
            case "kill containers":
                assert eventually(machine.signal_containers)
                self._hit |= {each.id for each in self.team.changes(1)}
            case "restart engine":
                machine.engine.stop()
                machine.engine.start()
            case "model fails":
                model.fail(chance.choice([500, 529, "dropped", "overloaded mid-stream"]))
            case "model stalls":
                self._model_wire.stalled_until = time.monotonic() + seconds
            case "model limits":
                model.fail(429, retry_after=1)
            case "chat fails":
                chat.fail("outage", 2)
                self.team.telegram.fail("poll")
            case "chat stalls":
                wire.stalled_until = time.monotonic() + seconds
            case "chat limits":
                chat.fail("rate limit")
            case "chat loses answer":
                wire.answers_to_lose += 1
        self.struck[kind] += 1
        self.met[doing or "no change"] += 1

    def _recover(self):
        """Until every message has its answer, one sent now too, and a change is being worked on."""
        ended = max(time.monotonic(), *(wire.stalled_until for wire in self._wires))
        self.team.chat()
        waiting, moving = self.team.tasks[self._answered :], self._moving()

        def resumed():
            nonlocal waiting, moving
            assert self.machine.bot.popen.poll() is None, self.machine.bot.output
            waiting = list(itertools.dropwhile(Task.answers, waiting))
            if moving and (self._moving() != moving or self.machine.workers()[2]):
                moving = None
            return not waiting and not moving

        recovered = eventually(resumed)
        self._answered = len(self.team.tasks)
        self.resumed.append(max(0, time.monotonic() - ended))
        return recovered

    def _moving(self):
        return [(each.id, each.state) for each in self.team.changes(1) if each.state in MOVING]

    def _due_posts(self):
        """It only reads, so that the next bot finds the store as the kill left it."""
        address = f"{(self.team.home / FILE_NAME).as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True)) as db:
            due = db.execute("SELECT body FROM posts WHERE version > delivered")
            return [body for (body,) in due if body]

    def _finish(self, timed):
        machine, team = self.machine, self.team

        def at_rest():
            team.move_on(begin=not team.undone)  # A short run may not have come that far.
            changes = team.changes()
            undone = {each.reverses.of for each in changes if each.reverses}
            return undone and team.undone <= undone and not any(e.state in OPEN for e in changes)

        eventually(at_rest, 240)
        held = self._held()
        eventually(lambda: not self._strays())
        left_over = [f"container {name}" for name in self._strays()]
        machine.family()
        assert machine.survivors() and machine.containers(), "Leftovers would not be seen."
        assert machine.bot.stop() == 0
        eventually(lambda: not machine.survivors(), 60)
        left_over += machine.survivors() + [f"container {name}" for name in machine.containers()]

        changes = team.changes()
        ran = {file.parent: file.read_text().split() for file in team.home.glob("agents/**/ran")}
        with closing(Store(team.home, read_only=True)) as store:
            stored = sorted(each.name for each in store.agents.live(MAIN).content.packages)
            return Facts(
                answers={task.name: task.answers() for task in team.tasks},
                windows={task.name: self._windows(task, timed) for task in team.tasks},
                approved=team.approved,
                undone=team.undone,
                hit=self._hit,
                states={each.id: each.state.value for each in changes},
                undos={each.id: each.reverses.of for each in changes if each.reverses},
                audit=[(entry.action, entry.subject) for entry in store.audit.entries()],
                broken_entry=store.audit.first_broken(),
                installed=(stored, held),
                ran=[task for tasks in ran.values() for task in tasks],
                misplaced=[
                    task.name
                    for task in team.tasks
                    for folder, tasks in ran.items()
                    if task.name in tasks and folder != team.workspace(task)
                ],
                conversations={
                    id: store.transcripts.messages(id) for id in store.conversations.of_agent(MAIN)
                },
                refusals=self.model.refusals,
                left_over=left_over,
                resumed=self.resumed,
            )

    def _strays(self):
        """The containers beyond one for each space, on the live revision."""
        with closing(Store(self.team.home, read_only=True)) as store:
            live = store.agents.get(MAIN).revision
            wanted = [
                name_of(each.space) for each in store.containers.all() if each.revision == live
            ]
        return Counter(self.machine.containers()) - Counter(wanted)

    def _held(self):
        eventually((task := self.team.chat()).answers)
        return sorted((self.team.workspace(task) / "held").read_text().split())

    def _windows(self, task, timed):
        answer = f"Done {task.name}."
        sends = [each for wire in self._chat_wires for each in wire.sends if answer in each[1]]
        cut_short = sum(
            not lost and any(abs(kill - at) < _WINDOW_SECONDS for kill in self._bot_kills)
            for at, _, lost in sends
        )
        if not timed:
            cut_short = max(cut_short, sum(answer in body for body in self._unnoted))
        return cut_short + sum(lost for *_, lost in sends)
