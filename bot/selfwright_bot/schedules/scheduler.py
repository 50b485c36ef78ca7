"""Starts the runs that are due. A run is a turn, as if the schedule's owner had written."""

import logging
import math
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from selfwright_bot.base.disk import is_disk_full
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import ScheduleRun
from selfwright_bot.domain.events import TurnEnded
from selfwright_bot.domain.text import clip
from selfwright_bot.schedules.times import in_words, next_run
from selfwright_bot.store.schedules import Schedule
from selfwright_bot.store.store import Store
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.presenter import NOTHING
from selfwright_bot.turns.queue import TurnQueue, causes_of_work
from selfwright_bot.turns.reader import note_block

log = logging.getLogger(__name__)

FIRST_PAUSE = 5.0
LONGEST_PAUSE = 300.0
TOLD_AT = 6  # Failures, which take about three minutes.
MOST_FAILURES = 290  # About a day.
_CLOCK_SLACK = 300  # A clock that is put back by less repeats no run.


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
        self._last_look = math.inf  # The clock may have been put back while the bot was down.
        self._retry_at: dict[int, float] = {}

    def reconcile(self) -> None:
        """What can't run now stays due. However many runs it misses, it then makes one."""
        now = time.time()
        if now < self._last_look:
            self._remove_damaged()
            self._follow_the_clock(now)
        self._last_look = now
        if not self._queue.has_model or self._budget.is_spent:
            return
        self._retry_at = {id: at for id, at in self._retry_at.items() if at > time.monotonic()}
        for schedule in self._store.schedules.due_by(now):
            is_ready = schedule.id not in self._retry_at
            if is_ready and schedule.cause.place.platform in self._platforms:
                with self._on_its_own(schedule):
                    self._start(schedule, now)

    def prune(self) -> None:
        self._remove_damaged()
        for schedule in self._store.schedules.started():
            if not self._is_under_way(schedule, schedule.conversation):
                self._store.schedules.remove(schedule.id)

    def turn_ended(self, turn: TurnEnded) -> None:
        if not (run := turn.cause.run) or turn.conversation.origin:
            return
        schedule = self._store.schedules.get(run.schedule)
        if schedule and turn.outage:
            self._postpone(schedule, run, turn.trouble)
        elif turn.outage:
            news = f"Schedule {run.schedule} did not finish. {turn.trouble}"
            self._outbox.say(turn.conversation.place, news)

    def _postpone(self, schedule: Schedule, run: ScheduleRun, trouble: str) -> None:
        """The run is due again, and is out of the way of what people write meanwhile."""
        self._store.transcripts.take_back(
            schedule.conversation, note_block(_heading(schedule))["text"]
        )
        failures = run.failures + 1
        held_up = f"Schedule {schedule.id} was due {run.due_in_words}, and can't run. {trouble}"
        task = f"Its task: {clip(schedule.task, 500)}"
        if failures < MOST_FAILURES:
            self._update(schedule, due=run.due, started=False, failures=failures)
            pause = min(FIRST_PAUSE * 2 ** min(run.failures, 10), LONGEST_PAUSE)
            self._retry_at[schedule.id] = time.monotonic() + pause
            if failures == TOLD_AT:
                self._say(schedule, f"{held_up} I will keep trying for a day.\n{task}")
        elif schedule.cron:
            self._say(schedule, f"{held_up} After a day of trying, I skip that run.\n{task}")
        else:
            self._update(schedule, started=False, paused=True)
            resume = (
                f"After a day of trying, it is paused. /schedules resume {schedule.id} runs it."
            )
            self._say(schedule, f"{held_up} {resume}\n{task}")

    def _follow_the_clock(self, now: float) -> None:
        """A next run that was worked out while the clock was fast is too far off."""
        for schedule in self._store.schedules.all():
            if schedule.paused:
                continue
            with self._on_its_own(schedule):
                in_words(schedule.due, schedule.zone)  # Better to learn now that it can't run.
                cron, zone = schedule.cron, schedule.zone
                if cron and schedule.due > next_run(cron, zone, now + _CLOCK_SLACK):
                    self._move_on(schedule, now)

    def _remove_damaged(self) -> None:
        for id, conversation in self._store.schedules.damaged():
            with self._store.transaction():
                self._store.schedules.remove(id)
                news = (
                    f"Schedule {id} was damaged in the store, and is gone. Please ask for it again."
                )
                self._outbox.say(self._store.conversations.get(conversation).place, news)

    @contextmanager
    def _on_its_own(self, schedule: Schedule) -> Iterator[None]:
        """One that can't be worked out, as with a zone that the host lacks, stops no other."""
        try:
            with self._store.transaction():
                yield
        except Exception as error:
            if is_disk_full(error):
                raise
            log.warning("Schedule %s can't run: %r", schedule.id, error)
            with self._store.transaction():
                self._update(schedule, paused=True)
                news = f"Schedule {schedule.id} is paused, since I can't work out when it runs."
                self._say(schedule, f"{news} Please ask me to set its time again.")

    def _start(self, schedule: Schedule, now: float) -> None:
        due = in_words(schedule.due, schedule.zone)
        again = f"-{schedule.failures}" if schedule.failures else ""
        cause = replace(
            schedule.cause,
            place=self._store.current(schedule.cause.place),
            id=f"schedule-{schedule.id}-{schedule.due}{again}",
            run=ScheduleRun(
                schedule.id,
                schedule.due,
                due,
                in_team_space=not schedule.own_space,
                failures=schedule.failures,
            ),
        )
        if not self._access.may_talk(cause):
            self._update(schedule, paused=True)
            news = f"Schedule {schedule.id} is paused, since {cause.sender} no longer has access."
            if self._store.conversations.get(schedule.conversation).own_space:
                return self._say(schedule, news)
            return self._outbox.tell_admins(news)
        if self._budget.is_spent_by(cause.sender):
            news = f"Schedule {schedule.id} has to wait. {self._budget.used_up(cause.sender)}"
            return self._outbox.say(cause.place, news, once=f"capped:{cause.key}")
        if schedule.cron and not again and self._is_under_way(schedule, schedule.conversation):
            return self._move_on(schedule, now)
        if self._budget.has_work_within_caps(schedule.conversation):
            # In line behind a turn, it would be lost to a /stop that is meant for that.
            return None
        self._move_on(schedule, now)
        held_up = " An outage held it up: don't repeat what is done above." if again else ""
        note = (
            f"{_heading(schedule)} {cause.sender}, was due {due}. It is now "
            f"{in_words(now, schedule.zone)}.{held_up} Only your last message is posted. If there "
            f"is nothing to tell, make that {NOTHING} alone. The task:\n{schedule.task}"
        )
        return self._queue.post(schedule.conversation, cause, note)

    def _move_on(self, schedule: Schedule, now: float) -> None:
        if schedule.cron:
            self._update(schedule, due=next_run(schedule.cron, schedule.zone, now), failures=0)
        else:
            self._update(schedule, started=True, failures=0)

    def _update(self, schedule: Schedule, **changes: object) -> None:
        self._store.schedules.save(schedule.model_copy(update=changes))

    def _say(self, schedule: Schedule, text: str) -> None:
        self._outbox.say(schedule.cause.place, text)

    def _is_under_way(self, schedule: Schedule, conversation: int) -> bool:
        """Also if the run has handed its work to another agent."""
        conversations = self._store.conversations
        runs = [cause.run for cause in causes_of_work(conversations, conversation)]
        return any(run and run.schedule == schedule.id for run in runs) or any(
            self._is_under_way(schedule, each.id) for each in conversations.branches(conversation)
        )


def _heading(schedule: Schedule) -> str:
    return f"Schedule {schedule.id}, which you set for"
