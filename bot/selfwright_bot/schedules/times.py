"""When a schedule is due. Nothing here reads a clock, or the host's time zone."""

from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from croniter import croniter

from selfwright_bot.base.errors import Refused

_CRON = "Give cron as five fields: minute hour day month weekday, such as 0 9 * * MON-FRI."


@cache
def _zones() -> dict[str, str]:
    """Not the host's own zone, which would differ on the next host."""
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def zone_named(name: str) -> str:
    if not (zone := _zones().get(name.strip().lower().replace(" ", "_"))):
        raise Refused(f"There is no time zone {name!r}. Give a name such as America/Sao_Paulo.")
    return zone


def moment_of(at: str, zone: str) -> float:
    try:
        moment = datetime.fromisoformat(at.strip())
        if len(at.strip()) <= len("2027-01-31") or moment.year > 9000:
            raise ValueError
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp()
    except ValueError:
        raise Refused("Give `at` as a local date and time, such as 2027-01-31 15:00.") from None


def next_run(cron: str, zone: str, after: float) -> float:
    fields = cron.split()
    if len(fields) != 5:
        raise Refused(_CRON)
    local = ZoneInfo(zone)
    try:
        runs = croniter(cron, datetime.fromtimestamp(after, local))
        run = runs.get_next(float)
        # When clocks go back an hour comes twice, but a set time of day must not.
        while datetime.fromtimestamp(run, local).fold and not fields[1].startswith("*"):
            run = runs.get_next(float)
    except ValueError:
        raise Refused(f"{cron!r} is not valid, or never comes. {_CRON}") from None
    return run


def in_words(moment: float, zone: str) -> str:
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%a %Y-%m-%d %H:%M} ({zone})"
