"""The instructions and the text files in memory, read again only where they have changed."""

import os
import stat
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from selfwright_memory.encoding import decode
from selfwright_memory.folder import FileRefused, Folder

INSTRUCTIONS = "instructions.prepend.md"
MEMORY = "memory"
LARGEST_NOTE = 256 * 1024
MOST_NOTES = 5000
_LARGEST_MEMORY = 32 * 2**20
_CLOCK_TICK_NS = 20_000_000

_Stamp = tuple[int, int, int]


class Notes:
    def __init__(self, folder: Folder) -> None:
        self.latest: Mapping[str, str] = {}  # By path, as of the last `read`.
        self._folder = folder
        self._texts: dict[str, str] = {}  # Binary files too.
        self._stamps: dict[str, _Stamp] = {}  # Of those that can't have changed unnoticed.
        self._folders: list[str] = []
        self._lock = threading.Lock()  # Each turn reads in a thread.

    def read(self) -> Mapping[str, str]:
        with self._lock:
            return self._read()

    def _read(self) -> Mapping[str, str]:
        settled = time.time_ns() - _CLOCK_TICK_NS  # Within a tick, a change leaves no trace.
        memory = self._folder.walk(MEMORY, MOST_NOTES)
        files = self._folder.walk(INSTRUCTIONS, 1) | memory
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
                text = decode(self._folder.read(path, LARGEST_NOTE, cut=True))
                texts[path] = text.replace("\r\n", "\n").replace("\r", "\n")
        seen = {path: files[path] for path in texts} | memory.folders
        self._stamps = {p: _stamp(each) for p, each in seen.items() if each.st_ctime_ns < settled}
        self._texts, self._folders = texts, list(memory.folders)
        # A NUL marks a binary file, but the instructions must never be dropped in silence.
        self.latest = {
            path: text.replace("\0", "")
            for path, text in texts.items()
            if path == INSTRUCTIONS or "\0" not in text
        }
        return self.latest

    def glance(self, paths: Iterable[str]) -> Mapping[str, str]:
        """Up to date in which files there are, and in the text of the instructions and `paths`."""
        with self._lock:
            shown = (INSTRUCTIONS, *(self._folders or [MEMORY]), *paths)
            return self.latest if all(map(self._is_unchanged, shown)) else self._read()

    def _is_unchanged(self, path: str) -> bool:
        try:
            # A link that is swapped in on the way shows only that something has changed.
            return _stamp(os.lstat(f"{self._folder.root}/{path}")) == self._stamps.get(path)
        except OSError:
            return False


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_ino, status.st_size, status.st_ctime_ns


def _is_note(path: str) -> bool:
    """Not the scratch files that editors leave, nor a name that can't be shown."""
    return path.isprintable() and "/." not in path and not path.endswith("~")
