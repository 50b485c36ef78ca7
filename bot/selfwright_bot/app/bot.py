"""Puts the bot together, layer by layer from the bottom, and keeps it going.

A message goes adapter -> Router -> TurnQueue -> TurnRunner -> Turn -> Outbox -> adapter.
"""

import asyncio
import itertools
import signal
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from selfwright_bot.activity.feature import activity_feature
from selfwright_bot.app.health import Health
from selfwright_bot.app.housekeeping import housekeeping_feature
from selfwright_bot.app.router import Router
from selfwright_bot.base.disk import Damage, Disk
from selfwright_bot.base.settings import Settings
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.changes.feature import changes_feature
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.access_requests import AccessRequests
from selfwright_bot.chat.audiences import Audiences
from selfwright_bot.chat.cards import Cards
from selfwright_bot.chat.commands import Commands
from selfwright_bot.chat.feature import access_feature
from selfwright_bot.chat.menus import AdminMenus
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.chat.pending import pending_command
from selfwright_bot.chat.setup_card import SetupCards
from selfwright_bot.cluster.feature import volumes_feature
from selfwright_bot.cluster.volumes import VolumeWorkspaces
from selfwright_bot.containers.calls import ContainerCalls
from selfwright_bot.containers.feature import memory_feature
from selfwright_bot.containers.images import LiveImages
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.quota import Quota
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.events import (
    CapChanged,
    ConversationStopped,
    DiskFilled,
    Event,
    MessageQueued,
)
from selfwright_bot.domain.feature import Feature
from selfwright_bot.forgetting.feature import forgetting_feature
from selfwright_bot.gate.checks import Gate
from selfwright_bot.gate.feature import gate_feature
from selfwright_bot.logins.feature import logins_feature
from selfwright_bot.model.models import Models
from selfwright_bot.platforms.adapter import Adapter
from selfwright_bot.schedules.feature import schedules_feature
from selfwright_bot.sharing.feature import sharing_feature
from selfwright_bot.store.store import Store
from selfwright_bot.team.feature import team_feature
from selfwright_bot.turns.background import Background
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.container_tools import ContainerTools
from selfwright_bot.turns.feature import conversation_feature
from selfwright_bot.turns.model_choice import model_feature
from selfwright_bot.turns.queue import TurnQueue
from selfwright_bot.turns.receipts import Receipts
from selfwright_bot.turns.runner import TurnRunner
from selfwright_bot.turns.sent import SentFiles
from selfwright_bot.turns.steps import StepRunner
from selfwright_bot.turns.toolbox import Toolbox
from selfwright_bot.turns.usage import usage_feature
from selfwright_bot.voice.transcriber import transcriber_of
from selfwright_bot.web_search.engines import engine_of
from selfwright_bot.web_search.feature import web_search_feature

_RECONCILE_SECONDS = 2
_ROUNDS_BETWEEN_PRUNES = 1800
_DRAIN_SECONDS = 8  # Docker kills a container ten seconds after asking it to stop.


class Bot:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        runtime: Runtime,
        models: Models | None,
        adapters: dict[str, Adapter[Any]],
        extra: Sequence[Feature] = (),
    ) -> None:
        home, publish = runtime.folders.home, self._publish
        self.store = store
        self.adapters = adapters
        self.tasks = tasks = Tasks(on_disk_full=partial(publish, DiskFilled()))

        self.access = access = Access(settings, store, adapters)
        self.outbox = outbox = Outbox(store, adapters, access, tasks)
        self.access_requests = AccessRequests(store, access, outbox, settings.card_seconds)
        self.setup_cards = SetupCards(store, outbox)
        self._disk = Disk(home, outbox.alert_admins)
        self._damage = Damage(store.take_damage, outbox.alert_admins)

        memory = Memory(
            home,
            runtime.workspaces,
            store,
            runtime.vault,
            team_mode=settings.mode == "team",
            is_admin=access.is_admin,
        )
        self.images = images = LiveImages(runtime, store, outbox)
        self.supervisor = supervisor = Supervisor(
            settings, runtime, store, images, memory, tasks, publish
        )
        calls = ContainerCalls(supervisor, runtime.workspaces)
        quota = Quota(runtime.folders, supervisor, runtime.workspaces, outbox, tasks)
        budget = Budget(store, outbox, publish, settings.daily_dollars, settings.person_dollars)
        sent = SentFiles(store, home / "sent")
        queue = TurnQueue(store, outbox, publish, has_model=models is not None)
        background = Background(store, queue, supervisor, memory, outbox, tasks, runtime.activity)

        team_mode = settings.mode == "team"
        self.health = Health(store, runtime, supervisor, budget, adapters, models)
        self.changes = changes = changes_feature(
            settings, store, runtime, images, supervisor, queue, outbox, access, tasks, publish
        )
        logins, login_calls, pastes = logins_feature(
            store, runtime.keyring, supervisor, queue.post, outbox, access, tasks
        )
        features = [  # In the order of the menu of commands.
            self.health.feature(),
            background.feature(),
            conversation_feature(store, queue, memory, outbox, sent),
            changes,
            memory_feature(store, memory, outbox, tasks, settings.card_seconds),
            schedules_feature(store, queue, budget, outbox, access, adapters, team_mode=team_mode),
            usage_feature(store, budget, team_mode=team_mode),
            model_feature(store, models),
            web_search_feature(
                store,
                budget,
                engine_of(settings, models),
                approved_hosts_only=runtime.proxy.approved_hosts_only,
            ),
            activity_feature(store, runtime.activity, tasks, expires=bool(settings.keep_days)),
            team_feature(
                store,
                runtime,
                supervisor,
                memory,
                queue,
                budget,
                outbox,
                changes,
                access,
                models,
                settings,
            ),
            logins,
            access_feature(access, self.access_requests, self.setup_cards),
            forgetting_feature(
                settings, store, queue, supervisor, memory, outbox, changes, publish
            ),
            sharing_feature(store, runtime, changes, access),
            housekeeping_feature(store, sent, tasks),
            Receipts(store, adapters, tasks).feature(),
            Feature(reconcile=[AdminMenus(access, adapters, tasks).reconcile]),
            *extra,
        ]
        if isinstance(runtime.workspaces, VolumeWorkspaces):
            features.append(volumes_feature(runtime.workspaces, supervisor.pool.spaces, tasks))
        gate = Gate(store, outbox, access, settings.card_seconds, team_mode=team_mode)
        tools = (tool for each in features for tool in each.tools)
        inside = ContainerTools(supervisor, calls, login_calls, gate, quota, runtime.vault)
        toolbox = Toolbox(tools, inside, background, runtime.activity)
        features.append(
            gate_feature(
                settings,
                store,
                gate,
                toolbox,
                queue,
                memory,
                outbox,
                access,
                changes.requests,
                runtime.activity,
                tasks,
            )
        )

        self.controls = {name: run for each in features for name, run in each.controls.items()}
        cards = Cards((kind for each in features for kind in each.cards), access, store.audit)
        waiting = [one for each in features for one in each.pending]
        self.commands = commands = Commands(
            [*(one for f in features for one in f.commands), pending_command(store, cards, waiting)]
        )
        steps = StepRunner(store, models, budget, settings.context_tokens) if models else None
        runner = TurnRunner(
            store,
            queue,
            steps,
            budget,
            supervisor,
            toolbox,
            memory,
            outbox,
            adapters,
            transcriber_of(settings),
            self._disk.is_still_full,
            tasks,
            publish,
        )
        audiences = Audiences(store, own_spaces=settings.mode == "team")
        self.router = router = Router(
            store,
            access,
            self.access_requests,
            audiences,
            commands,
            cards,
            pastes,
            queue,
            outbox,
            adapters,
            tasks,
        )
        core = Feature(
            listeners={
                MessageQueued: lambda event: runner.wake(event.conversation, event.joins),
                ConversationStopped: lambda event: runner.cancel(event.conversation),
                CapChanged: lambda event: runner.reconcile(),
                DiskFilled: lambda event: self._disk.filled(),
            },
            reconcile=[each.reconcile for each in (outbox, supervisor, router, runner, quota)],
        )
        self._features = [*features, core]

    def reconcile(self) -> None:
        """Compare the store with what is under way, and start whatever is missing."""
        # On a full disk, builds and model calls would be made again and again, and thrown away.
        if not (self._damage.is_recent() or self._disk.is_still_full()):
            self._run_each(step for feature in self._features for step in feature.reconcile)

    def prune(self) -> None:
        self._run_each(step for feature in self._features for step in feature.prune)

    async def listen(self, until: asyncio.Task[None] | None = None) -> None:
        """Until an adapter or that task ends, or a signal comes."""
        signalled = asyncio.Event()
        asyncio.get_running_loop().set_exception_handler(
            lambda _, context: self.tasks.report(context["message"], context.get("exception"))
        )
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        listening = [adapter.listen(self.router) for adapter in self.adapters.values()]
        own = (self._keep_reconciling(), self.health.lag.measure())
        running = [asyncio.ensure_future(each) for each in (*listening, *own)]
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

    async def _keep_reconciling(self) -> None:
        for count in itertools.count(1):
            await asyncio.sleep(_RECONCILE_SECONDS)
            self.reconcile()
            if count % _ROUNDS_BETWEEN_PRUNES == 0:
                self.prune()

    def _publish(self, event: Event) -> None:
        for feature in self._features:
            if listener := feature.listeners.get(type(event)):
                listener(event)

    def _run_each(self, steps: Iterable[Callable[[], None]]) -> None:
        for step in steps:
            try:
                step()
            except Exception as error:
                self.tasks.report(f"{step.__qualname__} failed", error)
