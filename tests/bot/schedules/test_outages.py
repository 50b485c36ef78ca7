import time
from datetime import UTC, datetime, timedelta

import pytest

from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.tools import Arguments, BotTool
from selfwright_bot.domain.usage import Usage
from selfwright_bot.model import limiter
from selfwright_bot.schedules import scheduler
from selfwright_bot.schedules.manager import ScheduleManager, describe
from selfwright_bot.store.schedules import Schedule
from tests.standins.model import call
from tests.support.small_bot import ANA, PLACE, small_bot

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def _quick(monkeypatch, model):
    monkeypatch.setattr(limiter, "PAUSES", (0,))
    monkeypatch.setattr(scheduler, "FIRST_PAUSE", 0)
    model.on("Call Ben", "Time to call Ben.")


@pytest.fixture
async def bot(tmp_path, model):
    async with small_bot(tmp_path, model) as bot:
        yield bot


def add(bot, **changes):
    id, cause = bot.store.schedules.next_id(), Message(PLACE, "1", ANA, "", True)
    plan = {"task": "Call Ben", "cron": "", "zone": "UTC", "due": time.time() - 1} | changes
    bot.store.schedules.save(Schedule(id=id, conversation=bot.id, cause=cause, **plan))
    return id


async def look(bot, times=1):
    for _ in range(times):
        bot.scheduler.reconcile()
        await bot.settled()


@pytest.mark.parametrize("how", [529, "dropped", "spend cap"])
@pytest.mark.parametrize("cron", ["", "0 9 29 2 *"])
async def test_a_run_that_an_outage_ends_comes_once_and_late_even_after_a_restart(
    tmp_path, model, how, cron
):
    model.fail(how, times=1000)
    async with small_bot(tmp_path, model) as bot:
        add(bot, cron=cron)
        await look(bot, 3)
        assert bot.chat.shown == []
        bot.queue.start_over(bot.id)
    async with small_bot(tmp_path, model) as bot:
        await look(bot, 2)
        model.recover()
        await look(bot, 3)
        [post] = bot.chat.shown
        assert post.startswith("*Late: this was due") and post.endswith("Time to call Ben.")
        assert model.requests[-1].history.count("The task:") == 1
        assert [each.failures for each in bot.store.schedules.all()] == ([0] if cron else [])
        bot.scheduler.prune()
        assert not bot.store.schedules.started()


async def test_it_pauses_between_tries_and_people_are_answered_meanwhile(model, bot, monkeypatch):
    monkeypatch.setattr(scheduler, "FIRST_PAUSE", 300)
    model.fail(500, times=2)
    add(bot)
    await look(bot, 5)
    assert (await bot.say("hello"))[0].startswith("You said")
    assert len(model.requests) == 1 and "Call Ben" not in model.requests[0].history


async def test_a_long_outage_makes_two_notices_and_keeps_the_reminder(model, bot, monkeypatch):
    monkeypatch.setattr(scheduler, "MOST_FAILURES", 40)
    model.fail("spend cap", times=1000)
    id = add(bot)
    await look(bot, 60)
    waiting, paused = bot.chat.shown
    assert "keep trying" in waiting and "Call Ben" in waiting and f"resume {id}" in paused
    assert len(model.failed) == 40
    model.recover()
    ScheduleManager(bot.store).save(bot.store.schedules.get(id), paused=False)
    await look(bot)
    assert bot.chat.shown[-1].endswith("Time to call Ben.")


async def test_what_a_run_did_before_the_outage_stays_in_sight(tmp_path, model):
    async def dial(caller, given):
        model.fail("spend cap")
        return {"dialled": True}

    model.on("Call Ben", call("dial"))
    model.on("An outage held it up", "He knows.")
    async with small_bot(tmp_path, model, [BotTool("dial", "Dials.", Arguments, dial)]) as bot:
        add(bot)
        await look(bot, 3)
        assert bot.chat.shown[0].endswith("He knows.") and "dialled" in model.requests[-1].history


async def test_after_a_fast_clock_a_cron_goes_on_and_a_reminder_is_not_repeated(bot, monkeypatch):
    cron = add(bot, cron="*/5 * * * *", task="Poll")
    add(bot, due=time.time() + 600)
    now, ahead = time.time(), DAY  # A clock that went on could reach the cron's next run.
    monkeypatch.setattr(time, "time", lambda: now + ahead)
    await look(bot, 2)
    ahead = 0
    await look(bot)
    assert bot.store.schedules.get(cron).due <= time.time() + 300
    ahead = 700
    await look(bot, 2)
    assert sum("Time to call" in text for text in bot.chat.shown) == 1
    assert sum("Poll" in text for text in bot.chat.shown) == 2


async def test_a_clock_that_is_put_back_a_little_repeats_no_run(bot, monkeypatch):
    now = 1_800_000_000
    monkeypatch.setattr(time, "time", lambda: now)
    add(bot, cron="0 * * * *", due=now)
    for step in (0, -5, 10):
        now += step
        await look(bot)
    assert bot.chat.shown == ["Time to call Ben."]


async def test_what_was_spent_under_a_fast_clock_counts_on_one_day(bot):
    today, tomorrow = (str(datetime.now(UTC).date() + timedelta(days)) for days in (0, 1))
    for day in (today, tomorrow):
        bot.store.spending.add(day, MAIN, ANA, Usage(), 10)
    bot.store.spending.set_cap(tomorrow, 50)
    bot.budget.reconcile()
    assert (bot.budget.spent, bot.budget.cap, bot.store.spending.since(tomorrow)) == (20, 50, 0)


async def test_a_bad_schedule_stops_no_other_and_its_chat_is_told(bot):
    bot.store._db.run("UPDATE schedules SET body = '{' WHERE id = ?", add(bot))
    for odd in ({"zone": "Mars/Base"}, {"cron": "R 9 * * *"}, {"due": -1e30}):
        add(bot, **odd)
    add(bot)
    await look(bot, 3)
    assert len(bot.chat.shown) == 5 and "Time to call Ben." in bot.chat.shown
    assert "Schedule 1 was damaged" in bot.chat.shown[0]
    assert ["paused" in describe(each) for each in bot.store.schedules.all()] == [True] * 3
