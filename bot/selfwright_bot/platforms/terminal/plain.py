"""The chat as plain lines, for a pipe or a file. Only our own labels start in the first column."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import assert_never

from selfwright_bot.domain.chat import Card, File, Notice, Reply
from selfwright_bot.platforms.terminal.screen import (
    Entry,
    NewStatus,
    Stdout,
    ToolUse,
    Typed,
    Unfinished,
    how_to_answer,
)
from selfwright_bot.platforms.terminal.text import clean, exact


class PlainScreen:
    def __init__(self, stdout: Stdout) -> None:
        self._stdout = stdout
        self._stages: dict[str, str] = {}

    def print(self, entry: Entry) -> None:
        self._stdout.write(_plain(entry))

    def unfinished(self, message_id: str, post: Unfinished | None) -> None:
        before = self._stages.pop(message_id, "")
        if isinstance(post, Notice):
            self._stages[message_id] = stage = post.text.partition("\n")[0]
            if stage != before:
                self.print(Notice(stage))

    def typing(self) -> None:
        pass

    def animated(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()


def _plain(entry: Entry) -> str:
    match entry:
        case Typed():
            return _under("you> ", clean(entry.text))
        case Reply():
            return _under("agent> ", clean(entry.markdown))
        case ToolUse():
            return _under("⚙ ", clean(entry.text))
        case Notice():
            return _under("* ", clean(entry.text))
        case File():
            lines = filter(None, (entry.name, entry.caption, entry.path))
            return _under("[file] ", clean("\n".join(lines)))
        case NewStatus(card):
            return _under("[status] ", exact(f"{card.title}: {card.status}"))
        case Card():
            return _card(entry)
        case _:
            assert_never(entry)


def _card(card: Card) -> str:
    parts = [_under("[card] ", exact(card.title))]
    for label, value in card.facts:
        one_line = exact(label).replace("\n", r"\n")
        parts.append(_under(f"  {one_line}: ", exact(value)))
    if card.details:
        parts.append(_under("    ", exact(card.details)))
    if card.status:
        parts.append(_under("  ", exact(card.status)))
    if card.open:
        parts.append(_under("  ", how_to_answer(card)))
    return "".join(parts)


def _under(label: str, text: str) -> str:
    first, *rest = text.rstrip("\n").split("\n")
    later = (" " * len(label) + line if line else "" for line in rest)
    return "\n".join([label + first, *later]) + "\n"
