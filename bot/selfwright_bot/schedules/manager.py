"""Setting, changing and cancelling schedules, and who may see and do which."""

import time
from dataclasses import replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.agents import Conversation
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.feature import Invocation
from selfwright_bot.domain.text import clip
from selfwright_bot.domain.tools import Arguments, Caller
from selfwright_bot.schedules.cron import Cron
from selfwright_bot.schedules.times import in_words, moment_of, next_run, zone_named
from selfwright_bot.store.schedules import Schedule
from selfwright_bot.store.store import Store

MOST_EACH = 50
LONGEST_TASK = 4000
_MOST_MINUTES = 5_000_000
_WHEN = "Give one of at, in_minutes and cron."


class ScheduleArguments(Arguments):
    id: int | None = None
    task: str = ""
    at: str = ""
    in_minutes: float | None = None
    cron: str = ""
    time_zone: str = ""
    paused: bool | None = None


def describe(schedule: Schedule) -> str:
    try:
        repeats = Cron.parse(schedule.cron).in_words() if schedule.cron else "once"
        when = f"next {in_words(schedule.due, schedule.zone)}"
    except (ValueError, KeyError, OverflowError, OSError):
        repeats, when = schedule.cron or "once", "at a time that I can't work out"
    state = f"paused ({schedule.zone})" if schedule.paused else when
    task = clip(" ".join(schedule.task.split()), 200)
    return f"Schedule {schedule.id}, for {schedule.cause.sender.name}: {repeats}, {state}\n  {task}"


def _require_person(caller: Caller) -> None:
    if caller.conversation.origin:
        raise Refused("You were asked by another agent. Leave schedules to that one.")


def _numbered(id: int, schedules: list[Schedule]) -> Schedule:
    if schedule := next((each for each in schedules if each.id == id), None):
        return schedule
    raise Refused(f"There is no schedule {id} here. One that runs once is gone when it has.")


def _owned(schedule: Schedule, asker: Message) -> Schedule:
    if schedule.cause.sender.id != asker.sender.id:
        raise Refused(
            f"Schedule {schedule.id} is someone else's. Only they can change it, and an admin can "
            "pause or cancel it with /schedules."
        )
    return schedule


class ScheduleManager:
    def __init__(self, store: Store, *, team_mode: bool = False) -> None:
        self._store = store
        self._team_mode = team_mode

    def known_in(self, here: Conversation) -> list[Schedule]:
        """All but those of other private spaces. Being an admin makes no difference."""

        def is_known(schedule: Schedule) -> bool:
            there = self._store.conversations.get(schedule.conversation)
            if there.audience is None and self._team_mode:  # Its channel may be private.
                return there.place.whole_chat == here.place.whole_chat
            return there.space().audience in ("", here.space().audience)

        return list(filter(is_known, self._store.schedules.all()))

    def visible(self, asker: Message, conversation: Conversation) -> list[Schedule]:
        """This chat's. In a direct message, also one's own elsewhere."""

        def shows(schedule: Schedule) -> bool:
            here = self._store.current(schedule.cause.place).whole_chat == asker.place.whole_chat
            return here or (asker.private and schedule.cause.sender.id == asker.sender.id)

        return list(filter(shows, self.known_in(conversation)))

    def in_reach(self, caller: Caller) -> list[Schedule]:
        """Never another agent's: to rewrite its task would be to give it orders."""
        _require_person(caller)
        own = self._store.conversations.of_agent(caller.agent.id)
        visible = self.visible(caller.cause, caller.conversation)
        return [each for each in visible if each.conversation in own]

    def for_agent(self, id: int, caller: Caller) -> Schedule:
        return _owned(_numbered(id, self.in_reach(caller)), caller.cause)

    def for_person(self, id: int, call: Invocation) -> Schedule:
        schedule = _numbered(id, self.known_in(call.conversation))
        return schedule if call.by_admin else _owned(schedule, call.message)

    def set(self, caller: Caller, given: ScheduleArguments) -> Schedule:
        if len(given.task) > LONGEST_TASK:
            raise Refused(f"Keep the task to {LONGEST_TASK:,} characters. Put the rest in a file.")
        schedule = (
            self._new(caller, given) if given.id is None else self.for_agent(given.id, caller)
        )
        changes = self._timing(schedule, given, caller.cause) | {
            "task": given.task.strip() or schedule.task
        }
        with self._store.transaction(durable=True):
            if given.time_zone:
                self._store.people.set_time_zone(caller.cause.sender.id, str(changes["zone"]))
            paused = schedule.paused if given.paused is None else given.paused
            return self.save(schedule.model_copy(update=changes), paused=paused)

    def save(self, schedule: Schedule, *, paused: bool) -> Schedule:
        """What a pause skipped is not made up for."""
        resumes = schedule.paused and not paused and schedule.cron
        zone = zone_named(schedule.zone) if resumes else schedule.zone
        due = next_run(schedule.cron, zone, time.time()) if resumes else schedule.due
        schedule = schedule.model_copy(update={"paused": paused, "due": due, "failures": 0})
        self._store.schedules.save(schedule)
        return schedule

    def _new(self, caller: Caller, given: ScheduleArguments) -> Schedule:
        owner = caller.cause.sender
        _require_person(caller)
        if not given.task.strip():
            raise Refused("Give the task: what to do then, in words that stand on their own.")
        owners = [each.cause.sender.id for each in self._store.schedules.all()]
        if owners.count(owner.id) >= MOST_EACH:
            raise Refused(f"{owner.name} has {MOST_EACH} schedules already. Cancel one first.")
        return Schedule(
            id=self._store.schedules.next_id(),
            conversation=caller.conversation.id,
            cause=replace(caller.cause, text="", quote="", attachments=(), more_coming=False),
            task=given.task,
            cron="",
            zone="",
            due=0,
            own_space=caller.space.is_private,
        )

    def _timing(
        self, schedule: Schedule, given: ScheduleArguments, cause: Message
    ) -> dict[str, object]:
        ways = bool(given.at) + bool(given.cron) + (given.in_minutes is not None)
        if ways > 1 or not (ways or schedule.due):
            raise Refused(_WHEN)
        if not ways and not given.time_zone:
            return {}
        now, zone = time.time(), self._zone(schedule, given, cause)
        cron = " ".join(given.cron.split()) if ways else schedule.cron
        if cron:
            due = next_run(cron, zone, now)
        elif given.at:
            due = moment_of(given.at, zone)
        elif given.in_minutes is not None and abs(given.in_minutes) <= _MOST_MINUTES:
            due = now + given.in_minutes * 60
        else:
            raise Refused("Give `at` for that.")
        if due <= now:
            raise Refused(f"That is past: it is now {in_words(now, zone)}. Give a later time.")
        if cause.run and not cron and due < now + 60:
            raise Refused("A schedule's run can set another no sooner than a minute from now.")
        return {"cron": cron, "zone": zone, "due": due}

    def _zone(self, schedule: Schedule, given: ScheduleArguments, cause: Message) -> str:
        """Never the host's, which says nothing of where a person is."""
        # A schedule that was set in minutes may have UTC for want of a zone.
        own = schedule.zone if schedule.cron or schedule.zone != "UTC" else ""
        last_given = self._store.people.time_zone(cause.sender.id)
        if name := given.time_zone or own or cause.time_zone or last_given:
            return zone_named(name)
        if given.in_minutes is not None:
            return "UTC"
        raise Refused(f"Give time_zone. If you don't know {cause.sender.name}'s, ask them.")
