"""Selfwright as its operator has it: the real command, in its own processes, on a data folder."""

import os
import signal
import subprocess
import sys
import threading
import uuid
from contextlib import closing

from selfwright_bot.services.child import inherited_environment
from selfwright_bot.store.store import Store
from selfwright_workers.sandboxes.docker import DockerSandbox
from selfwright_workers.sandboxes.local import LocalSandbox
from selfwright_workers.settings import WorkerSettings

PATIENCE = 420  # The first image on an engine takes minutes.
_FOR_THE_ENGINE = ("SELFWRIGHT_BASE_IMAGE", "SELFWRIGHT_BUILD_NETWORK", "SELFWRIGHT_CA_BUNDLE")


class Process:
    """One run of the command. `output` is both of its streams so far."""

    def __init__(self, python, arguments, environment, folder):
        self.output = ""
        self._ended = False
        self._changed = threading.Condition()
        self.popen = subprocess.Popen(
            [python, "-m", "selfwright_bot", *arguments],
            env=environment,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        threading.Thread(target=self._read, daemon=True).start()

    def prints(self, text, after=0):
        """Wait for this text, and return where it starts."""
        with self._changed:
            self._changed.wait_for(lambda: text in self.output[after:] or self._ended, PATIENCE)
            assert text in self.output[after:], f"{text!r} is not in:\n{self.output[after:]}"
            return self.output.index(text, after)

    def type(self, line):
        self.popen.stdin.write(f"{line}\n")
        self.popen.stdin.flush()

    def say(self, *lines):
        """Type into a piped chat, and return what it printed until that work was finished."""
        start, mark = len(self.output), f"/mark {uuid.uuid4().hex}"
        for line in (*lines, mark):
            self.type(line)
        end = self.prints(f"you> {mark}", start)
        self.prints("/help lists them.\n", end)
        return self.output[start:end]

    def finish(self):
        """End its input, and return its exit status."""
        self.popen.stdin.close()
        with self._changed:
            assert self._changed.wait_for(lambda: self._ended, PATIENCE), self.output
        return self.popen.wait()

    def stop(self):
        self.popen.send_signal(signal.SIGTERM)
        return self.finish()

    def kill(self):
        self.popen.kill()
        self.finish()

    def _read(self):
        with self.popen.stdout as lines:
            for line in lines:
                with self._changed:
                    self.output += line
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()


class Installation:
    sdk_shelf = None  # Set for a run of the tests.
    python = sys.executable  # Another one may have another version installed.

    def __init__(self, folder, sandbox, **settings):
        self.folder = folder
        self.home = folder / "home"
        self.workspace = self.home / "agents/main/workspace"
        self.kind = sandbox
        # Listed, so that no key of whoever runs the tests can reach a live service.
        self.environment = inherited_environment() | {
            **{name: os.environ[name] for name in _FOR_THE_ENGINE if name in os.environ},
            "SELFWRIGHT_HOME": str(self.home),
            "SELFWRIGHT_SANDBOX": sandbox,
            "SELFWRIGHT_MONITOR_ADDRESS": "off",
            **settings,
        }
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)  # It would slow every start.
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.stop()
            print(process.output)
        for log in sorted(self.home.glob("logs/[bw]*.log")):
            print(f"--- {log.name}\n{log.read_text()[-4000:]}")
        if self.sdk_shelf:
            self.sdk_shelf.keep(self.home / "cache" / self.kind)
        if self.home.exists():
            for container in self.sandbox.list_containers():
                self.sandbox.stop(container.name)

    @property
    def sandbox(self):
        """For looking at containers and stopping them, as an operator might."""
        kind = DockerSandbox if self.kind == "docker" else LocalSandbox
        return kind(WorkerSettings(home=self.home))

    def image(self, agent="main"):
        store = Store(self.home, read_only=True)
        with closing(store):
            return store.agents.live(agent).image

    def fifo(self, name):
        """A pipe in the workspace, on which a test can wait for the agent's shell."""
        os.mkfifo(path := self.workspace / name)
        path.chmod(0o666)
        return path

    def start(self, *arguments, **settings):
        process = Process(self.python, arguments, self.environment | settings, self.folder)
        self._processes.append(process)
        return process

    def run(self, *arguments, input="", status=0, **settings):
        process = self.start(*arguments, **settings)
        process.popen.stdin.write(input)
        assert process.finish() == status, process.output
        return process.output

    def chat(self, **settings):
        process = self.start("chat", **settings)
        process.say()
        self._lend_sdk()
        return process

    def serve(self, *platforms, **settings):
        tokens = {name: value for each in platforms for name, value in each.settings.items()}
        process = self.start("serve", **tokens, **settings)
        process.prints("Selfwright is listening")
        self._lend_sdk()
        return process

    def _lend_sdk(self):
        if self.sdk_shelf:
            self.sdk_shelf.lend(self.home / "cache" / self.kind)
