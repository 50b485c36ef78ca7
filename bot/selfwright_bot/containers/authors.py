"""Whose edit it is, when several calls were running in one space."""

import posixpath
import re
from dataclasses import dataclass, field

from selfwright_bot.base.settings import PERSON_ID
from selfwright_bot.base.types import Json
from selfwright_bot.domain.agents import Space
from selfwright_memory.workspace import MOUNT

CUT_SHORT = "a turn that was cut short, or by hand after it"
_OUTSIDER = "someone outside the chat, or a background process"
_SEVERAL = "one of several people whose commands ran at once"
_READERS = {"read_file", "fetch_page", "search", "send_file"}


@dataclass(eq=False)
class Call:
    author: str
    writes: str | None = None  # The one path that it can write, or "" for none. None for any.
    is_the_bots: bool = False  # It gives a new agent its instructions.
    has_ended: bool = False
    edits: list["Edit"] = field(default_factory=list)
    news: list[str] = field(default_factory=list)  # For the chat.
    warnings: list[str] = field(default_factory=list)  # For the chat and the model.


@dataclass(eq=False)
class Edit:
    path: str
    text: str | None  # None if it was deleted.
    is_cut: bool = False  # The file goes on.
    is_wiped: bool = False  # It went with so many others that it is put back.
    author: str = ""
    calls: list[Call] = field(default_factory=list)  # Those that may have made it.


def written_by(tool: str, given: Json) -> str | None:
    if tool in ("write_file", "edit_file") and isinstance(path := given.get("path"), str):
        return posixpath.normpath(posixpath.join(MOUNT, path)).removeprefix(f"{MOUNT}/")
    return "" if tool in _READERS else None


def attribute(edit: Edit, calls: list[Call], space: Space) -> None:
    suspects = [call for call in calls if call.writes == edit.path]
    suspects = suspects or [call for call in calls if call.writes is None]
    authors = {call.author for call in suspects}
    edit.author = _SEVERAL if len(authors) > 1 else next(iter(authors), _OUTSIDER)
    if edit.author in (_SEVERAL, _OUTSIDER, CUT_SHORT) and re.fullmatch(PERSON_ID, space.audience):
        edit.author = f"a background process or a stopped turn ({space.audience})"
    edit.calls = [call for call in suspects if call.author != CUT_SHORT]


def id_of(author: str) -> str:
    """The person's, or "". It comes last, so no name can pass for it."""
    return author.removesuffix(")").rpartition(" (")[2] if author.endswith(")") else ""
