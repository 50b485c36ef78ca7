"""When a schedule is due. Nothing here reads a clock, or the host's time zone."""

import math
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from selfwright_bot.base.errors import Refused
from selfwright_bot.schedules.cron import Cron

_CRON = "Give cron as five fields: minute hour day month weekday, such as 0 9 * * MON-FRI."
_LONGEST_CRON = 1000
_DAY = timedelta(days=1)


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
    if len(cron.split()) != 5 or len(cron) > _LONGEST_CRON:
        raise Refused(_CRON)
    local, run = ZoneInfo(zone), math.inf
    # If the clocks are about to go back, times that the wall has shown will come again.
    start = min(_wall(after, local), _wall(after + _DAY.total_seconds(), local) - _DAY)
    with suppress(ValueError):
        times = Cron.parse(cron)
        for wall in times.times_from(start):
            moments = _moments(wall, local, is_hourly=len(times.hours) == 24)
            run = min([run, *(moment for moment in moments if moment > after)])
            if moments and moments[0] >= run:
                return run
    raise Refused(f"{cron!r} is not valid, or never comes. {_CRON}")


def _moments(wall: datetime, zone: ZoneInfo, *, is_hourly: bool) -> list[float]:
    """A set time of day comes once, even if a change of the clocks repeats or skips it."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if first <= second:
        return [first, second] if is_hourly else [first]
    if is_hourly:
        return []
    while _wall(second, zone) < wall:  # To the end of the gap.
        second += 60
    return [second]


def _wall(moment: float, zone: ZoneInfo) -> datetime:
    return datetime.fromtimestamp(moment, zone).replace(tzinfo=None)


def in_words(moment: float, zone: str) -> str:
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%a %Y-%m-%d %H:%M} ({zone})"
