"""The agent's tools for schedules."""

from typing import Any

from selfwright_bot.base.types import Json
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.tools import Arguments, BotTool, Caller
from selfwright_bot.schedules.manager import ScheduleArguments, ScheduleManager, describe
from selfwright_bot.schedules.times import in_words
from selfwright_bot.store.schedules import Schedule
from selfwright_bot.store.store import Store


class WhichSchedule(Arguments):
    id: int


def schedule_tools(store: Store, manager: ScheduleManager, outbox: Outbox) -> list[BotTool[Any]]:
    async def set_schedule(caller: Caller, given: ScheduleArguments) -> Json:
        schedule = manager.set(caller, given)
        # From the stored facts, so that nothing is set unseen, or otherwise than the agent says.
        outbox.say(caller.conversation.place, describe(schedule))
        return _facts(schedule)

    async def list_schedules(caller: Caller, _: Arguments) -> Json:
        return {"schedules": [_facts(each) for each in manager.in_reach(caller)]}

    async def cancel_schedule(caller: Caller, which: WhichSchedule) -> Json:
        store.schedules.remove(manager.for_agent(which.id, caller).id)
        outbox.say(caller.conversation.place, f"Schedule {which.id} is cancelled.")
        return {"cancelled": which.id}

    return [
        BotTool(
            "set_schedule",
            "Do a task later and post the result here: once (`at`, a local time such as "
            "2027-01-31 15:00, or `in_minutes`), or by `cron` (five fields). `time_zone`, such as "
            "Europe/Berlin, defaults to the person's if known. With `id`, it changes, pauses or "
            "resumes that schedule. The chat is shown the next run.",
            ScheduleArguments,
            set_schedule,
        ),
        BotTool("list_schedules", "List this chat's schedules.", Arguments, list_schedules),
        BotTool("cancel_schedule", "Delete a schedule.", WhichSchedule, cancel_schedule),
    ]


def _facts(schedule: Schedule) -> Json:
    return {
        "id": schedule.id,
        "owner": str(schedule.cause.sender),
        "task": schedule.task,
        "cron": schedule.cron or None,
        "time_zone": schedule.zone,
        "paused": schedule.paused,
        "next_run": None if schedule.paused else in_words(schedule.due, schedule.zone),
    }
