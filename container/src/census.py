"""Which command each process comes from, wherever it has moved to.

A command's number is kept in its limit on file locks, which Linux hands down to every child and
otherwise ignores. So it outlasts a new session, the loss of a parent and a cleared environment.
"""

import itertools
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

MARK = "SELFWRIGHT_SHELL"
RUNNER = os.urandom(8).hex()
_RLIMIT_LOCKS = 10  # Python has no name for it.
_FORKED_WITHOUT_EXEC = 0x40
_numbers = itertools.count(2**30 + int(RUNNER[:7], 16))  # Not those of a runner inside this one.


@dataclass(eq=False)
class Command:
    conversation: str
    number: int = field(default_factory=lambda: next(_numbers))
    is_running: bool = True  # Its shell is. What that started may go on for longer.
    killed_for: str = ""


class Process(NamedTuple):
    pid: int
    threads: int
    command: Command | None
    conversation: str | None  # None for the runner and its servers.
    is_fork: bool  # It has run no program of its own, and so shares memory with its parent.


commands: dict[int, Command] = {}  # By number, for as long as one of its processes may live.


def take() -> list[Process]:
    return list(each())


def each() -> Iterator[Process]:
    """The runner, and all that comes from it. Each as it is found, so it can be stopped at once."""
    found: list[Process] = []
    children: dict[int, list[Process]] = {}
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):  # noqa: PTH208
        with suppress(OSError, ValueError, IndexError):
            stat = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            command = commands.get(resource.prlimit(pid, _RLIMIT_LOCKS)[0])
            conversation = command.conversation if command else _marked(pid)
            is_fork = bool(int(stat[6]) & _FORKED_WITHOUT_EXEC)
            process = Process(pid, int(stat[17]), command, conversation, is_fork)
            if conversation is None and pid != os.getpid():
                children.setdefault(int(stat[1]), []).append(process)
            else:
                found.append(process)
                yield process
    for parent in found:  # The list grows as we go.
        for child in children.pop(parent.pid, []):
            found.append(child._replace(command=parent.command, conversation=parent.conversation))
            yield found[-1]


def read(path: str) -> bytes:
    """Empty if it is not there. Quicker than pathlib, which counts during a fork bomb."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.readall()
    return b""


def _marked(pid: int) -> str | None:
    """A tool other than `bash` can give its processes the environment of `processes.mark`."""
    _, found, rest = read(f"/proc/{pid}/environ").partition(f"{MARK}={RUNNER}.".encode())
    return rest.partition(b"\0")[0].decode(errors="replace") if found else None
