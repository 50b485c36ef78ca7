"""What is recorded of a tool call or a contact with a host, and how its details are cut down."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from selfwright_bot.domain.text import clip, mended

# The audience of a contact that may have come from any conversation, a private one included.
UNKNOWN_AUDIENCE = "?"
LONGEST_DETAIL = 300
_READ = 16_000  # Characters that are searched for secrets.
_MOST_PIECES = 200
_URL = re.compile(r"://(?:[^\s/]*@)?([^\s/?#'\"]*)([^\s'\"]*)")
_BARE_URL = re.compile(r"(?<![^\s'\"=])((?:[\w-]+\.)+\w+(?::\d+)?|[\w-]+:\d+)/[^\s'\"]+")
_QUERY = re.compile(r"\?[\w%.-]+=[^\s'\"]*")

Via = Literal["", "schedule", "background", "trial"]


class Outcome(StrEnum):
    RUNNING = "running"
    OK = "ok"
    FAILED = "failed"
    REFUSED = "refused"  # The bot did not run it, or the proxy did not let it through.
    STARTED = "started"  # In the background. The command has an entry of its own.
    STOPPED = "stopped"  # By /stop, or because the bot or its container was stopped.
    INTERRUPTED = "interrupted"  # By a crash.
    WAITING = "waiting"  # For a tap. What comes of it is another entry.
    DENIED = "denied"  # By the tool's rule.
    REJECTED = "rejected"
    EXPIRED = "expired"


@dataclass(frozen=True)
class Origin:
    """For whom something was done, and where."""

    agent: str = ""  # A trial has none.
    audience: str = UNKNOWN_AUDIENCE  # Whom it is private to, in either mode. "" if it is public.
    own_space: bool = False
    person: str = ""  # Empty if that is not known.
    conversation: int | None = None
    message: str = ""  # The key of the message that led to it.
    via: Via = ""
    server: str = ""  # The isolated server whose container made a contact.


@dataclass(frozen=True)
class Activity:
    at: float
    kind: Literal["tool", "host"]
    name: str
    outcome: Outcome
    origin: Origin
    decided_by: str = ""  # The id of whoever tapped.
    arguments: str = ""
    error: str = ""
    count: int = 1


def detail(value: Any, hide: Callable[[str], str]) -> str:
    """The start of a text or of JSON, as one line, with no secret and no URL's path or query.

    Its cost does not depend on the size of the value.
    """
    text, is_cut = "", False
    for number, piece in enumerate(_pieces(value)):
        if is_cut := number == _MOST_PIECES:
            break
        text += piece[: _READ - len(text)]
        if is_cut := len(text) == _READ:
            break
    is_full = len(text) == _READ
    text = hide(text)
    if is_full:  # A secret that was cut in two is not recognised, so the end goes.
        text = text[: -_READ // 2]
    text = _URL.sub(lambda url: f"://{url[1]}{'/…' if url[2].strip('/') else url[2]}", text)
    text = _QUERY.sub("?…", _BARE_URL.sub(r"\1/…", text[: 2 * LONGEST_DETAIL + 1]))
    return clip(" ".join(mended(text).split()) + "…" * is_cut, LONGEST_DETAIL)


def _pieces(value: Any, depth: int = 0) -> Iterator[str]:
    """Texts are not escaped, so that a secret in them keeps its spelling."""
    if not isinstance(value, dict | list):
        yield str(value)
    elif depth > 5:
        yield "…"
    else:
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        yield opening * bool(depth)
        for number, each in enumerate(value):
            yield ", " * bool(number)
            if isinstance(value, dict):
                yield from (each, ": ")
            yield from _pieces(value[each] if isinstance(value, dict) else each, depth + 1)
        yield closing * bool(depth)
