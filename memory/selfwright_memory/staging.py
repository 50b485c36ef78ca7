"""Replaces notes in a folder in which processes may be writing, so that no crash leaves a doubt.

Each new text first waits beside the workspace, out of the container's reach. So whether it is
still there tells for certain whether it has taken its place.
"""

import fcntl
import hashlib
import os
import signal
import stat
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from selfwright_memory.folder import FileRefused, Folder, remove_tree, require_room
from selfwright_memory.notes import LARGEST_NOTE, as_note


class Staging:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._waiting = Folder(folder.root.with_name("staged"), folder.owner)

    def stage(self, texts: Mapping[str, str | None]) -> None:
        """None is a deletion."""
        self._folder.create()
        require_room(self._folder.root, sum(len(text or "") for text in texts.values()))
        self._waiting.create()
        for path, text in texts.items():
            self._waiting.write(self._file(path).name, (text or "").encode())

    def is_waiting(self, path: str) -> bool:
        return self._file(path).exists()

    def clear(self) -> None:
        remove_tree(self._waiting.root)

    def place(self, path: str, expected: str | None, *, delete: bool) -> bool:
        """Unless the file is not as expected, or a process has it open to write."""
        with suppress(FileRefused), self._folder.parent_of(path, create=not delete) as at:
            self._swap(*at, self._file(path), expected, delete)
        return not self.is_waiting(path)

    def _swap(self, parent: int, name: str, new: Path, expected: str | None, delete: bool) -> None:
        if expected is None:
            if not delete:  # Unlike a rename, this fails if a file has appeared.
                os.link(new, name, dst_dir_fd=parent, follow_symlinks=False)
            return new.unlink()
        with ExitStack() as stack:
            old = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            stack.callback(os.close, old)
            if not _is_at_rest(old, expected):
                return None
            aside = new.with_suffix(".old")
            os.link(name, aside, src_dir_fd=parent, follow_symlinks=False)
            stack.callback(aside.unlink, missing_ok=True)
            if not os.path.samestat(aside.lstat(), os.fstat(old)):
                return None
            if delete:
                os.unlink(name, dir_fd=parent)
                new.unlink()
            else:
                os.rename(new, name, dst_dir_fd=parent)
            if not _is_at_rest(old, expected):  # A writer came just then, so its file goes back.
                new.touch()
                os.rename(aside, name, dst_dir_fd=parent)
        return None

    def _file(self, path: str) -> Path:
        return self._waiting.root / hashlib.sha256(path.encode()).hexdigest()


def _is_at_rest(file: int, expected: str) -> bool:
    if not stat.S_ISREG(os.fstat(file).st_mode) or _has_a_writer(file):
        return False
    return as_note(os.pread(file, LARGEST_NOTE, 0)).replace("\0", "") == expected


def _has_a_writer(file: int) -> bool:
    """Linux grants a lease only on a file that has none. Not every file system can tell."""
    if sys.platform == "linux":
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # The usual signal would end the bot.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
