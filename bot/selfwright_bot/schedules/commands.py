"""/schedules."""

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.commands import number
from selfwright_bot.domain.feature import Command, Invocation
from selfwright_bot.schedules.manager import ScheduleManager, describe
from selfwright_bot.store.store import Store

_USAGE = "Write /schedules to list them, or /schedules pause, resume or cancel, and a number."
_NONE = 'There are no schedules here. Ask for one, as in "remind me at 15:00".'


def schedule_commands(store: Store, manager: ScheduleManager) -> list[Command]:
    def schedules(call: Invocation) -> str:
        asker, here = call.message, call.conversation
        match [word.lower() for word in call.words]:
            case []:
                sees_all = asker.private and call.by_admin
                listed = manager.known_in(here) if sees_all else manager.visible(asker, here)
                return "\n".join(map(describe, listed)) or _NONE
            case ["pause" | "resume" | "cancel" as verb, word]:
                schedule = manager.for_person(number(word, _USAGE), call)
                if verb == "cancel":
                    store.schedules.remove(schedule.id)
                    return f"Schedule {schedule.id} is cancelled."
                schedule = manager.save(schedule, paused=verb == "pause")
                # Without its task, which may be from another chat.
                return describe(schedule).partition("\n")[0]
        raise Refused(_USAGE)

    return [Command("schedules", "What runs later: /schedules [pause|resume|cancel N]", schedules)]
