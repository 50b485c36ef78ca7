"""What the same work costs with this version and with the first release, on a simulated clock."""

import math
import os
import random
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from bench.report import COST, compared, tell
from tests.installation import Installation
from tests.standins.model import ModelStandIn, call
from tests.standins.model_cache import input_dollars, output_dollars
from tests.standins.telegram import TelegramStandIn
from tests.support.served import card

RELEASE = "3c9a52c"
PEOPLE = 8
MINUTE, HOUR = 60, 3600


@dataclass(frozen=True)
class Turn:
    at: float  # Seconds into the day.
    person: int
    outputs: tuple[int, ...]  # The characters that each of its commands prints.
    answer: int  # In characters.
    writes_note: bool = False
    installs: bool = False


def working_day(seed):
    """Each person has 3 to 6 bursts in nine hours, of 2 to 8 messages each."""
    rng, turns = random.Random(seed), []

    def about(median, spread, most):
        return min(int(rng.lognormvariate(math.log(median), spread)), most)

    for person in range(PEOPLE):
        for _ in range(rng.randint(3, 6)):
            at = rng.uniform(0, 9 * HOUR)
            for _ in range(rng.randint(2, 8)):
                outputs = tuple(about(3000, 1.2, 29_000) for _ in range(rng.randint(0, 4)))
                turns.append(Turn(at, person, outputs, about(600, 0.6, 3000), rng.random() < 0.1))
                at += about(2 * MINUTE, 1.2, HOUR)
    turns.append(Turn(4 * HOUR, 0, (), 100, installs=True))
    return sorted(turns, key=lambda turn: turn.at)


def rounds(with_news):
    """Twelve rounds with no pause. With news, each has a new note, and one has a package."""
    return [
        Turn(0, person, (3000,), 600, with_news and person == number % PEOPLE, is_install)
        for number in range(12)
        for person in range(PEOPLE)
        for is_install in [with_news and (number, person) == (6, 0)]
    ]


def script(number, turn):
    steps = [call("bash", command=f"seq {number} 99999 | head -c {n}") for n in turn.outputs]
    if turn.writes_note:
        steps.append(call("write_file", path=f"memory/{number}.md", content=f"# Fact {number}\n"))
    if turn.installs:
        steps.append(call("install_packages", npm=["ms@2.1.3"], reason="For durations"))
    return *steps, f"{'word ' * (turn.answer // 5)}Answer {number}."


def play(turns, python):
    """Returns the usage of each request. People's turns are taken one at a time."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench.", dir="/tmp")))
        stack.enter_context(redirect_stdout(stack.enter_context((folder / "log").open("w"))))
        model, chat = stack.enter_context(ModelStandIn()), stack.enter_context(TelegramStandIn())
        people, admin = [chat.user("Member") for _ in range(PEOPLE)], chat.user("Admin")
        clock = stack.enter_context((folder / "clock").open("wb", buffering=0))
        clock.write(struct.pack("d", 0))
        installation = stack.enter_context(Installation(folder, "local", **model.settings))
        installation.python = python
        installation.serve(
            chat,
            PYTHONPATH=str(Path(__file__).with_name("clock")),
            BENCH_CLOCK=clock.name,
            SELFWRIGHT_ADMINS=admin.id,
            SELFWRIGHT_USERS=",".join(each.id for each in people),
            SELFWRIGHT_DAILY_DOLLARS="1000000",
        )
        model.on("Live.", "It is installed.")
        began, ahead = time.time(), 0
        for number, turn in enumerate(turns):
            ahead = max(ahead, began + turn.at - time.time())
            os.pwrite(clock.fileno(), struct.pack("d", ahead), 0)
            model.cache.clock = lambda ahead=ahead: time.time() + ahead
            model.on(f"Question {number}.", *script(number, turn))
            dm = chat.dm(person := people[turn.person])
            chat.say(person, dm, f"Question {number}. {'word ' * 30}")
            chat.sees(dm, f"Answer {number}.", timeout=300)
            assert not model.requests[-1].errors, model.requests[-1].errors
            model.requests.clear()
            if turn.installs:
                chat.tap(admin, card(chat, "ms", chat.dm(admin)), "Approve")
                chat.sees(dm, "It is installed.")
        assert not model.refusals, model.refusals
        return model.usages


def install_release(folder):
    tell(f"  installing {RELEASE}")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    make = ["make", "--silent", "-C", folder, ".venv/installed", f"PYTHON={sys.executable}"]
    subprocess.run(make, check=True, stdout=sys.stderr)
    return f"{folder}/.venv/bin/python"


def cost(options):
    def row(name, ours, other, most):
        return compared(name, ours, other, most, unit="${:.2f}".format, table=COST)

    quick = slice(12 if options.quick else None)
    news, quiet = (
        sum(map(input_dollars, play(rounds(with_news)[quick], sys.executable)))
        for with_news in (True, False)
    )
    yield row("Input with new notes and a package, against the same with none", news, quiet, 1.1)

    day = working_day(seed=1)[quick]
    with tempfile.TemporaryDirectory(prefix="bench.") as folder:
        both = play(day, sys.executable), play(day, install_release(folder))
    ours, released = (sum(input_dollars(u) + output_dollars(u) for u in each) for each in both)
    yield row(f"A day of {len(day)} turns, against the first release", ours, released, 1 / 3)
    for name, usages in zip(("This version", "The first release"), both, strict=True):
        read = sum(each["cache_read_input_tokens"] for each in usages)
        written = sum(each["cache_creation_input_tokens"] for each in usages)
        yield (
            f"{name}: {len(usages)} requests read {read:,} tokens from the cache and wrote "
            f"{written:,}. Output cost ${sum(map(output_dollars, usages)):.2f}."
        )
