import asyncio
import functools
import random

import pytest

from selfwright_bot.model.limiter import LONGEST_PAUSE, MOST_REFUSALS, Limiter
from selfwright_bot.model.protocol import Busy, ModelError
from tests.support.fast_clock import run_fast


def on_a_fast_clock(test):
    return functools.wraps(test)(lambda **given: run_fast(test(**given)))


def now():
    return asyncio.get_running_loop().time()


class Service:
    def __init__(self, capacity, retry_after=2, seconds=5):
        self.capacity, self.retry_after, self.seconds = capacity, retry_after, seconds
        self.limiter = Limiter()
        self.running = self.most = 0
        self.began, self.refused, self.told = [], [], set()

    def ask(self, person):
        async def attempt():
            self.began.append((now(), person))
            if self.running >= self.capacity:
                await asyncio.sleep(0.05)
                self.refused.append(now())
                raise Busy("Busy.", self.retry_after)
            self.running += 1
            self.most = max(self.most, self.running)
            try:
                await asyncio.sleep(self.seconds)
            finally:
                self.running -= 1
            return now()

        return asyncio.create_task(
            self.limiter.call(person, attempt, lambda: self.told.add(person))
        )

    def crowd(self, count):
        return asyncio.gather(*(self.ask(str(n)) for n in range(count)), return_exceptions=True)


@on_a_fast_clock
async def test_there_is_no_limit_until_the_model_is_busy():
    service = Service(1000)
    assert await service.crowd(500) == [5] * 500 and not service.told


@pytest.mark.parametrize("seconds", [0.01, 1, 5, 90])
@on_a_fast_clock
async def test_a_hundred_are_answered_ten_at_a_time_without_a_stampede(seconds):
    service = Service(10, seconds=seconds)
    assert max(await service.crowd(100)) < 10 * seconds * 1.5 + 10
    assert len(service.told) == 90
    later = service.refused[90:]
    assert all(sum(at <= each < at + 2 for each in later) <= 10 for at in later)
    assert not [1 for at in service.refused for start, _ in service.began if at < start < at + 1.99]


@on_a_fast_clock
async def test_the_limit_rises_again_also_while_no_call_ends():
    service = Service(1, seconds=600)
    crowd = service.crowd(100)
    await asyncio.sleep(10)
    service.capacity = 100
    await asyncio.sleep(30)
    assert service.most == 100
    await crowd


@on_a_fast_clock
async def test_one_persons_many_calls_do_not_starve_anothers_one():
    service = Service(2)
    many = [service.ask("ana") for _ in range(40)]
    await asyncio.sleep(1)
    assert await service.ask("ben") < 20 < max(await asyncio.gather(*many))


@pytest.mark.parametrize(("retry_after", "seconds"), [(0, 10), (2, LONGEST_PAUSE + 5)])
@on_a_fast_clock
async def test_a_model_that_serves_nobody_ends_every_wait_at_once(retry_after, seconds):
    service = Service(0, retry_after)
    assert [(type(e), str(e)) for e in await service.crowd(100)] == [(ModelError, "Busy.")] * 100
    assert seconds / 2 < now() < seconds and len(service.began) < 140
    service.capacity = 10
    assert await service.ask("ana")


@on_a_fast_clock
async def test_a_call_that_is_always_refused_ends_and_takes_no_other_along():
    service, tries = Service(100, seconds=1), []

    async def too_large():
        tries.append(now())
        raise Busy("Busy.", 2)

    refused = asyncio.create_task(service.limiter.call("ana", too_large))
    while not refused.done():
        await service.ask("ben")
    assert type(refused.exception()) is ModelError and len(tries) == MOST_REFUSALS


@on_a_fast_clock
async def test_whoever_stops_leaves_the_queue_and_frees_their_place():
    chance, service = random.Random(3), Service(3, seconds=1)
    calls = [service.ask(str(n % 7)) for n in range(200)]
    for stopped in chance.sample(calls, 150):
        await asyncio.sleep(chance.choice([0, 0, 0.05, 0.25]))
        stopped.cancel()
    await asyncio.wait(calls)
    assert all(each.cancelled() or each.result() for each in calls)
    assert not service.limiter._running and not service.limiter._waiting
