"""Times as people type them."""

import math
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

_UNITS = {"m": "minute", "h": "hour", "d": "day", "w": "week"}
_SPAN = re.compile(r"([1-9][0-9]{0,3})(m|mins?|minutes?|h|hours?|d|days?|w|weeks?)")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


@dataclass(frozen=True)
class Period:
    title: str = ""
    since: float = 0
    until: float = math.inf


def period_of(word: str, now: datetime) -> Period | None:
    """None if the word is no time. Days are those of the zone of `now`."""
    word, today = word.lower(), now.date()
    if span := _SPAN.fullmatch(word):
        number, unit = int(span[1]), _UNITS[span[2][0]]
        title = f"in the last {number} {unit}s" if number > 1 else f"in the last {unit}"
        return Period(title, now.timestamp() - timedelta(**{f"{unit}s": number}).total_seconds())
    if word in ("today", "yesterday"):
        return _day(word, today - timedelta(days=word == "yesterday"), now)
    if word in _WEEKDAYS:
        day = today - timedelta(days=(today.weekday() - _WEEKDAYS.index(word)) % 7)
        return _day(f"on {day}", day, now)
    if not re.fullmatch(r"2[0-9]{3}-[0-9]{2}-[0-9]{2}", word):
        return None
    try:
        return _day(f"on {word}", date.fromisoformat(word), now)
    except ValueError:
        return None


def _day(title: str, day: date, now: datetime) -> Period:
    start = datetime.combine(day, time(), now.tzinfo)
    return Period(title, start.timestamp(), (start + timedelta(days=1)).timestamp())
