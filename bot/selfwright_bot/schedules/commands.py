"""/schedules."""

from selfwright_bot.chat.commands import Handler, Invocation, number
from selfwright_bot.errors import Refused
from selfwright_bot.schedules.planner import Planner, describe

_USAGE = "Write /schedules to list them, or /schedules pause, resume or cancel, and a number."
_NONE = 'There are no schedules here. Ask for one, as in "remind me at 15:00".'


def schedule_commands(planner: Planner) -> dict[str, Handler]:
    def schedules(call: Invocation) -> str:
        asker = call.message
        match [word.lower() for word in call.words]:
            case []:
                sees_all = asker.private and planner.access.is_admin(asker.sender.id)
                listed = planner.store.schedules.all() if sees_all else planner.visible(asker)
                return "\n".join(map(describe, listed)) or _NONE
            case ["pause" | "resume" | "cancel" as verb, word]:
                schedule = planner.for_person(number(word, _USAGE), asker)
                if verb == "cancel":
                    planner.store.schedules.remove(schedule.id)
                    return f"Schedule {schedule.id} is cancelled."
                schedule = planner.save(schedule, paused=verb == "pause")
                # Without its task, which may be from another chat.
                return describe(schedule).partition("\n")[0]
        raise Refused(_USAGE)

    return {"schedules": schedules}
