"""Starts the runs that are due. A run is a turn, as if the schedule's owner had written."""

import time
from collections.abc import Collection
from dataclasses import replace

from selfwright_bot.chat.access import Access
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import ScheduleRun
from selfwright_bot.schedules.times import in_words, next_run
from selfwright_bot.store.schedules import Schedule
from selfwright_bot.store.store import Store
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.presenter import NOTHING
from selfwright_bot.turns.queue import TurnQueue


class Scheduler:
    def __init__(
        self,
        store: Store,
        queue: TurnQueue,
        budget: Budget,
        outbox: Outbox,
        access: Access,
        platforms: Collection[str],
    ) -> None:
        self._store = store
        self._queue = queue
        self._budget = budget
        self._outbox = outbox
        self._access = access
        self._platforms = platforms

    def reconcile(self) -> None:
        """What can't run now stays due. However many runs it misses, it then makes one."""
        if not self._queue.has_model or self._budget.is_spent:
            return
        now = time.time()
        for schedule in self._store.schedules.due_by(now):
            if schedule.cause.place.platform in self._platforms:
                with self._store.transaction():
                    self._start(schedule, now)

    def _start(self, schedule: Schedule, now: float) -> None:
        due = in_words(schedule.due, schedule.zone)
        cause = replace(
            schedule.cause,
            place=self._store.current(schedule.cause.place),
            id=f"schedule-{schedule.id}-{schedule.due}",
            run=ScheduleRun(schedule.id, schedule.due, due),
        )
        if not self._access.may_talk(cause):
            self._store.schedules.save(schedule.model_copy(update={"paused": True}))
            news = f"Schedule {schedule.id} is paused, since {cause.sender} no longer has access."
            return self._outbox.tell_admins(news)
        if schedule.cron and self._is_under_way(schedule, schedule.conversation):
            return self._move_on(schedule, now)
        if self._queue.has_work(schedule.conversation):
            # In line behind a turn, it would be lost to a /stop that is meant for that.
            return None
        self._move_on(schedule, now)
        note = (
            f"Schedule {schedule.id}, which you set for {cause.sender}, was due {due}. It is now "
            f"{in_words(now, schedule.zone)}. Only your last message is posted. If there is "
            f"nothing to tell, make that {NOTHING} alone. The task:\n{schedule.task}"
        )
        return self._queue.post(schedule.conversation, cause, note)

    def _move_on(self, schedule: Schedule, now: float) -> None:
        if schedule.cron:
            following = next_run(schedule.cron, schedule.zone, now)
            self._store.schedules.save(schedule.model_copy(update={"due": following}))
        else:
            self._store.schedules.remove(schedule.id)

    def _is_under_way(self, schedule: Schedule, conversation: int) -> bool:
        """Also if the run has handed its work to another agent."""
        conversations = self._store.conversations
        waiting = [
            pending.cause for pending in conversations.pending(conversation) if pending.wakes
        ]
        runs = [cause.run for cause in (conversations.get(conversation).cause, *waiting) if cause]
        return any(run and run.schedule == schedule.id for run in runs) or any(
            self._is_under_way(schedule, each.id) for each in conversations.branches(conversation)
        )
