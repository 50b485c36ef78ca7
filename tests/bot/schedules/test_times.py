import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.schedules.cron import Cron
from selfwright_bot.schedules.times import moment_of, next_run, zone_named

NEW_YORK = "America/New_York"


def runs(cron, start, count):
    moment, found = moment_of(start, NEW_YORK), []
    for _ in range(count):
        found.append(moment := next_run(cron, NEW_YORK, moment))
    return found


def shown(moments, zone):
    return [f"{datetime.fromtimestamp(each, zone):%d %H:%M}" for each in moments]


@pytest.mark.parametrize(
    ("start", "local", "utc"),
    [
        ("2027-03-12 12:00", ["13 09:00", "14 09:00"], ["13 14:00", "14 13:00"]),
        ("2027-11-05 12:00", ["06 09:00", "07 09:00"], ["06 13:00", "07 14:00"]),
    ],
)
def test_nine_in_new_york_stays_nine_across_a_clock_change(start, local, utc):
    found = runs("0 9 * * *", start, 2)
    assert (shown(found, ZoneInfo(NEW_YORK)), shown(found, UTC)) == (local, utc)


def test_a_time_that_comes_twice_or_never_runs_once_that_day():
    local = ZoneInfo(NEW_YORK)
    assert shown(runs("30 1 * * *", "2027-11-06 12:00", 2), local) == ["07 01:30", "08 01:30"]
    skipped = shown(runs("30 2 * * *", "2027-03-13 12:00", 2), local)
    assert skipped[0].startswith("14 03:") and skipped[1] == "15 02:30"


def test_an_hourly_job_runs_in_both_of_the_hours_that_share_a_name():
    found = shown(runs("0 * * * *", "2027-11-07 00:30", 3), UTC)
    assert found == ["07 05:00", "07 06:00", "07 07:00"]


@pytest.mark.parametrize(
    "cron",
    [
        "daily",
        "* * * * * *",
        "61 * * * *",
        "0 0 30 2 *",
        "0 0 31 4,6 *",
        "*/0 * * * *",
        "R 9 * * *",
        "a b c d e",
    ],
)
def test_a_bad_cron_gets_an_example(cron):
    with pytest.raises(Refused, match="such as 0 9"):
        next_run(cron, "UTC", 0)


def test_zones_and_times_as_people_write_them():
    assert zone_named(" america/sao paulo") == "America/Sao_Paulo"
    assert moment_of("2027-01-31T15:00Z", NEW_YORK) == moment_of("2027-01-31 15:00", "UTC")
    for zone in ("localtime", "../../etc/passwd", "Mars/Base"):
        with pytest.raises(Refused, match="no time zone"):
            zone_named(zone)
    for at in ("15:00", "2027-01-31", "tomorrow"):
        with pytest.raises(Refused, match="local date and time"):
            moment_of(at, "UTC")


WEEK = ["sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun"]
YEAR = ["", "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
CLOCK_CHANGES = [
    (NEW_YORK, "2027-03-14 02:00"),
    (NEW_YORK, "2027-11-07 01:00"),
    ("Europe/Berlin", "2027-10-31 02:00"),
    ("America/Havana", "2027-03-14 00:00"),
    ("America/Santiago", "2027-04-03 23:00"),
    ("Australia/Lord_Howe", "2027-04-04 01:30"),
    ("Australia/Lord_Howe", "2027-10-03 02:00"),
    ("Asia/Kathmandu", "2028-02-29 00:00"),
]


def any_field(chance, low, high, near, names=None):
    """Its text, and what that is meant to name."""
    text, meant = [], set()
    for _ in range(chance.choice([1, 1, 2, 3])):
        a, b = sorted(chance.choice([near, chance.randint(low, high)]) for _ in "ab")
        step = chance.randint(2, 7)
        first, last = (
            chance.choice([n, names[n], names[n].upper()]) if names else n for n in (a, b)
        )
        if high == b == 7 and a in (0, 7):  # By name, both ends would be the same Sunday.
            first, last = a, b
        term, values = chance.choice(
            [
                (f"{first}", [a]),
                (f"{first}-{last}", range(a, b + 1)),
                (f"{first}-{last}/{step}", range(a, b + 1, step)),
                (f"*/{step}", range(low, high + 1, step)),
            ]
        )
        text.append(term)
        meant.update(values)
    return ("*", set(range(low, high + 1))) if chance.random() < 0.4 else (",".join(text), meant)


@pytest.mark.slow
def test_runs_are_those_of_someone_who_looks_at_the_clock_every_minute():
    chance, compared = random.Random(12), 0
    for _ in range(400):
        name, change = chance.choice(CLOCK_CHANGES)
        zone, near = ZoneInfo(name), datetime.fromisoformat(change)
        fields = [
            any_field(chance, 0, 59, 30),
            any_field(chance, 0, 23, near.hour),
            any_field(chance, 1, 31, near.day),
            any_field(chance, 1, 12, near.month, YEAR),
            any_field(chance, 0, 7, near.isoweekday(), WEEK),
        ]
        cron = " ".join(text for text, _ in fields)
        start = moment_of(change, name) - 60 * chance.randrange(1500)
        expected = watched(fields, zone, start, minutes=2000)
        found, moment = [], start
        with suppress(Refused):
            while len(found) < 200 and (moment := next_run(cron, name, moment)) < start + 120_000:
                found.append(moment)
        assert found == expected[:200], (cron, name, start)
        compared += len(found)
    assert compared > 10_000


def watched(fields, zone, start, minutes):
    (_, minute), (_, hour), (day_text, day), (_, month), (weekday_text, weekday) = fields

    def is_named(wall):
        by_day, by_weekday = (
            wall.day in day,
            bool({wall.isoweekday(), wall.isoweekday() % 7} & weekday),
        )
        both = "*" in (day_text, weekday_text)
        today = (by_day and by_weekday) if both else (by_day or by_weekday)
        return wall.minute in minute and wall.hour in hour and wall.month in month and today

    found, latest = [], datetime.fromtimestamp(start - 7200, zone).replace(tzinfo=None)
    for moment in range(int(start) - 7140, int(start) + 60 * minutes, 60):
        wall, passed = datetime.fromtimestamp(moment, zone).replace(tzinfo=None), []
        while latest < wall:
            passed.append(latest := latest + timedelta(minutes=1))
        if moment > start and any(map(is_named, [wall] if len(hour) == 24 else passed)):
            found.append(moment)
    return found


@pytest.mark.parametrize(
    ("cron", "words", "first"),
    [
        ("0 9 * * 1", "every Monday at 09:00", "2027-01-04 09:00"),
        ("0 9,17 * * MON-FRI", "every Monday to Friday at 09:00 and 17:00", "2027-01-01 09:00"),
        ("5-5 9-9 * * *", "every day at 09:05", "2027-01-01 09:05"),
        ("0 9 ? * 7", "every Sunday at 09:00", "2027-01-03 09:00"),
        ("0 9 * * SAT-SUN", "every Saturday and Sunday at 09:00", "2027-01-02 09:00"),
        ("* * * * *", "every minute", "2027-01-01 00:01"),
        ("*/15 9-17 * * *", "every 15 minutes from 09:00 to 17:45", "2027-01-01 09:00"),
        ("*/25 * * * *", "every hour at :00, :25 and :50", "2027-01-01 00:25"),
        ("0 23-1 * * *", "every day at 00:00, 01:00 and 23:00", "2027-01-01 01:00"),
        ("0 9 29 2 *", "on the 29th of the month in February at 09:00", "2028-02-29 09:00"),
        (
            "0 9 13 * 2",
            "on the 13th of the month and also every Tuesday at 09:00",
            "2027-01-05 09:00",
        ),
        (
            "0 9 30 2 1",
            "in February, on the 30th of the month and also every Monday at 09:00",
            "2027-02-01 09:00",
        ),
        (
            "0 9 1 * 5L",
            "on the 1st of the month and also on the last Friday of the month at 09:00",
            "2027-01-01 09:00",
        ),
        (
            "0 7,12-17 * * *",
            "every day at 07:00, 12:00, 13:00, 14:00, 15:00, 16:00 and 17:00",
            "2027-01-01 07:00",
        ),
        ("0 9 L * *", "on the last day of the month at 09:00", "2027-01-31 09:00"),
        ("0 9 * * L5", "on the last Friday of the month at 09:00", "2027-01-29 09:00"),
        ("0 9 * 2 1#5", "on the 5th Monday of the month in February at 09:00", "2044-02-29 09:00"),
        (
            "0 9 2W * *",
            "on the working day nearest the 2nd of the month at 09:00",
            "2027-01-01 09:00",
        ),
    ],
)
def test_a_cron_runs_when_its_words_say(cron, words, first):
    assert Cron.parse(cron).in_words() == words
    assert next_run(cron, "UTC", moment_of("2027-01-01 00:00", "UTC")) == moment_of(first, "UTC")
