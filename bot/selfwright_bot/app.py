"""Puts the bot together, and runs it.

A message goes adapter -> Inbox -> Turns -> Turn -> Outbox -> adapter.
A request goes Requests -> Road (trial) -> card -> Approvals -> Road (switch) -> Turns.
"""

import asyncio
import functools
import itertools
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from selfwright_bot import control
from selfwright_bot.agents.box import Site
from selfwright_bot.agents.budget import Budget
from selfwright_bot.agents.commands import agent_commands
from selfwright_bot.agents.memory import Memory
from selfwright_bot.agents.quota import Quota
from selfwright_bot.agents.steps import Steps
from selfwright_bot.agents.supervisor import Supervisor
from selfwright_bot.agents.toolbox import Toolbox
from selfwright_bot.agents.tools import add_agent_tools
from selfwright_bot.agents.turns import Turns
from selfwright_bot.builders.assignments import Assignments
from selfwright_bot.builders.review import Reviewer
from selfwright_bot.changes.approvals import Approvals
from selfwright_bot.changes.cleanup import Cleanup
from selfwright_bot.changes.commands import change_commands, undo_for_operator
from selfwright_bot.changes.ledger import Ledger
from selfwright_bot.changes.requests import Requests
from selfwright_bot.changes.reversals import Reversals
from selfwright_bot.changes.road import Road
from selfwright_bot.changes.tools import add_change_tools
from selfwright_bot.changes.trial import Trials
from selfwright_bot.changes.upgrades import Upgrades
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.adapter import Adapter
from selfwright_bot.chat.commands import Commands
from selfwright_bot.chat.inbox import Inbox
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.chat.role_commands import role_commands
from selfwright_bot.chat.strangers import Strangers
from selfwright_bot.chat.testcard import TestCards
from selfwright_bot.disk import Disk
from selfwright_bot.errors import CannotStart, DiskFull
from selfwright_bot.jobs import Jobs
from selfwright_bot.model.protocol import Model
from selfwright_bot.monitor.health import Health
from selfwright_bot.proxy.server import Proxy
from selfwright_bot.schedules.clock import Clock
from selfwright_bot.schedules.commands import schedule_commands
from selfwright_bot.schedules.planner import Planner
from selfwright_bot.schedules.tools import add_schedule_tools
from selfwright_bot.services import running_services
from selfwright_bot.settings import Settings
from selfwright_bot.shipped import shipped_revision
from selfwright_bot.store.agents import MAIN
from selfwright_bot.store.store import Store
from selfwright_bot.tasks import Tasks
from selfwright_bot.team.commands import team_commands
from selfwright_bot.team.courier import Courier
from selfwright_bot.team.roster import Roster
from selfwright_bot.team.tools import add_team_tools
from selfwright_bot.vault import Vault
from selfwright_workers.jobs import JobFailed, Probe, SandboxKind
from selfwright_workers.registries import configured_registries

_CHECK_SECONDS = 2
_CHECKS_BETWEEN_CLEANUPS = 1800
_DRAIN_SECONDS = 8  # Docker kills a container ten seconds after asking it to stop.


class Bot:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        site: Site,
        model: Model | None,
        adapters: dict[str, Adapter[Any]],
    ) -> None:
        self.store = store
        self.adapters = adapters
        self.tasks = tasks = Tasks()
        self.access = access = Access(settings, store, adapters)
        self.outbox = outbox = Outbox(store, adapters, access, tasks)
        self._disk = Disk(site.folders.home, outbox.alert_admins)
        tasks.on_disk_full = self._disk.filled
        card_seconds = settings.card_hours * 3600

        memory = Memory(site.folders, store, site.vault)
        toolbox = Toolbox(store)
        supervisor = Supervisor(site, store, memory, outbox, tasks, settings.idle_minutes * 60)
        budget = Budget(store, outbox, access, settings.daily_dollars)
        steps = Steps(store, model, budget, settings.context_tokens) if model else None
        turns = Turns(store, steps, budget, supervisor, toolbox, memory, outbox, adapters, tasks)
        self.turns = turns
        self.health = Health(site, turns)

        ledger = Ledger(store, outbox, turns)
        self.cleanup = Cleanup(site, store, tasks)
        trials = Trials(site, store)
        self.road = road = Road(
            store, ledger, trials, supervisor, self.cleanup, site.jobs, tasks, card_seconds
        )
        self.requests = requests = Requests(store, ledger, road, site.vault)
        self.reversals = reversals = Reversals(store, requests, outbox)
        self.approvals = approvals = Approvals(settings, store, ledger, road, outbox, access)
        supervisor.on_crash_loop = reversals.roll_back
        self.supervisor = supervisor

        upgrades = Upgrades(store, requests, reversals, outbox, shipped_revision())
        courier = Courier(turns)
        reviewer = Reviewer(site.folders, store, trials, site.vault)
        assignments = Assignments(courier, reviewer, requests, upgrades, settings.task_minutes * 60)
        roster = Roster(turns, assignments, requests)
        turns.on_end, turns.on_stop = assignments.turn_ended, assignments.stopped

        planner = Planner(store, access)

        add_schedule_tools(toolbox, planner, outbox)
        add_team_tools(toolbox, roster, courier, assignments)
        add_agent_tools(toolbox, store, memory, outbox, site.folders.home / "sent")
        add_change_tools(toolbox, store, requests, supervisor, site.proxy)
        quota = Quota(site.folders.agents, supervisor, memory, outbox, tasks)
        toolbox.warning = quota.warning
        self.commands = commands = Commands(access)
        commands.handlers |= agent_commands(turns, site.sandbox)
        commands.handlers |= change_commands(store, requests, reversals) | role_commands(access)
        commands.handlers |= team_commands(store, roster, access) | schedule_commands(planner)

        self.strangers = strangers = Strangers(store, access, outbox, card_seconds)
        self.test_cards = tests = TestCards(store, outbox)
        self.inbox = inbox = Inbox(
            store, access, strangers, approvals, tests, commands, turns, outbox, adapters, tasks
        )
        self._checked = (
            outbox,
            approvals,
            strangers,
            road,
            supervisor,
            inbox,
            turns,
            assignments,
            upgrades,
            quota,
            Clock(store, turns, access),
        )

    def check(self) -> None:
        """Compare the store with what is under way, and start whatever is missing."""
        if self._disk.is_still_full():
            return  # Or builds and model calls would be made again and again, and thrown away.
        for part in self._checked:
            try:
                part.check()
            except Exception as error:
                self.tasks.report(f"The check of {type(part).__name__} failed", error)

    async def listen(self, until: asyncio.Task[None] | None = None) -> None:
        """Until an adapter or that task ends, or a signal comes."""
        signalled = asyncio.Event()
        asyncio.get_running_loop().set_exception_handler(
            lambda _, context: self.tasks.report(context["message"], context.get("exception"))
        )
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        listening = [adapter.listen(self.inbox) for adapter in self.adapters.values()]
        running = [asyncio.ensure_future(each) for each in (*listening, self._keep_checking())]
        running += [until] if until else []
        waiting = asyncio.ensure_future(signalled.wait())
        try:
            ended, _ = await asyncio.wait([*running, waiting], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (*running, waiting):
                task.cancel()
            await asyncio.wait([*running, waiting])
        for task in ended:
            task.result()
        if "terminal" not in self.adapters:  # Someone at a terminal wants out now.
            with suppress(TimeoutError):
                await asyncio.wait_for(self.tasks.settled(), _DRAIN_SECONDS)

    async def _keep_checking(self) -> None:
        for count in itertools.count(1):
            await asyncio.sleep(_CHECK_SECONDS)
            self.check()
            if count % _CHECKS_BETWEEN_CLEANUPS == 0:
                self.cleanup.soon()
                self.tasks.ensure("prune", self.inbox.prune)


@asynccontextmanager
async def running_bot(
    settings: Settings, model: Model | None, adapters: Sequence[Adapter[Any]]
) -> AsyncIterator[Bot]:
    folders = settings.folders
    async with AsyncExitStack() as stack:
        redis_url = await stack.enter_async_context(running_services(settings))
        jobs = Jobs(redis_url, folders, settings.registry)
        stack.push_async_callback(jobs.close)
        store = Store(folders.home)
        stack.callback(store.close)
        for adapter in adapters:
            stack.push_async_callback(adapter.close)
            await adapter.connect()
        if not store.agents.all():
            with store.transaction():
                store.agents.add(
                    MAIN, MAIN, store.agents.add_revision(shipped_revision(), None).id, "main", None
                )

        registries = functools.cache(
            lambda: asyncio.ensure_future(asyncio.to_thread(configured_registries))
        )
        asks = settings.network == "ask"
        proxy = Proxy(lambda: asyncio.shield(registries()), ca_bundle=settings.ca_bundle, asks=asks)
        try:
            site = Site(
                folders,
                jobs,
                await _sandbox(settings, store, jobs),
                proxy,
                Vault(folders.home),
                store.audit,
            )
            bot = Bot(settings, store, site, model, {each.platform: each for each in adapters})
            stack.push_async_callback(bot.supervisor.close)
            stack.push_async_callback(bot.tasks.close)
            await bot.supervisor.open()
        except JobFailed as failure:
            raise CannotStart(str(failure)) from None
        undo = functools.partial(undo_for_operator, bot.reversals, bot.road)
        asked = control.answering(folders, {"status": bot.health.status, "undo": undo})
        await stack.enter_async_context(asked)
        if store.fact("running"):
            bot.turns.after_crash()
        store.set_fact("running", "yes")
        bot.outbox.retry_cards()
        bot.check()
        yield bot
        with suppress(DiskFull):
            store.set_fact("running", "")


async def _sandbox(settings: Settings, store: Store, jobs: Jobs) -> SandboxKind:
    """Probed once and stored, so that an engine that is down today moves nobody to another."""
    stored = store.fact("sandbox")
    wanted = stored if stored and settings.sandbox == "auto" else settings.sandbox
    if wanted == stored == "docker":
        return "docker"  # A probe fails at once, where other jobs wait for an engine to start.
    chosen = (await jobs.run(Probe.model_validate({"wanted": wanted}))).sandbox
    if chosen != stored:
        with store.transaction():
            store.set_fact("sandbox", chosen)
            store.agents.forget_images()
    return chosen
