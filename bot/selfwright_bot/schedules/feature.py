"""Puts the parts of this folder together."""

from collections.abc import Collection

from selfwright_bot.chat.access import Access
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.events import TurnEnded
from selfwright_bot.domain.feature import Feature
from selfwright_bot.schedules.commands import schedule_commands
from selfwright_bot.schedules.manager import ScheduleManager
from selfwright_bot.schedules.scheduler import Scheduler
from selfwright_bot.schedules.tools import schedule_tools
from selfwright_bot.store.store import Store
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.queue import TurnQueue


def schedules_feature(
    store: Store,
    queue: TurnQueue,
    budget: Budget,
    outbox: Outbox,
    access: Access,
    platforms: Collection[str],
    *,
    team_mode: bool,
) -> Feature:
    manager = ScheduleManager(store, team_mode=team_mode)
    scheduler = Scheduler(store, queue, budget, outbox, access, platforms)
    return Feature(
        tools=schedule_tools(store, manager, outbox),
        commands=schedule_commands(store, manager),
        listeners={TurnEnded: scheduler.turn_ended},
        reconcile=[scheduler.reconcile],
        prune=[scheduler.prune],
    )
