"""The log files in the data folder."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from selfwright_bot.base.disk import is_not_of_damage
from selfwright_workers.logs import LogEntry, LogFormat, log_to, parse_log

_LARGEST = 5 * 2**20
_SOURCES = ("bot", "workers")
_FOLLOW_SECONDS = 0.25


def log_for_bot(home: Path, format: LogFormat, *others: logging.Handler) -> None:
    """To the bot's file, and to any other handlers."""
    file = RotatingFileHandler(
        home / "logs" / "bot.log", "a", _LARGEST, 1, "utf-8", errors="replace"
    )
    for handler in (*others, file):
        handler.addFilter(is_not_of_damage)
    log_to(format, *others, file)


def read_logs(home: Path, last: int, follow: bool) -> Iterator[tuple[str, LogEntry]]:
    """The newest entries of all sources, in order of time, each with its source."""
    read: dict[int, int] = {}  # How far, by inode, which a file keeps when it is rotated.

    def news() -> list[tuple[str, LogEntry]]:
        found = []
        for source in _SOURCES:
            files = [home / "logs" / f"{source}.log{suffix}" for suffix in (".1", "")]
            lines = [line for file in files for line in _new_lines(file, read)]
            found += [(source, entry) for entry in parse_log(lines)]
        return sorted(found, key=lambda each: each[1]["time"])

    so_far = news()
    yield from so_far[max(len(so_far) - last, 0) :]
    while follow:
        time.sleep(_FOLLOW_SECONDS)
        yield from news()


def _new_lines(path: Path, read: dict[int, int]) -> list[str]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        status = path.stat()
        start = read.get(status.st_ino, 0)
        start = file.seek(start if start <= status.st_size else 0)  # An inode can be used again.
        whole, end, _ = file.read().rpartition(b"\n")
        read[status.st_ino] = start + len(whole + end)
        return whole.decode(errors="replace").split("\n") if end else []
    return []
