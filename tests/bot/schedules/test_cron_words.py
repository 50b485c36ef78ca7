"""A reader who has only a cron's words must expect the very times at which it runs."""

import calendar
import itertools
import random
import re
from datetime import date, datetime, time, timedelta

from selfwright_bot.schedules.cron import Cron

WEEK, YEAR = list(calendar.day_name), list(calendar.month_name)
FIELDS = [
    ["*", "0", "30", "*/5", "*/7", "*/30", "5-9", "10/20", "55-3", "0-58"],
    ["*", "9", "0", "*/2", "*/5", "9-17", "22-3", "12", "1-23"],
    ["*", "?", "1", "13", "31", "L", "28-L", "*/10", "2-6", "15W", "1W", "31W", "1-31"],
    ["*", "2", "jan", "nov-feb", "*/3", "4-9"],
    ["*", "?", "1", "7", "mon-fri", "sat-tue", "*/2", "5L", "1#1", "wed#5", "0-6"],
]


def items(text):
    return re.split(", | and ", text)


def spanned(text, number):
    ends = [[number(end) for end in item.split(" to ")] for item in items(text)]
    return {n for each in ends for n in range(each[0], each[-1] + 1)}


def minute_of(clock):
    hour, minute = clock.split(":")
    return 60 * int(hour or 0) + int(minute)


def minutes_meant(text):
    if text.startswith("at "):
        return set(map(minute_of, items(text[3:])))
    often = text.split(" from ")[0]
    if often.startswith("every hour at "):
        past = spanned(often.removeprefix("every hour at "), minute_of)
    else:
        step = {"every minute": 1, "every hour": 60}.get(often) or int(often.split()[1])
        past = range(0, 60, step)
    spans = re.findall(r"from ([\d:]+) to ([\d:]+)", text) or [("00:00", "23:59")]
    within = (n for a, b in spans for n in range(minute_of(a), minute_of(b) + 1))
    return {n for n in within if n % 60 in past}


def is_meant(text, day):
    length = calendar.monthrange(day.year, day.month)[1]
    month = [day.replace(day=n + 1) for n in range(length)]
    if text.startswith("every "):
        return text == "every day" or day.weekday() in spanned(text[6:], WEEK.index)
    text = re.fullmatch("on the (.*) of the month", text)[1]
    if text.startswith("working day"):
        working = [each.day for each in month if each.weekday() < 5]
        aims = map(int, re.findall(r"\d+", text))
        return any(day.day == min(working, key=lambda n: abs(n - aim)) for aim in aims)
    if text.split()[-1] in WEEK:
        same = [each for each in month if each.weekday() == day.weekday()]
        names = [str(same.index(day) + 1), *["last"] * (day == same[-1])]
        said = [re.sub(r"(?<=\d)\w\w", "", item) for item in items(text)]
        return any(f"{name} {WEEK[day.weekday()]}" in said for name in names)
    return day.day in spanned(text, lambda word: length if word == "last day" else int(word[:-2]))


def expected(words, days):
    cut = re.search(r"(?:^|, )(every (?:hour|minute|\d).*)| (at \d.*)", words)
    when, months = words[: cut.start()] or "every day", range(1, 13)
    name = "|".join(YEAR[1:])
    if named := re.search(rf" ?in ((?:{name})(?:(?:, | and | to )(?:{name}))*)(, )?", when):
        when, months = when.replace(named[0], ""), spanned(named[1], YEAR.index)
    minutes = sorted(minutes_meant(cut[1] or cut[2]))
    rules = when.split(" and also ")
    return [d for d in days if d.month in months and any(is_meant(r, d) for r in rules)], minutes


def test_any_cron_runs_just_when_its_words_say():
    chance, compared = random.Random(15), 0
    for _ in range(300):
        fields = [chance.sample(terms, chance.choice([1, 1, 2])) for terms in FIELDS]
        text = " ".join(each[0] if {"*", "?"} & {*each} else ",".join(each) for each in fields)
        cron, first = Cron.parse(text), date(2027, 1, 1) + timedelta(chance.randrange(1500))
        window = [first + timedelta(n) for n in range(45)]
        days, minutes = expected(cron.in_words(), window)
        for day in window:
            upcoming = next(cron.times_from(datetime.combine(day, time())), None)
            assert bool(upcoming and upcoming.date() == day) == (day in days), (text, day)
        for day in days[:1]:
            start = datetime.combine(day, time())
            times = itertools.takewhile(lambda t, day=day: t.date() == day, cron.times_from(start))
            assert [60 * each.hour + each.minute for each in times] == minutes, text
            compared += 1
    assert compared > 100
