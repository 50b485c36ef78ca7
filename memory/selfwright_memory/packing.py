"""Adds a folder to a tar while a container may be writing to it.

Each step is opened relative to the last and without following links, as in `Folder`. Whatever the
folder holds, the rest of it still gets packed.
"""

import errno
import os
import stat
import tarfile
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from selfwright_memory.folder import FileRefused, require_room

CHUNK = 2**20
SPARSE_MAP, SPARSE_SIZE = "GNU.sparse.map", "GNU.sparse.size"
DEEPEST = 100
_MOST_READS = 3
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class _Unreadable(Exception):
    """One file can't be read, and is left out. An error in writing ends the backup."""


def need_room(folder: Path, size: int) -> None:
    """Before the disk is full, since a running bot may have its store there."""
    try:
        require_room(folder, size)
    except FileRefused:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None


class Packer:
    def __init__(
        self, tar: tarfile.TarFile, home: Path, scratch: Path, skipped: Collection[str] = ()
    ) -> None:
        self.left_out: list[tuple[str, str]] = []  # Each path, and why.
        self.changing: list[str] = []  # Packed as they were read, so possibly inconsistent.
        self._tar = tar
        self._home = home
        self._scratch = scratch
        self._skipped = set(skipped)
        self._first_names: dict[tuple[int, int], str] = {}

    def add(self, path: str) -> None:
        """All that is at and under a path in `home`, if anything is."""
        self._first_names.clear()
        self._visit(None, bytes(self._home / path), path)

    def _visit(self, parent: int | None, name: bytes, path: str) -> None:
        if path in self._skipped:
            return
        try:
            with _reading():
                status = os.lstat(name, dir_fd=parent)
            if stat.S_ISLNK(status.st_mode) and parent is None:
                raise _Unreadable("It is a link")
            if stat.S_ISLNK(status.st_mode):
                with _reading():
                    target = _text(os.readlink(name, dir_fd=parent))
                self._tar.addfile(_member(path, status, tarfile.SYMTYPE, target))
            elif stat.S_ISDIR(status.st_mode):
                with _opened(parent, name, os.O_DIRECTORY) as folder:
                    self._add_folder(folder, path)
            elif stat.S_ISREG(status.st_mode):
                with _opened(parent, name) as file:
                    self._add_file(file, path)
        except _Unreadable as fault:
            if not isinstance(fault.__cause__, FileNotFoundError):
                self.left_out.append((path, str(fault)))

    def _add_folder(self, folder: int, path: str) -> None:
        if path.count("/") >= DEEPEST:
            raise _Unreadable(f"It lies {DEEPEST} folders deep")
        with _reading():
            names = sorted(map(os.fsencode, os.listdir(folder)))
        self._tar.addfile(_member(path, os.fstat(folder), tarfile.DIRTYPE))
        for name in names:
            self._visit(folder, name, f"{path}/{_text(name)}")

    def _add_file(self, file: int, path: str) -> None:
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode):
            return  # It was swapped just now.
        # The time is part of it, since a deleted file's number is soon given to another.
        identity = status.st_ino, status.st_ctime_ns
        if first := self._first_names.get(identity):
            self._tar.addfile(_member(path, status, tarfile.LNKTYPE, first))
            return
        need_room(self._scratch, 2 * min(status.st_size, status.st_blocks * 512))
        # A tar needs the size first, and that is known only once the file has been read.
        with tempfile.SpooledTemporaryFile(16 * CHUNK, dir=str(self._scratch)) as copy:
            for _ in range(_MOST_READS):
                status = os.fstat(file)
                runs = _copy(file, status.st_size, copy)
                after = os.fstat(file)
                if (after.st_size, after.st_ctime_ns) == (status.st_size, status.st_ctime_ns):
                    break
            else:
                self.changing.append(path)
            member = _member(path, status, tarfile.REGTYPE)
            member.size = copy.tell()
            if member.size < (size := min(status.st_size, after.st_size)):
                runs.append((max(size, sum(runs[-1]) if runs else 0), 0))
                member.pax_headers = {
                    SPARSE_SIZE: str(runs[-1][0]),
                    "GNU.sparse.numblocks": str(len(runs)),
                    SPARSE_MAP: ",".join(f"{start},{length}" for start, length in runs),
                }
            copy.seek(0)
            self._tar.addfile(member, copy)
        if status.st_nlink > 1:
            self._first_names[identity] = path


def _copy(file: int, size: int, copy: IO[bytes]) -> list[tuple[int, int]]:
    """Copies up to `size`, but not the holes. Returns where each run starts, and its length."""
    copy.seek(0)
    runs: list[tuple[int, int]] = []
    position = 0
    while position < size:
        with _reading():
            position, data = _next_data(file, position, size)
        if not data:
            break
        copy.write(data)
        start = runs.pop()[0] if runs and sum(runs[-1]) == position else position
        position += len(data)
        runs.append((start, position - start))
    return runs


def _next_data(file: int, position: int, size: int) -> tuple[int, bytes]:
    try:
        start = os.lseek(file, position, os.SEEK_DATA)
        end = min(os.lseek(file, start, os.SEEK_HOLE), start + CHUNK, size)
    except OSError as error:
        if error.errno == errno.ENXIO:  # There is none.
            return position, b""
        raise
    return start, os.pread(file, max(end - start, 0), start)


def _member(path: str, status: os.stat_result, kind: bytes, target: str = "") -> tarfile.TarInfo:
    """It names no owner, since the next machine has others."""
    member = tarfile.TarInfo(path)
    member.type, member.linkname = kind, target
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
    return member


def _text(name: bytes) -> str:
    """So that any bytes come back as they were, in any locale."""
    return name.decode(errors="surrogateescape")


@contextmanager
def _opened(parent: int | None, name: bytes, flags: int = 0) -> Iterator[int]:
    with _reading():
        descriptor = os.open(name, _OPEN | flags, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _Unreadable(error.strerror) from error
