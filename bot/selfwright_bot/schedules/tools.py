"""The agent's tools for schedules."""

from selfwright_bot.agents.toolbox import Arguments, Caller, HostTool, Toolbox
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.model.protocol import Json
from selfwright_bot.schedules.planner import Plan, Planner, describe
from selfwright_bot.schedules.times import in_words
from selfwright_bot.store.schedules import Schedule


class Which(Arguments):
    id: int


def add_schedule_tools(toolbox: Toolbox, planner: Planner, outbox: Outbox) -> None:
    async def set_schedule(caller: Caller, plan: Plan) -> Json:
        schedule = planner.set(caller, plan)
        # From the stored facts, so that nothing is set unseen, or otherwise than the agent says.
        outbox.say(caller.conversation.place, describe(schedule))
        return _facts(schedule)

    async def list_schedules(caller: Caller, _: Arguments) -> Json:
        return {"schedules": [_facts(each) for each in planner.in_reach(caller)]}

    async def cancel_schedule(caller: Caller, which: Which) -> Json:
        planner.store.schedules.remove(planner.for_agent(which.id, caller).id)
        outbox.say(caller.conversation.place, f"Schedule {which.id} is cancelled.")
        return {"cancelled": which.id}

    toolbox.add(
        HostTool(
            "set_schedule",
            "Do a task later and post the result here: once (`at`, a local time such as "
            "2027-01-31 15:00, or `in_minutes`), or by `cron` (five fields). `time_zone`, such as "
            "Europe/Berlin, defaults to the person's if known. With `id`, it changes, pauses or "
            "resumes that schedule. The chat is shown the next run.",
            Plan,
            set_schedule,
        ),
        HostTool("list_schedules", "List this chat's schedules.", Arguments, list_schedules),
        HostTool("cancel_schedule", "Delete a schedule.", Which, cancel_schedule),
    )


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
