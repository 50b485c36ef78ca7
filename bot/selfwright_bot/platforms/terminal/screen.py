"""What the terminal chat needs from its output, be that a terminal or a pipe."""

import errno
import os
import sys
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from selfwright_bot.domain.chat import Card, Notice, Post, Reply


def how_to_answer(card: Card) -> str:
    commands = " or ".join(f"/{label.lower()}" for label in card.buttons)
    first = commands + " [reason]" * (len(card.buttons) > 1)
    more = (f"/{each.name}{' WORDS' * bool(each.asks)}: {each.label}" for each in card.choices)
    return "\n".join(filter(None, (first, *more)))


@dataclass(frozen=True)
class Typed:
    text: str


@dataclass(frozen=True)
class ToolUse:
    text: str


@dataclass(frozen=True)
class NewStatus:
    card: Card


Entry = Post | Typed | ToolUse | NewStatus
Unfinished = Reply | Notice | ToolUse


class Stdout:
    """Flushes each write, and notices when nobody reads any more."""

    def __init__(self) -> None:
        self.gone = False

    def write(self, text: str) -> None:
        encoding = sys.stdout.encoding
        try:
            sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
            sys.stdout.flush()
        except OSError as error:
            if not isinstance(error, ConnectionError) and error.errno != errno.EIO:
                raise
            self.gone = True
            # Python flushes once more as it exits, and would complain then.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, sys.stdout.fileno())
            os.close(nowhere)


class Screen(Protocol):
    def print(self, entry: Entry) -> None:
        """Add to the transcript, for good."""

    def unfinished(self, message_id: str, post: Unfinished | None) -> None:
        """Show something that will still change. None takes it away."""

    def typing(self) -> None: ...

    def animated(self) -> AbstractAsyncContextManager[object]:
        """Keep what is unfinished in view, when there is no prompt to do that."""
