"""The log's two forms, for the bot and the workers alike: how each is written, and read back."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Literal, TypedDict

LogFormat = Literal["text", "json"]
_INDENT = "    "  # For an entry's later lines, so that none can pass for a new entry.


class LogEntry(TypedDict):
    time: str
    level: str
    message: str


class Formatter(logging.Formatter):
    def __init__(self, form: LogFormat) -> None:
        super().__init__()
        self._form = form

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = super().format(record).strip()
        entry = LogEntry(time=time.replace("+00:00", "Z"), level=record.levelname, message=message)
        return json.dumps(entry) if self._form == "json" else as_text(entry)


def log_to(form: LogFormat, *handlers: logging.Handler) -> None:
    logging.raiseExceptions = False  # A full disk costs the log, and nothing else.
    for handler in handlers:
        handler.setFormatter(Formatter(form))
    logging.basicConfig(handlers=handlers, force=True)
    for ours in ("selfwright_bot", "selfwright_workers"):
        logging.getLogger(ours).setLevel(logging.INFO)


def log_to_stderr(form: LogFormat) -> None:
    log_to(form, logging.StreamHandler())


def as_text(entry: LogEntry) -> str:
    message = f"\n{_INDENT}".join(entry["message"].splitlines())
    return f"{entry['time']} {entry['level']} {message}"


def parse_log(lines: Iterable[str]) -> Iterator[LogEntry]:
    """A line in neither form, such as a traceback's, belongs to the entry before it."""
    entry = None
    for line in lines:
        if new := _parse_first_line(line):
            if entry:
                yield entry
            entry = new
        elif entry:
            entry["message"] += "\n" + line.removeprefix(_INDENT)
        else:
            entry = LogEntry(time="", level="INFO", message=line)
    if entry:
        yield entry


def _parse_first_line(line: str) -> LogEntry | None:
    if text := re.fullmatch(r"(\d{4}-\S+Z) ([A-Z]+) (.*)", line):
        return LogEntry(time=text[1], level=text[2], message=text[3])
    try:
        match json.loads(line) if line.startswith("{") else None:
            case {"time": str(time), "level": str(level), "message": str(message)}:
                return LogEntry(time=time, level=level, message=message)
    except ValueError:
        pass
    return None
