"""Keeps the processes that we start from outliving their job, or taking the runner down."""

import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import census

CROWDED = 448  # Processes and threads, of the 512 that a container may have.
_FLOOD = 256  # If commands have fewer, it is not they that fill the container.
_PAUSE_SECONDS = 0.02
_PATIENCE_SECONDS = 3
_TOO_MANY = (
    "The container reached its limit on processes (512, with threads). This conversation had the "
    "most, so all that its commands had started was killed. Start fewer at a time."
)

untold: dict[str, str] = {}  # By conversation: why what it had left running was killed.
_judging = threading.Lock()

Started = TypeVar("Started")


def make_expendable(pid: int, *, first: bool = True) -> None:
    """When memory runs out, the kernel is to end this process or its children, not the runner."""
    with suppress(OSError):
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000" if first else "300")


def kill_session(leader: int) -> None:
    """Kill a process that was started in a new session, and all that it started."""
    # Stopped first, so that none forks, or orphans a child, while we look for the rest.
    with suppress(OSError):
        os.killpg(leader, signal.SIGSTOP)
    for pid in _family(leader):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def mark(conversation: str) -> dict[str, str]:
    """For a command's environment, and so for all that it starts, wherever that moves to."""
    return {census.MARK: f"{census.RUNNER}.{conversation}"}


def end_command(command: census.Command) -> None:
    _kill(lambda process: process.command is command)


def end_conversation(conversation: str, why: str = "") -> None:
    """`why` is for its running commands, or else for its next one."""
    if why:
        commands = list(census.commands.values())
        running = [c for c in commands if c.conversation == conversation and c.is_running]
        for command in running:
            command.killed_for = why
        if not running:
            untold[conversation] = why
    _kill(lambda process: process.conversation == conversation)


def end_flood() -> bool:
    """If commands fill the container, kill the conversation with the most: no `kill` can start."""
    with _judging:  # Until the killed are gone, or whoever is left would be blamed next.
        found = census.take()
        counts: Counter[str] = Counter()
        for each in found:
            if each.conversation is not None:
                counts[each.conversation] += each.threads
        if counts.total() < _FLOOD or sum(each.threads for each in found) < CROWDED:
            return False
        end_conversation(counts.most_common(1)[0][0], _TOO_MANY)
        return True


def patiently(start: Callable[[], Started]) -> Started:
    """Start a process or a thread, though another conversation has just taken the last place."""
    for _ in _tries():
        with suppress(BlockingIOError, RuntimeError):
            return start()
        end_flood()
    return start()


def _kill(is_meant: Callable[[census.Process], bool]) -> None:
    """Returns when they are gone. One that forks and exits can slip through a single census."""
    found = _stop_all(is_meant)
    for _ in _tries():
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        if not (found := _stop_all(is_meant)):
            return


def _stop_all(is_meant: Callable[[census.Process], bool]) -> set[int]:
    """Before any is killed, since a fork bomb would refill each place that we free."""
    stopped: set[int] = set()
    while True:
        before = len(stopped)
        for each in census.each():
            if is_meant(each) and each.pid not in stopped:
                _stop(each.pid)
                stopped.add(each.pid)
        if len(stopped) == before:
            return stopped


def _stop(pid: int) -> None:
    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)


def _tries() -> Iterator[None]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    yield
    while time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
        yield


def _family(leader: int) -> list[int]:
    """Some leave the group, as `timeout` does, and some the session, as `setsid` does."""
    family: list[int] = []
    children: dict[int, list[int]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, parent, _, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if int(session) == leader:
                family.append(int(folder.name))
            else:
                children.setdefault(int(parent), []).append(int(folder.name))
    for pid in family:  # The list grows as we go.
        family += children.pop(pid, [])
    return family
