"""Unpacks a tar that is not trusted into empty folders. Only what `Packer` makes gets through."""

import errno
import os
import re
import stat
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from selfwright_memory.folder import FileRefused, Folder
from selfwright_memory.packing import CHUNK, SPARSE_SIZE

# It is there twice, or under a link, or under nothing.
_MISPLACED = (errno.EEXIST, errno.ELOOP, errno.ENOTDIR, errno.ENOENT, errno.ENAMETOOLONG)
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Misplaced(Exception):
    """Quotes the name of a member that has no place there."""


def unpack(
    tar: tarfile.TarFile,
    root: Folder,
    trees: re.Pattern[str],
    root_of_file: Callable[[str], Folder | None] = lambda path: None,
) -> None:
    """`trees` matches the folders that may hold anything. Outside them go only single files."""
    folders = []
    while member := tar.next():
        tree = trees.match(member.name)
        try:
            if not (folder := root if tree else root_of_file(_os_path(member.name))):
                raise FileRefused
            _extract(tar, member, folder, tree[0] if tree else "")
        except FileRefused as refusal:
            cause = refusal.__cause__
            if isinstance(cause, OSError) and cause.errno not in _MISPLACED:
                raise cause from None
            raise Misplaced(repr(member.name[:200])) from None
        if member.isdir():
            folders.append(member)
    # Last and from the inside out, since a folder's mode may keep us out of it.
    for member in reversed(folders):
        with root.parent_of(_os_path(member.name)) as (parent, name):
            descriptor = os.open(name, _FOLDER, dir_fd=parent)
            try:
                _set_owner_and_mode(descriptor, member, root.owner)
            finally:
                os.close(descriptor)


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Folder, tree: str) -> None:
    path = _os_path(member.name)
    if {"", ".", ".."} & set(path.split("/")):
        raise FileRefused
    if not tree or tree == path:
        if not (member.isdir() if tree else member.isreg()):
            raise FileRefused
        for above in reversed(Path(path).parents):  # No link can be among these.
            (folder.root / above).mkdir(0o700, exist_ok=True)
    with folder.parent_of(path) as (parent, name):
        if member.isdir():
            os.mkdir(name, 0o700, dir_fd=parent)
        elif member.isreg():
            with os.fdopen(os.open(name, _NEW_FILE, 0o600, dir_fd=parent), "wb") as file:
                _write_contents(file, tar, member)
                if tree:
                    _set_owner_and_mode(file.fileno(), member, folder.owner)
        elif member.issym():
            os.symlink(_os_path(member.linkname), name, dir_fd=parent)
            os.chown(name, *folder.owner, dir_fd=parent, follow_symlinks=False)
        elif member.islnk() and tree and member.linkname.startswith(f"{tree}/"):
            with folder.parent_of(_os_path(member.linkname)) as (source, first):
                if not stat.S_ISREG(os.lstat(first, dir_fd=source).st_mode):
                    raise FileRefused
                os.link(first, name, src_dir_fd=source, dst_dir_fd=parent, follow_symlinks=False)
        else:
            raise FileRefused


def _write_contents(file: BinaryIO, tar: tarfile.TarFile, member: tarfile.TarInfo) -> None:
    """Holes stay holes."""
    # Of a sparse file with 8 GB of data, tarfile takes the data's size for the file's.
    member.size = int(member.pax_headers.get(SPARSE_SIZE, member.size))
    runs: list[tuple[int, int]] = member.sparse or [(0, member.size)]  # type: ignore[assignment]
    source = tar.extractfile(member)
    assert source
    raw = source.raw  # type: ignore[attr-defined]  # Reading ahead would make gzip start over.
    for start, length in runs:
        raw.seek(start)
        file.seek(start)
        for done in range(0, length, CHUNK):
            file.write(raw.read(min(CHUNK, length - done)))
    file.truncate(member.size)
    file.flush()


def _set_owner_and_mode(descriptor: int, member: tarfile.TarInfo, owner: tuple[int, int]) -> None:
    os.fchown(descriptor, *owner)
    # Set-id bits would lend out the rights of a user whom the agent never had.
    os.fchmod(descriptor, member.mode & 0o1777)
    os.utime(descriptor, (member.mtime, member.mtime))


def _os_path(name: str) -> str:
    return os.fsdecode(name.encode(errors="surrogateescape"))
