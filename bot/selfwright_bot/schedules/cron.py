"""A cron expression: which times it names, and what it says in words. Both come from one reading.

The libraries that we tried read `9-9` as every hour, or refuse `SAT-SUN`.
"""

import calendar
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time

_DAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_MONTHS = tuple(
    "January February March April May June July August September October November December".split()  # noqa: SIM905
)
_ANY = ("*", "?", "*/1")
_YEARS = 41  # A fifth Monday in February can be forty years away.
_MOST_TIMES_LISTED = 6


@dataclass(frozen=True)
class Cron:
    """A day counts if any of the four kinds of rule names it."""

    minutes: list[int]
    hours: list[int]
    months: list[int]
    days: list[int]  # Of the month. -1 is the last.
    nearest: list[int]  # The working day that is nearest to that day of the month.
    weekdays: list[int]  # Sunday is 0.
    nths: list[tuple[int, int]]  # A weekday, and which one of the month. -1 is the last.

    @classmethod
    def parse(cls, text: str) -> "Cron":
        """Raises `ValueError`."""
        minute, hour, day, month, weekday = text.lower().split()
        days, nearest, weekdays, nths = set[int](), set[int](), set[int](), set()
        for term in [] if day in _ANY and weekday not in _ANY else day.replace("?", "*").split(","):
            if term == "l":
                days.add(-1)
            elif "w" in term:
                nearest.add(_number(term.strip("w"), 1, 31))
            else:
                days.update(_values(re.sub("-l", "-31", term), 1, 31))
                days.update([-1] if term.endswith("-l") else [])
        for term in [] if weekday in _ANY else weekday.split(","):
            if "#" in term:
                which, nth = term.split("#")
                nths |= {(each, _number(nth, 1, 5)) for each in _weekdays(which)}
            elif "l" in term:
                nths |= {(each, -1) for each in _weekdays(term.strip("l"))}
            else:
                weekdays.update(_weekdays(term))
        return cls(
            _values(minute, 0, 59),
            _values(hour, 0, 23),
            _values(month, 1, 12, _MONTHS),
            sorted(days, key=lambda each: each % 33),
            sorted(nearest),
            sorted(weekdays),
            sorted(nths),
        )

    def times_from(self, start: datetime) -> Iterator[datetime]:
        """As a clock on the wall shows them, in order."""
        for year, month in itertools.product(range(start.year, start.year + _YEARS), self.months):
            last = calendar.monthrange(year, month)[1]
            first = start.day if (year, month) == (start.year, start.month) else 1
            for day in range(first, last + 1) if (year, month) >= (start.year, start.month) else ():
                if self._names(date(year, month, day), last):
                    for hour, minute in itertools.product(self.hours, self.minutes):
                        if (year, month, day, hour, minute) >= _fields(start):
                            yield datetime.combine(date(year, month, day), time(hour, minute))

    def in_words(self) -> str:
        days = self._days_in_words()
        if len(self.months) < 12:
            months = f"in {_spans(self.months, ('', *_MONTHS))}"
            days = f"{months}, {days}" if "also" in days else f"{days} {months}"
        runs = _runs(self.hours)
        is_scattered = len(self.minutes) == 1 and (len(runs) > 2 or min(map(len, runs)) == 1)
        if is_scattered or len(self.hours) * len(self.minutes) <= _MOST_TIMES_LISTED:
            times = itertools.product(self.hours, self.minutes)
            return f"{days} at {_listed([f'{hour:02}:{minute:02}' for hour, minute in times])}"
        return self._often() if days == "every day" else f"{days}, {self._often()}"

    def _names(self, day: date, last: int) -> bool:
        weekday = day.isoweekday() % 7
        return (
            day.day in self.days
            or (day.day == last and -1 in self.days)
            or weekday in self.weekdays
            or (weekday, (day.day + 6) // 7) in self.nths
            or (day.day + 7 > last and (weekday, -1) in self.nths)
            or any(day.day == _working_day(day, each, last) for each in self.nearest)
        )

    def _days_in_words(self) -> str:
        if len(self.weekdays) == 7 or set(self.days) >= set(range(1, 32)):
            return "every day"
        # Each kind on its own, or "the 1st and last Friday" would read as two Fridays.
        monthly = [
            [_spans(self.days, [*map(_ordinal, range(32)), "last day"])] if self.days else [],
            [f"working day nearest the {_ordinal(each)}" for each in self.nearest],
            [f"{_ordinal(n) if n > 0 else 'last'} {_DAYS[day]}" for day, n in self.nths],
        ]
        parts = [f"on the {_listed(kind)} of the month" for kind in monthly if kind]
        if weekdays := sorted(day or 7 for day in self.weekdays):
            parts.append(f"every {_spans(weekdays, (*_DAYS, 'Sunday'))}")
        return " and also ".join(parts)

    def _often(self) -> str:
        minutes, hours = self.minutes, self.hours
        step = 60 // len(minutes)
        if minutes == list(range(0, 60, step)):
            often = {1: "every minute", 60: "every hour"}.get(step, f"every {step} minutes")
        else:
            often = f"every hour at {_spans(minutes, [f':{each:02}' for each in range(60)])}"
        if len(hours) == 24:
            return often
        spans = [
            f"from {run[0]:02}:{minutes[0]:02} to {run[-1]:02}:{minutes[-1]:02}"
            for run in _runs(hours)
        ]
        return f"{often} {_listed(spans)}"


def _fields(moment: datetime) -> tuple[int, ...]:
    return moment.year, moment.month, moment.day, moment.hour, moment.minute


def _working_day(month: date, day: int, last: int) -> int:
    """Never in another month."""
    day = min(day, last)
    near = (each for each in (day, day - 1, day + 1, day - 2, day + 2) if 1 <= each <= last)
    return next(each for each in near if month.replace(day=each).weekday() < 5)


def _weekdays(field: str) -> list[int]:
    return [each % 7 for each in _values(field, 0, 7, _DAYS)]


def _values(field: str, low: int, high: int, names: Sequence[str] = ()) -> list[int]:
    top = 6 if names is _DAYS else high  # 7 is Sunday again, and no further day.
    values = set[int]()
    for term in field.split(","):
        span, slash, step = term.partition("/")
        start, dash, end = span.partition("-")
        if span == "*":
            first, last = low, top
        else:
            first = _number(start, low, high, names)
            last = _number(end, low, high, names) if dash else max(top, first) if slash else first
        around = [*range(first, top + 1), *range(low, last + 1)]
        run = range(first, last + 1) if first <= last else around
        values.update(run[:: _number(step, 1, 999) if slash else 1])
    return sorted(values)


def _number(text: str, low: int, high: int, names: Sequence[str] = ()) -> int:
    short = [name[:3].lower() for name in names]
    if text in short:
        return low + short.index(text)
    if not re.fullmatch("[0-9]{1,3}", text) or not low <= int(text) <= high:
        raise ValueError(text)
    return int(text)


def _ordinal(number: int) -> str:
    ending = "th" if 10 < number < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def _runs(values: list[int]) -> list[list[int]]:
    groups = itertools.groupby(enumerate(values), lambda pair: pair[1] - pair[0])
    return [[value for _, value in group] for _, group in groups]


def _spans(values: list[int], names: Sequence[str]) -> str:
    words = []
    for run in _runs(values):
        words += [f"{names[run[0]]} to {names[run[-1]]}"] if run[2:] else [names[n] for n in run]
    return _listed(words)


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
