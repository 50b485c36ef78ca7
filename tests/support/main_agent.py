"""A chat with an agent whose shipped source has one tiny test, so that a trial is quick."""

import itertools
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.installation import Installation
from tests.standins.model import ModelStandIn, call
from tests.support.builder_scripts import give_task

CHECKOUT = Path(__file__).parents[2]
STATUS = "\nSelfwright: The task "
_SOURCE = {
    "greeting.py": 'WORD = "hello"\n',
    "table.py": "".join(f"ROW_{number} = {number}\n" for number in range(1, 161)),
    "tests/__init__.py": "",
    "tests/test_greeting.py": """\
import unittest

import greeting


class Greeting(unittest.TestCase):
    def test_the_word(self):
        self.assertEqual(greeting.WORD, "hello")
""",
}
_numbers = itertools.count(1)


def ship_small_source(installation):
    """Have it run a copy of the package. Returns the copy's container folder."""
    package = installation.folder / "site/selfwright_bot"
    shutil.copytree(CHECKOUT / "bot/selfwright_bot", package)
    container = package / "container"
    shutil.copytree(CHECKOUT / "container", container, ignore=shutil.ignore_patterns("tests"))
    (container / "src/tests").mkdir()
    for path, text in _SOURCE.items():
        (container / "src" / path).write_text(text)
    installation.environment["PYTHONPATH"] = str(package.parent)
    return container


def in_draft(*commands):
    return call("bash", command=" && ".join(["cd /draft", *commands]))


def is_builders(request):
    return "You are a builder. Your parent" in request.system


def statuses(requests):
    return [each for request in requests for each in request.text.split(STATUS)[1:]]


@dataclass
class Outcome:
    shown: str
    requests: list

    @property
    def results(self):
        """What the builder's calls gave."""
        return [result for each in self.requests if is_builders(each) for result in each.results]

    @property
    def status(self):
        [only] = statuses(self.requests)
        return only


class MainAgent:
    def __init__(self, installation, model):
        self.installation, self.model = installation, model
        self.container = ship_small_source(installation)

    def open(self, **settings):
        self.chat = self.installation.chat(**settings)
        return self

    def say(self, *lines):
        start = len(self.model.requests)
        return Outcome(self.chat.say(*lines), self.model.requests[start:])

    def brief(self, *steps, **more):
        """Returns the words that set this task off."""
        number = next(_numbers)
        give_task(self.model, f"wish {number}.", f"Task {number}.", *steps, **more)
        return f"wish {number}."

    def task(self, *steps, **more):
        return self.say(self.brief(*steps, **more))

    def calls(self, *calls):
        """The agent makes these calls in turn."""
        self.model.on(words := f"make calls {next(_numbers)}.", *calls, "Called.")
        return self.say(words)

    def result(self, tool, /, **input):
        return next(r for each in self.calls(call(tool, **input)).requests for r in each.results)

    def submit(self, builder="Builder"):
        return self.calls(call("submit_change", agentGroupId=builder)).shown

    def make_live(self, *steps, **more):
        assert self.task(*steps, **more).status.startswith("passed every check")
        card = self.submit()
        assert "Live." in self.chat.say("/approve")
        return card


@contextmanager
def new_main_agent(folder, sandbox="local"):
    """Not yet open."""
    with ModelStandIn() as model, Installation(folder, sandbox, **model.settings) as installation:
        yield MainAgent(installation, model)
        assert not model.refusals
        assert "Traceback" not in (installation.home / "logs/bot.log").read_text()
