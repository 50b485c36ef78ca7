"""Keeps the processes that we start from outliving their job, or taking the runner down."""

import os
import signal
from contextlib import suppress
from pathlib import Path

_MARK = "SELFWRIGHT_SHELL"
_RUNNER = os.urandom(8).hex()
_FLOOD = 256  # Processes and threads: half of what a container may have.


def make_expendable(pid: int) -> None:
    """When memory runs out, the kernel is to end this process or its children, not the runner."""
    with suppress(OSError):
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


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
    return {_MARK: f"{_RUNNER}.{conversation}"}


def end_conversation(conversation: str) -> None:
    _kill_marked(f"{_MARK}={_RUNNER}.{conversation}\0")


def end_flood() -> bool:
    """If commands have used up the container's processes, kill them all: no `kill` could start."""
    is_flood = sum(_marked(any_command := f"{_MARK}={_RUNNER}.").values()) >= _FLOOD
    if is_flood:
        _kill_marked(any_command)
    return is_flood


def _kill_marked(text: str) -> None:
    stopped: set[int] = set()
    while new := _marked(text).keys() - stopped:  # A fork bomb would refill each place we free.
        for pid in new:
            with suppress(OSError):
                os.kill(pid, signal.SIGSTOP)
        stopped |= new
    for pid in stopped:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def _marked(text: str) -> dict[int, int]:
    """The processes with this in their environment, and how many threads each has."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if text.encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = len(list((folder / "task").iterdir()))
    return found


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
