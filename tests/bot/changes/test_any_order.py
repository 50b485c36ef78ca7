"""In any order of requests, taps, undos and crashes, only what was approved goes live, and once."""

import asyncio
import time
from collections import Counter
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes import applying
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.change import MOVING, OPEN, State
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.services.child import kept_running
from selfwright_bot.services.data_folder import lock_data_folder
from selfwright_bot.services.running import private_redis, worker_process
from selfwright_bot.store.agents import Agents
from selfwright_bot.store.store import FILE_NAME
from selfwright_workers.revision import Package
from tests.support.in_process import bot_in_process, settings_for

VERSIONS = {"ms": "2.1.3", "isarray": "2.0.5", "is-number": "7.0.0"}
# The bot's work waits only on jobs, so a crash is drawn as the start or the end of one of them.
# A switch to what was tried is one job; a trial or an undo is four.
IN_A_SWITCH = st.sampled_from([2, 1, 3, 8, None])
IN_FOUR_JOBS = st.sampled_from([None, None, None, 2, 4, 6, 7, 8])


class Fuse:
    """Freezes the bot at the drawn point, so that it can be cut off exactly there."""

    def __init__(self, monkeypatch):
        self.set(None)
        run = JobClient.run

        async def run_until_blown(jobs, job, progress=None):
            await self._burn()
            result = await run(jobs, job, progress)
            await self._burn()
            return result

        monkeypatch.setattr(JobClient, "run", run_until_blown)

    def set(self, points):
        self._left, self.blown = points, asyncio.Event()

    async def _burn(self):
        if self._left is not None:
            self._left -= 1
            if self._left <= 0:
                self.blown.set()
                await asyncio.Event().wait()


class Changes(RuleBasedStateMachine):
    """Keeps its own account of what should have gone live, and compares that with the bot's."""

    def __init__(self, loop, settings, fuse, went_live, met):
        super().__init__()
        self.run, self.settings, self.fuse, self.met = loop.run, settings, fuse, met
        self.went_live = went_live
        self.went_live.clear()
        self.expected = []  # The packages of each revision that should have gone live.
        self.open = {}  # Change: its package, and whether that is to be had.
        self.closed = []  # Changes whose card has been answered, or has expired.
        self.in_force = {}  # As `open`, in the order in which they went live.
        for file in settings.home.glob(f"{FILE_NAME}*"):
            file.unlink()
        self.stack = AsyncExitStack()
        self.bot = self.run(self.stack.enter_async_context(bot_in_process(settings)))

    def teardown(self):
        self.run(self.stack.aclose())

    @property
    def held(self):
        return self.expected[-1] if self.expected else set()

    def expect(self, name, have):
        self.expected.append(self.held | {name} if have else self.held - {name})

    def do(self, action, crash=None):
        async def act():
            self.fuse.set(crash)
            result = action()
            ends = [
                asyncio.create_task(end) for end in (self.bot.settled(), self.fuse.blown.wait())
            ]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            for end in ends:
                end.cancel()
            crashed = self.fuse.blown.is_set()
            self.fuse.set(None)
            if crashed:
                for change in self.bot.store.changes.having(MOVING):
                    self.met[f"crash {'undoing' if change.reverses else change.state.value}"] += 1
                await self.stack.aclose()
                self.bot = await self.stack.enter_async_context(bot_in_process(self.settings))
                await self.bot.settled()
            return result

        return self.run(act())

    @rule(
        names=st.lists(st.sampled_from(list(VERSIONS)), min_size=1, max_size=2), crash=IN_FOUR_JOBS
    )
    def request(self, names, crash):
        def ask(name):
            package = Package(manager="npm", name=name, version=VERSIONS[name])
            wanted = {package.key: None if name in self.held else package}
            return self.bot.bot.changes.requests.ask(MAIN, self.bot.asker, wanted, "").id

        ids = self.do(lambda: [ask(name) for name in names], crash)
        self.open |= {id: (n, n not in self.held) for id, n in zip(ids, names, strict=True)}

    @precondition(lambda self: self.open)
    @rule(at_once=st.integers(1, 2), crash=IN_A_SWITCH)
    def approve(self, at_once, crash):
        ids = sorted(self.open)[-at_once:]
        self.do(lambda: [self.bot.tap(id) for id in ids + ids], crash)
        for id in ids:
            name, have = self.close(id, State.LIVE)
            if have != (name in self.held):
                self.in_force[id] = name, have
            self.expect(name, have)

    @precondition(lambda self: self.open)
    @rule(expire=st.booleans())
    def reject_or_let_expire(self, expire):
        change = self.bot.change(min(self.open))
        if expire:
            self.bot.store.changes.save(change.model_copy(update={"expires_at": time.time()}))
        self.do(lambda: self.bot.tap(change.id, approve=expire))
        self.close(change.id, State.EXPIRED if expire else State.REJECTED)

    @precondition(lambda self: self.in_force)
    @rule(oldest=st.booleans(), crash=IN_FOUR_JOBS)
    def undo(self, oldest, crash):
        id = list(self.in_force)[0 if oldest else -1]
        name, have = self.in_force[id]
        if oldest and [each for each, _ in self.in_force.values()].count(name) > 1:
            with pytest.raises(Refused, match="can't be undone"):
                self.do(lambda: self.bot.undo(id))
            return
        self.do(lambda: self.bot.undo(id if oldest else None), crash)
        assert self.bot.change(id).state is State.UNDONE
        self.met[State.UNDONE.value] += 1
        del self.in_force[id]
        self.expect(name, not have)

    def close(self, id, state):
        assert self.bot.change(id).state is state, self.bot.change(id).outcome
        self.met[state.value] += 1
        self.closed.append(id)
        return self.open.pop(id)

    @invariant()
    def only_what_was_approved_went_live_and_only_once(self):
        self.do(lambda: [self.bot.tap(id) for id in self.closed])
        assert self.went_live == self.expected
        assert {package.name for package in self.bot.live.content.packages} == self.held
        assert [change.id for change in self.bot.store.changes.having(OPEN)] == sorted(self.open)
        agent = self.bot.store.agents.get(MAIN)
        assert all(each.revision == agent.revision for each in self.bot.store.containers.all())


def test_only_approved_changes_go_live_and_each_at_most_once(tmp_path, monkeypatch):
    went_live, met, make_live = [], Counter(), Agents.make_live

    def watched(agents, agent, revision):
        went_live.append({package.name for package in agents.revision(revision).content.packages})
        make_live(agents, agent, revision)

    monkeypatch.setattr(Agents, "make_live", watched)
    monkeypatch.setattr(applying, "_TURN_SECONDS", 600)  # Or a slow change would be overtaken.
    fuse, stack = Fuse(monkeypatch), AsyncExitStack()
    with asyncio.Runner() as loop:
        # Redis and the workers outlast the bot's crashes, as they do under Compose.
        own = settings_for(tmp_path, "local")
        with lock_data_folder(own.folders):  # This makes the folders.
            pass
        url = loop.run(stack.enter_async_context(private_redis(own.folders)))
        log = tmp_path / "logs/workers.log"
        loop.run(stack.enter_async_context(kept_running(*worker_process(own, url), log)))
        outside = settings_for(tmp_path, "local", redis_url=url)
        machine = seed(1)(lambda: Changes(loop, outside, fuse, went_live, met))
        brief = settings(
            max_examples=3,
            stateful_step_count=12,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        try:
            run_state_machine_as_test(machine, settings=brief)
        finally:
            loop.run(stack.aclose())
    assert met.keys() >= {"live", "rejected", "expired", "undone"}
    assert met.keys() >= {"crash on trial", "crash applying", "crash undoing"}
