"""What our processes hold: when idle, and over a long run."""

import itertools
import time
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil

from bench import seeds
from bench.bots import bare, ours
from bench.packages import install, undo
from bench.replies import APART, warm_up
from bench.report import SOAK, Row, compared, megabytes, tell

_REST_SECONDS = 5


class Held(NamedTuple):
    pss: int
    threads: int
    descriptors: int

    def __str__(self):
        return f"{megabytes(self.pss)}, {self.threads} threads, {self.descriptors} descriptors"


def held(processes):
    each_one = []
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            each_one.append((each.memory_full_info().pss, each.num_threads(), each.num_fds()))
    assert each_one, "No such process is in sight. Run this as root, on the engine's machine."
    return Held(*map(sum, zip(*each_one, strict=True)))


def processes(bot):
    """Ours by kind, and the engine's shims."""
    main = psutil.Process(bot.pid)
    below = main.children(recursive=True)
    redis = [each for each in below if "-server" in each.name()]
    states = [bot.engine.inspect_container(each)["State"] for each in bot.containers()]
    firsts = [psutil.Process(state["Pid"]) for state in states]
    kinds = {
        "bot": [main],
        "Redis": redis,
        "workers": [each for each in below if each not in redis],
        "containers": [each for first in firsts for each in (first, *first.children(True))],
    }
    return kinds, [first.parent() for first in firsts]


def total(bot):
    return held(itertools.chain(*processes(bot)[0].values()))


def memory(options):
    further = 1 if options.quick else 4

    def rest(bot):
        warm_up((bot, bot.people[0]))
        time.sleep(1 if options.quick else _REST_SECONDS)

    # One after the other, or they would share their libraries' pages.
    with bare() as floor:
        rest(floor)
        its = held([psutil.Process(floor.pid)]).pss
    with ours(options) as bot:
        rest(bot)
        kinds, shims = processes(bot)
        parts, shim = {kind: held(each).pss for kind, each in kinds.items()}, held(shims).pss
        seeds.agents(bot, 1, 1 + further)
        rest(bot)
        our = sum(parts.values())
        each = (total(bot).pss - our) / further
        each_shim = (held(processes(bot)[1]).pss - shim) / further
    yield Row(
        "Idle memory, all processes (PSS)", our, its, "at most 220 MB", our <= 220e6, megabytes
    )
    yield Row("Each further running agent", each, None, "at most 25 MB", each <= 25e6, megabytes)
    yield (
        f"Memory, with the main agent awake: "
        f"{', '.join(f'{kind} {megabytes(size)}' for kind, size in parts.items())}. "
        f"A further agent is the mean of {further}. Not counted is the engine, with its shim for "
        f"each container: {megabytes(shim)} for the first, and {megabytes(each_shim)} for each "
        "further one. A MB is a million bytes."
    )


def soak(options):
    minutes = options.minutes or (0.5 if options.quick else 20)
    count = 4 if options.quick else 20
    samples = []
    with ours(options) as bot:
        seeds.agents(bot, 1, 2)  # Changes restart the main agent, which would hide a leak in it.
        people, began = itertools.cycle(bot.people[2:50]), time.monotonic()
        for number in range(count):
            if number % 2:
                undo(bot)
            else:
                install(bot, bot.people[50], "npm", "ms")
            bot.exchange(*(bot.question(next(people)) for _ in range(20)))
            while time.monotonic() < began + (number + 1) * minutes * 60 / count - _REST_SECONDS:
                time.sleep(APART)
                bot.exchange(bot.tool_request(bot.people[1]), bot.question(next(people)))
                bot.check()
            time.sleep(_REST_SECONDS)
            sizes = {kind: held(each).pss for kind, each in processes(bot)[0].items()}
            samples.append((*sizes.values(), *total(bot)[1:]))
            tell(f"  {(time.monotonic() - began) / 60:4.1f} min: {total(bot)}")
        messages = next(bot.numbers) - 1

    quarter = count // 4
    measures = [(f"Memory (PSS): {kind}", megabytes) for kind in sizes]
    measures += [("Threads", str), ("File descriptors", str)]
    for (name, unit), values in zip(measures, zip(*samples, strict=True), strict=True):
        early, late = median(values[quarter : 2 * quarter]), median(values[-quarter:])
        yield compared(name, late, early, 1.05, unit=unit, table=SOAK)
        yield f"{name} over time: {', '.join(map(unit, values))}."
    yield (
        f"Soak: {messages:,} messages in {minutes:g} minutes. Each of {count} periods has a change "
        f"or its undo, 20 people at once, and pairs of turns {APART} s apart: one for the main "
        "agent, and one with a command for a specialist that is never restarted. It ends with "
        f"{_REST_SECONDS} s of rest and a sample. The table has medians, and takes 5% for flat."
    )
