"""How long others wait for a reply while one person does each heavy thing at its limit."""

import itertools
import os
import struct
import time

from bench import seeds
from bench.bots import ours
from bench.report import BYSTANDER, Row, duration
from selfwright_bot.team.draft_rules import MOST_NEW
from tests.installation import PATIENCE
from tests.standins.model import call

TARGET = 0.25
_APART = 0.1
_DONE = "That is done."
_FILE = "Its file came."  # In place of a text to wait for.
_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1000, 1000)


def _table(rows, widest):
    lines = [f"| {number} | {'x' * (widest if number == 1 else 5)} |" for number in range(rows)]
    return "\n".join(["| Row | Cell |", "|---|---|", *lines])


def _shell(command):
    return call("bash", command=command)


def _python(code):
    return _shell(f"python3 - <<'END'\n{code}\nEND")


def _notes(count, text):
    """`text` is an expression in `n`, the note's number."""
    return _python(f"for n in range({count}): open(f'memory/{{n}}.md', 'w').write({text})")


def _loads(person, scale):
    """Each load's name, and what the person does. `scale` is 1 at the limits."""

    def sized(limit):
        return max(2, int(limit * scale))

    def long_reply(text):
        return lambda: person.asks(text, until=_FILE)

    def notes():
        person.asks(_notes(sized(5000), "f'Customer {n} ordered boxes.\\n' * 200"), _DONE)
        person.asks(_shell("rm memory/*.md"), _DONE)

    def one_note():
        for period in (2, 3):
            lines = f"''.join(f'{{i % {period}}}\\n' for i in range({sized(128_000)}))"
            person.asks(_notes(1, lines), _DONE)
        with person.bot.store() as store:
            [edit] = store.memories.recent("main", 1)
        person.says(f"/memory {edit.id}", until="0.md changed")

    def draft():
        """The card stays open through the loads that follow."""
        lines = f"''.join(f'a{{i % 2}} = 1\\n' for i in range({MOST_NEW}))"
        write = _python(f"open('/draft/src/repeats.py', 'w').write({lines})")
        report = call("send_to_agent", agentGroupId="parent", text="It is written.")
        person.bot.model.scripts["> Write repeats.py"] = [write, report, "That is all."]
        person.bot.model.scripts["passed every check"] = [
            call("submit_change", agentGroupId="Builder"),
            _DONE,
        ]
        task = call("send_to_agent", agentGroupId="Builder", text="Write repeats.py")
        person.asks(call("create_agent", name="Builder"), task, "I have asked it.")

    def retirement():
        files = f"for n in range({sized(50_000)}): open(f'{{n}}.txt', 'w').write('text')"
        person.bot.model.scripts["> Fill it"] = [_python(files), "It is full."]
        person.bot.model.scripts["It is full."] = [
            call("retire_agent", agentGroupId="Hoarder"),
            _DONE,
        ]
        task = call("send_to_agent", agentGroupId="Hoarder", text="Fill it")
        person.asks(call("create_agent", name="Hoarder", role="specialist"), task, "Asked.")

    scans = [(f"{number}.png", _PNG + os.urandom(sized(4_900_000))) for number in range(10)]
    return {
        "A reply with a table of 3,000 rows, and a cell of 10,000 characters": long_reply(
            _table(3000, 10_000)
        ),
        "A reply of 400,000 characters, dense with markup": long_reply(
            "*a* [b](http://c.test) `d` <e> **f\n> - g\n" * max(2000, sized(10_000))
        ),
        "A builder's draft of repeated lines, up to its card": draft,
        "`search` for common words in 100,000 messages": lambda: person.asks(
            *[call("search", words="this is the whole answer say")] * 3, _DONE
        ),
        "5,000 notes with 29 MB are written, then deleted": notes,
        "A repetitive note of 256 kB is rewritten, and `/memory` shows the edit": one_note,
        "A command prints 100 MB": lambda: person.asks(
            _shell(f"yes words | head -c {sized(100_000_000)}"), _DONE
        ),
        "`send_file` of 50 MB": lambda: person.asks(
            _shell(f"head -c {sized(50_000_000)} /dev/urandom > large"),
            call("send_file", path="large"),
            "It is on its way.",
            until=_FILE,
        ),
        "An upload of 20 MB": lambda: person.asks(
            _DONE, files=[("data.bin", os.urandom(sized(20_000_000)))]
        ),
        "Ten images of 4.9 MB": lambda: person.asks(_DONE, files=scans),
        "An agent with 50,000 files is retired": retirement,
    }


class _Person:
    """Who makes the load. While they wait for its end, others chat, one after the other."""

    def __init__(self, bot):
        self.bot = bot
        self.waits = []
        self._others = itertools.cycle(bot.people[20:])
        self._selves = iter(bot.people[:20])  # So that no load's history is in another's.
        self._self = None

    def begin(self):
        self._self, self.waits = next(self._selves), []

    def asks(self, *steps, until=_DONE, files=()):
        wish = f"do load {next(self.bot.numbers)}."
        self.bot.model.scripts[wish] = steps
        self.says(wish, until, files)

    def says(self, text, until, files=()):
        telegram = self.bot.telegram
        dm = telegram.dm(self._self)
        before = {each.id for each in telegram.shown(dm)}
        telegram.say(self._self, dm, text, files=files)
        deadline = time.monotonic() + 3 * PATIENCE
        while not any(
            each.id not in before and (each.file if until is _FILE else until in each.text)
            for each in telegram.shown(dm)
        ):
            assert time.monotonic() < deadline, f"No {until!r} in {telegram.shown(dm)!s:.3000}"
            self.chat()

    def chat(self):
        self.waits.append(self.bot.exchange(self.bot.question(next(self._others))))
        time.sleep(_APART)


def bystander(options):
    scale = 0.01 if options.quick else 1
    with ours(options) as bot:
        seeds.conversations(bot, 0, int(10_000 * scale))
        person = _Person(bot)
        usual = None
        loads = {"Nothing": lambda: None} | _loads(person, scale)
        for number, (name, load) in enumerate(loads.items()):
            person.begin()
            with bot.profiled(f"bystander-{number}"):
                load()
                for _ in range(2 if options.quick else 25):  # What is cleared away afterwards.
                    person.chat()
            bot.check()
            slowest = max(person.waits)
            name = f"{name} ({len(person.waits)} replies)"
            yield Row(
                name, slowest, usual, f"under {duration(TARGET)}", slowest < TARGET, table=BYSTANDER
            )
            usual = usual or slowest
    yield (
        f"Bystanders: other people write one after the other, each {duration(_APART)} after the "
        "last reply, from the load's start until 25 replies after its end. The stand-ins' own "
        "work on the load is in these times."
    )
