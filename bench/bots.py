"""The two bots that are compared, each with stand-ins and people of its own."""

import itertools
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager, nullcontext, redirect_stdout, suppress
from pathlib import Path

import docker

from bench.report import tell
from bench.standins import Exchange, Model, Telegram, answer_to
from selfwright_bot.services.child import inherited_environment
from selfwright_bot.store.store import Store
from selfwright_workers.folders import Folders
from tests.installation import Installation

PEOPLE = 160


class Bot:
    def __init__(self, model, telegram, people=PEOPLE):
        self.model, self.telegram = model, telegram
        self.people = [telegram.user("Member") for _ in range(people)]
        self.numbers = itertools.count(1)

    def question(self, person):
        number = next(self.numbers)
        return Exchange(person, f"say {number}", answer_to(number))

    def tool_request(self, person):
        """Only a shell can give its answer."""
        number = next(self.numbers)
        return Exchange(person, f"run echo $(({number} * 7))th", f"It printed {number * 7}th")

    def exchange(self, *exchanges):
        """Returns the seconds until the last answer."""
        self.telegram.begin(*exchanges)
        self.telegram.finish(*exchanges)
        return max(each.ended for each in exchanges) - exchanges[0].began

    def check(self):
        """Only while no clock runs."""
        self.model.check()
        self.telegram.check()


class Ours(Bot):
    def __init__(self, model, telegram, folder, profiles, people, settings):
        super().__init__(model, telegram, people)
        self.admin = telegram.user("Admin")
        self.tapped = set()  # The cards that the admin has answered.
        self.installation = Installation(
            folder,
            "docker",
            **model.settings,
            **settings,
            SELFWRIGHT_ADMINS=self.admin.id,
            SELFWRIGHT_USERS=",".join(each.id for each in self.people),
            SELFWRIGHT_DAILY_DOLLARS="1000000",
        )
        self.engine = docker.from_env().api
        self.folders = Folders(self.installation.home.resolve())
        self._id = self.folders.installation
        self._profiles = profiles

    def start(self):
        """Returns once the main agent has run a command."""
        self._process = self.installation.serve(self.telegram)
        self.pid = self._process.popen.pid
        tell(f"  the bot's pid is {self.pid}")
        self.exchange(self.tool_request(self.people[-1]))

    def stop(self):
        status, output = self._process.stop(), self._process.output
        assert status == 0 and "Traceback" not in output, output

    def store(self, read_only=True):
        return closing(Store(self.installation.home, read_only=read_only))

    def containers(self, **which):
        ours = {"label": f"selfwright.installation={self._id}"}
        return self.engine.containers(filters=ours, **which)

    @contextmanager
    def profiled(self, name):
        if not self._profiles:
            yield
            return
        self._profiles.mkdir(parents=True, exist_ok=True)
        file = self._profiles / f"{name}.txt"
        command = [Path(sys.executable).with_name("py-spy"), "record", "--pid", str(self.pid)]
        command += ["--rate", "500", "--nonblocking", "--format", "raw", "--output", file]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as spy:
            assert spy.stdout.readline(), "py-spy could not attach."
            try:
                yield
            finally:
                spy.send_signal(signal.SIGINT)
                spy.communicate()
        tell(f"  its profile is in {file}")

    def clear_engine(self):
        for container in self.containers(all=True):
            with suppress(docker.errors.APIError):  # It is going by itself.
                self.engine.remove_container(container, force=True, v=True)
        for image in self.engine.images(f"selfwright-{self._id}"):
            for tag in image["RepoTags"]:
                self.engine.remove_image(tag)
        self.engine.close()


@contextmanager
def ours(options, beside=nullcontext, people=PEOPLE, **settings):
    """`beside` is given the bot, and runs what that needs before it can start."""
    folder = Path(tempfile.mkdtemp(prefix="bench.", dir="/tmp"))
    try:
        with ExitStack() as stack:
            model, telegram = stack.enter_context(Model()), stack.enter_context(Telegram())
            bot = Ours(model, telegram, folder, options.profile, people, settings)
            stack.callback(bot.clear_engine)
            stack.enter_context(redirect_stdout(stack.enter_context((folder / "log").open("w"))))
            stack.enter_context(bot.installation)
            stack.enter_context(beside(bot))
            bot.start()
            yield bot
            bot.stop()
            bot.check()
    except Exception:
        tell(f"Data and logs are kept in {folder}.")
        raise
    shutil.rmtree(folder)


@contextmanager
def bare():
    with Model() as model, Telegram() as telegram:
        bot = Bot(model, telegram)
        environment = inherited_environment() | model.settings | telegram.settings
        command = [sys.executable, "-P", Path(__file__).with_name("bare_bot.py")]
        with subprocess.Popen(command, env=environment) as process:
            try:
                bot.pid = process.pid
                bot.exchange(bot.question(bot.people[-1]))
                yield bot
            finally:
                process.terminate()
        bot.check()
