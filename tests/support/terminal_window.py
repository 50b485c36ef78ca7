"""A program on a real pty, read through a terminal emulator."""

import os
import pty
import select
import subprocess
import termios

import pyte


class Window:
    def __init__(self, command, environment, rows, columns, stdin=None, folder=None):
        self.keyboard, self.tty = pty.openpty()
        termios.tcsetwinsize(self.tty, (rows, columns))
        self.modes = termios.tcgetattr(self.tty)
        self.screen = pyte.HistoryScreen(columns, rows, history=1000)
        self.stream = pyte.ByteStream(self.screen)
        self.process = subprocess.Popen(
            command,
            stdin=stdin or self.tty,
            stdout=self.tty,
            stderr=self.tty,
            cwd=folder,
            env={**environment, "TERM": "xterm", "PYTHONUTF8": "1"},
        )

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def text(self):
        """The scrollback, and then the window."""
        columns = range(self.screen.columns)
        above = ["".join(row[x].data for x in columns) for row in self.screen.history.top]
        return "\n".join(line.rstrip() for line in [*above, *self.screen.display]).rstrip()

    def until(self, holds):
        while not holds(text := self.text()):
            assert select.select([self.keyboard], [], [], 60)[0], text
            self.stream.feed(os.read(self.keyboard, 65536))
        return text

    def sees(self, wanted, prompt="you>"):
        return self.until(lambda text: wanted in text and text.endswith("\n" + prompt))

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.tty)
