"""Watches the container's processes and memory, and ends the conversation that overuses them.

The limits are the whole container's, so it acts a little short of them, before others run into
them. Its thread sleeps while no command has a process.
"""

import re
import threading
import time
from collections import Counter
from contextlib import suppress

import census
import processes

_GLANCE_SECONDS = 0.025
_SLOW_GLANCE_SECONDS = 0.2  # With only what commands have left running, which may be for days.
_CENSUS_SECONDS = 1
_MEMORY_SHARE = 0.94
_MEMORY_STEP = 64 * 2**20
_CGROUP = "/sys/fs/cgroup"
_TOO_MUCH = (
    "The container reached its limit on memory ({limit:,} MiB, of which files in /tmp and shared "
    "memory took {files:,}). This conversation used the most, so all that its commands had started "
    "was killed. Work in parts."
)

_busy = threading.Event()
_starting = threading.Lock()
_thread: threading.Thread | None = None


def watch(command: census.Command) -> None:
    global _thread
    census.commands[command.number] = command
    _busy.set()
    with _starting, suppress(RuntimeError):  # The next command tries again.
        if not (_thread and _thread.is_alive()):
            _thread = threading.Thread(target=_keep_watching, daemon=True)
            _thread.start()


def memory_kills() -> int:
    """How many processes the kernel has killed in this container, for lack of memory."""
    return _total(_cgroup("memory.events", "memory.oom_control"), rb"oom_kill")


def has_own_processor_share() -> bool:
    """If so, a process's priority counts only against the others in this container."""
    return bool(census.read(f"{_CGROUP}/cpu.max") or census.read(f"{_CGROUP}/cpu/cpu.shares"))


def _keep_watching() -> None:
    memory = _Memory()
    room, newest, counted_at = 0, 0, 0.0
    while _busy.wait():
        is_awaited = any(each.is_running for each in list(census.commands.values()))
        time.sleep(_GLANCE_SECONDS if is_awaited else _SLOW_GLANCE_SECONDS)
        with suppress(MemoryError):
            memory.glance()
            # A census is costly, and needless until enough process ids have been given out.
            latest = int((census.read("/proc/loadavg").split() or [b"0"])[-1])
            if not 0 <= latest - newest < room or time.monotonic() - counted_at > _CENSUS_SECONDS:
                newest, counted_at = latest, time.monotonic()
                room = processes.CROWDED - _count()


def _count() -> int:
    """Also forgets the commands of which nothing is left."""
    ended = {each for each in list(census.commands.values()) if not each.is_running}
    found = census.take()
    count = sum(each.threads for each in found)
    if count >= processes.CROWDED:
        processes.end_flood()
    if gone := ended - {each.command for each in found}:
        # Twice, since a process that forks and exits during a census can slip through it.
        for command in gone - {each.command for each in census.take()}:
            del census.commands[command.number]
    _busy.clear()
    if census.commands:
        _busy.set()
    return count


class _Memory:
    """Only where the container has a limit in all. The local sandbox limits each process."""

    def __init__(self) -> None:
        limit = _cgroup("memory.max", "memory.limit_in_bytes").strip()
        self._limit = int(limit) if limit.isdigit() else 0
        self._weighed_at = 0  # How much was in use then.
        self._weights: Counter[str | None] = Counter()

    def glance(self) -> None:
        stat = _cgroup("memory.stat", "memory.stat") if self._limit else b""
        used = _total(stat, rb"anon|rss|shmem")  # What the kernel can't free.
        is_full = used > self._limit * _MEMORY_SHARE
        if abs(used - self._weighed_at) > _MEMORY_STEP // (8 if is_full else 1):
            self._weighed_at = used
            self._weigh(is_full, _total(stat, rb"shmem"))

    def _weigh(self, is_full: bool, files: int) -> None:
        found = census.take()
        weights: Counter[str | None] = Counter()
        for each in found:
            weights[each.conversation] += _weight(each)
        [(heaviest, weight)] = weights.most_common(1)
        growth, self._weights = weights - self._weights, weights
        if is_full and heaviest is not None and weight > self._limit // 8:
            why = _TOO_MUCH.format(limit=self._limit >> 20, files=files >> 20)
            return processes.end_conversation(heaviest, why)
        # The kernel may be quicker than we are, and would take the largest single process. By
        # then the heaviest is most likely the one that grows now, unless one has half already.
        suspect = (growth if growth and weight <= self._limit // 2 else weights).most_common()[0][0]
        for each in found:
            if each.conversation is not None:
                processes.make_expendable(each.pid, first=each.conversation == suspect)
        return None


def _weight(process: census.Process) -> int:
    """Only a fork's shared pages are divided. That is slow, and meanwhile none can be freed."""
    if process.is_fork:
        return _total(census.read(f"/proc/{process.pid}/smaps_rollup"), rb"Pss:") * 1024
    return _total(census.read(f"/proc/{process.pid}/status"), rb"RssAnon:|RssShmem:") * 1024


def _cgroup(name: str, in_version_1: str) -> bytes:
    return census.read(f"{_CGROUP}/{name}") or census.read(f"{_CGROUP}/memory/{in_version_1}")


def _total(table: bytes, names: bytes) -> int:
    return sum(map(int, re.findall(rb"(?m)^(?:%b)\s+(\d+)" % names, table)))
