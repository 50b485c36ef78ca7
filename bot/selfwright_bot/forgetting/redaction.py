"""Takes people's words out of transcripts' blocks, and out of the records that carry them."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Message
from selfwright_bot.turns.reader import note_block

REMOVED = "[removed]"
GONE = note_block("A message was here. It was removed on request.")
# As `MessageReader` writes them.
_HEADING = re.compile(r"\[(?!Selfwright\])[^\[\]\n]*\((\w+:[\w-]+)\), [^\[\]\n]*\]\n")
_ABOUT_ITS_FILES = re.compile(
    r"\[Selfwright\] (Their file|The file|It is too large|Left out as)|\[Transcript of "
)
_UPLOAD = re.compile(r"\[Selfwright\] Their file is at /workspace/(\S+) \(([\d,]+) bytes\)")
_SHORTEST_TEXT, _SHORTEST_KEY, _MOST_KEYS = 8, 12, 50
# Replacing any of these would break a transcript or a record.
_NOT_WORDS = {"type", "id", "tool_use_id", "name", "source", "kind", "place", "path", "frozen"}
_NOT_WORDS |= {"builder", "stage", "cron", "zone", "sender", "run"}


def messages_in(blocks: list[Json]) -> list[tuple[str, range]]:
    """Each person's id, and the blocks of their message with its files."""
    found: list[tuple[str, range]] = []
    for number, block in enumerate(blocks):
        text = block.get("text", "")
        is_file = block["type"] in ("image", "document") or _ABOUT_ITS_FILES.match(text)
        if heading := _HEADING.match(text):
            found.append((heading[1], range(number, number + 1)))
        elif is_file and found and found[-1][1].stop == number:
            found[-1] = found[-1][0], range(found[-1][1].start, number + 1)
    return found


def without(blocks: list[Json], messages: Iterable[range]) -> list[Json]:
    kept = list(blocks)
    for each in sorted(messages, key=lambda each: -each.start):
        kept[each.start : each.stop] = [GONE]
    return kept


def uploads_in(blocks: list[Json]) -> list[tuple[str, int]]:
    """Each path in the workspace, and the size."""
    found = (_UPLOAD.match(block.get("text", "")) for block in blocks)
    return [(each[1], int(each[2].replace(",", ""))) for each in found if each]


def wordless(cause: Message) -> Message:
    """It still says who asked, and where."""
    return replace(cause.without_words(), link="", time_zone="")


def remover(texts: Iterable[str]) -> Callable[[str], str]:
    """Removes each text where it is repeated whole, and its words that look like keys anywhere."""
    parts: list[str] = []
    for text in texts:
        words = re.findall(rf"[\w+/.~-]{{{_SHORTEST_KEY},}}", text)
        keys = [word.strip(".") for word in words if re.search(r"\d", word)]
        parts += [text.strip()] * (len(text.strip()) >= _SHORTEST_TEXT) + keys[:_MOST_KEYS]

    def remove(text: str) -> str:
        for part in sorted(parts, key=len, reverse=True):
            text = text.replace(part, REMOVED)
        return text

    return remove


def edited(value: Any, edit: Callable[[str], str], spared: Iterable[str] = _NOT_WORDS) -> Any:
    """JSON, with each of its texts edited."""
    match value:
        case str():
            return edit(value)
        case list():
            return [edited(each, edit, spared) for each in value]
        case dict():
            return {
                key: each if key in spared else edited(each, edit, () if key == "input" else spared)
                for key, each in value.items()
            }
    return value


def edited_document(document: str, edit: Callable[[str], str], message: str) -> str:
    """Also empties the message with that id, wherever the document carries it as its cause."""
    old = json.loads(document)
    new = edited(old, edit)
    cause = new.get("cause", new) if isinstance(new, dict) else {}
    if "sender" in cause and cause["id"] == message:
        cause |= {"text": "", "quote": "", "attachments": []}
    return document if new == old else json.dumps(new, ensure_ascii=False, separators=(",", ":"))
