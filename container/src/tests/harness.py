"""Starts the real runner in a scratch folder, and plays the bot's end of its link."""

import itertools
import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
import unittest
import zlib
from contextlib import ExitStack
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
PATIENCE = 60
# Runs the runner. While the file is there, its clock moves only as that grows, a second a byte.
_WITH_OUR_CLOCK = """
import os, runpy, sys, threading, time

def monotonic():
    global now, last, was_held
    with lock:
        try:
            reading, is_held = os.stat(file).st_size, True
        except OSError:
            reading, is_held = real(), False
        now += reading - last if is_held == was_held else 0
        last, was_held = reading, is_held
        return now

file, real, lock = sys.argv[1], time.monotonic, threading.RLock()
now, last, was_held = 0.0, real(), False
time.monotonic = monotonic
runpy.run_path(sys.argv[2], run_name="__main__")
"""


class Runner(ExitStack):
    def __init__(self, source=SOURCE, env=None, *, our_clock=False):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.workspace = self.folder / "workspace"
        self.workspace.mkdir()
        self.listener = self.enter_context(socket.socket(socket.AF_UNIX))
        self.listener.bind(str(self.folder / "link.sock"))
        self.listener.listen()
        self.listener.settimeout(PATIENCE)
        self.ids = map(str, itertools.count())
        self.clock = self.folder / "clock"
        launcher = ["-c", _WITH_OUR_CLOCK, str(self.clock)] if our_clock else []
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-B", *launcher, str(source / "main.py")],
            cwd=self.workspace,
            stderr=self.enter_context((self.folder / "stderr").open("wb")),
            env={
                **os.environ,
                "HOME": str(self.workspace / ".home"),
                "TMPDIR": str(self.folder),
                "SELFWRIGHT_BOOT": "3:7",
                "SELFWRIGHT_LINK": str(self.folder),
                "SELFWRIGHT_RELAY_PORT": "0",
                **(env or {}),
            },
        )
        self.callback(self.process.wait, PATIENCE)
        self.callback(self.process.terminate)
        self.callback(self.clock.unlink, missing_ok=True)

    def hold_clock(self):
        """With `our_clock`: however slow the machine, no time passes until `clock` is deleted."""
        self.clock.touch()

    def let_pass(self, seconds):
        """On a clock that is held."""
        os.truncate(self.clock, self.clock.stat().st_size + seconds)

    def connect(self, servers=()):
        self.connection = self.enter_context(self.listener.accept()[0])
        self.connection.settimeout(PATIENCE)
        self.lines = self.enter_context(self.connection.makefile("rb"))
        self.hello = self.receive()
        self.send(type="welcome", servers=list(servers))
        self.receive("state")
        return self

    def disconnect(self):
        self.connection.shutdown(socket.SHUT_RDWR)

    def send(self, **message):
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, kind=None):
        """The next message. Only a `state` may come before one of the kind that is wanted."""
        while True:
            line = self.lines.readline()
            assert line, f"The runner hung up: {self.stderr()}"
            assert len(line) <= 16 * 1024 * 1024
            message = json.loads(line)
            json.dumps(message, ensure_ascii=False).encode()  # Fails on a lone surrogate.
            if message["type"] == "state":
                self.state = message
            if kind in (None, message["type"]):
                return message
            assert message["type"] == "state", message

    def begin(self, tool, conversation="test", /, **arguments):
        call_id = next(self.ids)
        self.send(type="call", id=call_id, tool=tool, input=arguments, conversation=conversation)
        return call_id

    def call(self, tool, /, **arguments):
        call_id = self.begin(tool, **arguments)
        result = self.receive("result")
        assert result["id"] == call_id, result
        assert result["content"]
        assert all(block["type"] == "image" or block["text"].strip() for block in result["content"])
        return result

    def ok(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert not result["is_error"], result
        return text_of(result)

    def error(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert result["is_error"], result
        return text_of(result)

    def stderr(self):
        return (self.folder / "stderr").read_text()


class RunnerTest(unittest.TestCase):
    """The tests of a class share one runner."""

    @classmethod
    def setUpClass(cls):
        cls.runner = cls.enterClassContext(Runner()).connect()
        cls.workspace = cls.runner.workspace


def text_of(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def eventually(condition):
    """For what raises no event that we could wait on, such as the end of a grandchild."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return value


def is_running(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def copy_of_source(folder, files):
    """The runner's source with some files added or replaced."""
    source = Path(folder) / "src"
    contents = {f.relative_to(SOURCE): f.read_bytes() for f in SOURCE.rglob("*") if f.is_file()}
    contents |= {Path(name): text.encode() for name, text in files.items()}
    for name, data in contents.items():  # Not copytree, which would make the copy read-only too.
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(data)
    return source


def with_constant(name, **values):
    """The text of a source file, with other values for some of its constants."""
    text = (SOURCE / name).read_text()
    for constant, value in values.items():
        text, count = re.subn(rf"(?m)^{constant} = .*", f"{constant} = {value}", text)
        assert count == 1, constant
    return {name: text}


def png(width=1, height=1, padding=0):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes((width + 1) * height))
    chunks = (header, b"tEXtNote\0" + b"x" * padding, pixels, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))
