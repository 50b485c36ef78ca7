from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from selfwright_bot.base.errors import Refused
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


@pytest.mark.parametrize("cron", ["daily", "* * * * * *", "61 * * * *", "0 0 30 2 *", "a b c d e"])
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
