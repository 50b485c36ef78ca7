"""The instructions and the text files in memory, read again only where they have changed."""

import os
import secrets
import stat
import threading
import time
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from selfwright_memory.encoding import decode
from selfwright_memory.folder import FileRefused, Folder

INSTRUCTIONS = "instructions.prepend.md"
PERSONAL = "instructions.personal.md"
MEMORY = "memory"
LARGEST_NOTE = 256 * 1024
MOST_NOTES = 5000
FEW_NOTES = 200  # Up to so many, work on them takes less time than handing it to a thread.
_LARGEST_MEMORY = 32 * 2**20
_CLOCK_TICK_NS = 20_000_000

_Stamp = tuple[int, int, int]


class NoteTexts(NamedTuple):
    texts: Mapping[str, str]  # By path.
    unfit: Mapping[str, str]  # Files that can't be copied as text, and why.
    cut: Sequence[str]  # Those of which `texts` has only the start.
    version: str  # It changes when any of these does.


UNREAD = NoteTexts({}, {}, [], "")


class Notes:
    def __init__(self, folder: Folder, *, personal: bool = False) -> None:
        self.latest = UNREAD  # As of the last `read`.
        self._instructions = (INSTRUCTIONS, PERSONAL) if personal else (INSTRUCTIONS,)
        self._folder = folder
        self._root = f"{folder.root}/"
        self._texts: dict[str, str] = {}  # Binary files too.
        self._stamps: dict[str, _Stamp] = {}  # Of those that can't have changed unnoticed.
        self._folders: list[str] = []
        self._paths: list[str] = []  # All that the last `read` depends on, if it could list that.
        self._lock = threading.Lock()  # Each turn reads in a thread.

    def read(self) -> Mapping[str, str]:
        with self._lock:
            # A file that comes or goes changes its folder, so nothing has to be listed to tell.
            is_unchanged = self._paths and all(map(self._is_unchanged, self._paths))
            return self.latest.texts if is_unchanged else self._read()

    def _read(self) -> Mapping[str, str]:
        settled = time.time_ns() - _CLOCK_TICK_NS  # Within a tick, a change leaves no trace.
        memory = self._folder.walk(MEMORY, MOST_NOTES)
        files: dict[str, os.stat_result] = {}
        for listing in (*(self._folder.walk(name, 1) for name in self._instructions), memory):
            files |= listing
        texts: dict[str, str] = {}
        room = _LARGEST_MEMORY
        for path, status in files.items():
            if not stat.S_ISREG(status.st_mode) or not _is_note(path) or room <= 0:
                continue
            room -= min(status.st_size, LARGEST_NOTE)
            if path in self._texts and self._stamps.get(path) == _stamp(status):
                texts[path] = self._texts[path]
                continue
            with suppress(FileRefused):
                texts[path] = as_note(self._folder.read(path, LARGEST_NOTE, cut=True))
        seen = {path: files[path] for path in texts} | memory.folders
        self._stamps = {p: _stamp(each) for p, each in seen.items() if each.st_ctime_ns < settled}
        self._texts, self._folders = texts, list(memory.folders)
        paths = [*self._instructions, *memory.folders, *filter(_is_note, memory)]
        self._paths = paths if memory.complete else []
        cut = sorted(path for path in texts if files[path].st_size > LARGEST_NOTE)
        unfit = {
            path: why
            for path, status in files.items()
            if _is_note(path) and (why := _flaw(status, texts.get(path)))
        }
        if len(memory) + len(memory.folders) >= MOST_NOTES and not memory.complete:
            unfit[f"Part of {MEMORY}/"] = f"is past {MOST_NOTES:,} files"
        # A NUL marks a binary file, but the instructions must never be dropped in silence.
        notes = {
            path: text.replace("\0", "")
            for path, text in sorted(texts.items())  # So that each prompt finds them sorted.
            if path in self._instructions or "\0" not in text
        }
        if (notes, unfit, cut) != self.latest[:3] or self.latest is UNREAD:
            self.latest = NoteTexts(notes, unfit, cut, secrets.token_hex(8))
        return self.latest.texts

    def glance(self, paths: Iterable[str]) -> Mapping[str, str]:
        """Up to date in which files there are, and in the text of the instructions and `paths`."""
        with self._lock:
            shown = (*self._instructions, *(self._folders or [MEMORY]), *paths)
            return self.latest.texts if all(map(self._is_unchanged, shown)) else self._read()

    def is_few_and_unchanged(self) -> bool:
        """It waits for nothing, and its cost is bounded, so it needs no thread."""
        if len(self._texts) + len(self._folders) > FEW_NOTES or not self._lock.acquire(False):
            return False
        try:
            paths = {*self._instructions, *(self._folders or [MEMORY]), *self._texts}
            return all(map(self._is_unchanged, paths))
        finally:
            self._lock.release()

    def _is_unchanged(self, path: str) -> bool:
        try:
            # A link that is swapped in on the way shows only that something has changed.
            return _stamp(os.lstat(self._root + path)) == self._stamps.get(path)
        except OSError:
            return False


def as_note(data: bytes) -> str:
    return decode(data).replace("\r\n", "\n").replace("\r", "\n")


def is_private(path: str) -> bool:
    """Whether a private space keeps it to itself. A near spelling counts too, to be safe."""
    parts = [part.strip(" .") for part in unicodedata.normalize("NFKC", path).casefold().split("/")]
    return parts[1:2] == ["private"] or parts[-1] == PERSONAL


def _flaw(status: os.stat_result, text: str | None) -> str:
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        return "is a link, or not a plain file"
    if status.st_size > LARGEST_NOTE:
        return f"is over {LARGEST_NOTE // 1024} KB"
    if text is None:
        return f"can't be read, or is past {_LARGEST_MEMORY // 2**20} MB of notes"
    return "is not text" if "\0" in text else ""


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_ino, status.st_size, status.st_ctime_ns


def _is_note(path: str) -> bool:
    """Not the scratch files that editors leave, nor a name that can't be shown."""
    return path.isprintable() and "/." not in path and not path.endswith("~")
