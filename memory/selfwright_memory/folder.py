"""A folder that a container can write to. Nothing in it is trusted.

Every step of a path is opened relative to the last and without following links, so a link that
is swapped in halfway leads nowhere. Only regular files are read, and only up to a limit.
"""

import errno
import os
import secrets
import shutil
import stat
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_DEEPEST = 12
SPARE_BYTES = 16 * 2**20
_SUM_SIZES = """
    { size = ($2 > $3 * 512 ? $2 : $3 * 512) / ($1 == "f" && $4 > 1 ? $4 : 1) }
    { total += (size > 4096 ? size : 4096) }
    END { printf "%.0f", total }
"""


class FileRefused(Exception):
    """The message names the file, and what is wrong with it."""


class Listing(dict[str, os.stat_result]):
    def __init__(self) -> None:
        self.complete = True
        self.folders: dict[str, os.stat_result] = {}  # Each as it was before it was listed.


def require_room(folder: Path, size: int) -> None:
    """A copy must leave room for the store, or nobody could be answered."""
    free = shutil.disk_usage(folder).free
    if size + SPARE_BYTES > free:
        raise FileRefused(
            f"The disk has {free // 2**20} MB free, which is too little for its {size:,} bytes. "
            "Have files deleted or space freed, and try again."
        )


def remove_tree(path: Path) -> None:
    """Once its container has stopped. Unlike shutil, these cope with any depth and any mode."""
    if path.exists():
        subprocess.run(["chmod", "-R", "u+rwX", "--", path], capture_output=True, check=False)
        subprocess.run(["rm", "-rf", "--", path], capture_output=True, check=True)


def tree_size(*paths: Path) -> int:
    """In bytes. An empty file takes a block, and a sparse one what a copy of it would.

    find copes with any depth, follows no link and opens no file. awk adds up, since a Python
    thread would slow all others.
    """
    command = ["nice", "find", *map(str, paths), "-printf", r"%y %s %b %n\n"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as find:
        return int(subprocess.check_output(["nice", "awk", _SUM_SIZES], stdin=find.stdout))


class Folder:
    def __init__(self, root: Path, owner: tuple[int, int]) -> None:
        self.root = root
        self.owner = owner

    def create(self) -> None:
        # The folder around it keeps others out. A sandbox enters this one before it drops root.
        self.root.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.root.mkdir(exist_ok=True)
        self.root.chmod(0o755)
        os.chown(self.root, *self.owner)

    def lay_out(self, files: Mapping[str, str]) -> None:
        """Have these files in it, and nothing else."""
        remove_tree(self.root)
        self.create()
        for path, text in files.items():
            self.write(path, text.encode())

    def make_folder(self, path: str) -> None:
        with self.parent_of(f"{path}/_", create=True):
            pass

    def exists(self, path: str) -> bool:
        with suppress(FileRefused), self.parent_of(path) as (parent, name):
            os.lstat(name, dir_fd=parent)
            return True
        return False

    def read(self, path: str, limit: int, *, cut: bool = False) -> bytes:
        """A file over the limit is refused, or cut there."""
        with self.parent_of(path) as (parent, name):
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            try:
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    raise FileRefused(f"{path} is not a regular file.")
                with os.fdopen(descriptor, "rb", closefd=False) as file:
                    data = file.read(limit + 1)
            finally:
                os.close(descriptor)
        if len(data) > limit and not cut:
            raise FileRefused(f"{path} is larger than {limit:,} bytes.")
        return data[:limit]

    def write(self, path: str, data: bytes) -> None:
        with self.parent_of(path, create=True) as (parent, name):
            scratch = f".{secrets.token_hex(8)}"
            descriptor = os.open(
                scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent
            )
            try:
                with os.fdopen(descriptor, "wb") as file:
                    os.fchown(descriptor, *self.owner)
                    file.write(data)
                os.rename(scratch, name, src_dir_fd=parent, dst_dir_fd=parent)
            except OSError:
                os.unlink(scratch, dir_fd=parent)
                raise

    def delete(self, path: str) -> None:
        with self.parent_of(path) as (parent, name):
            os.unlink(name, dir_fd=parent)

    def walk(self, path: str, limit: int) -> Listing:
        """What is at and under a path, or "" for all, without the folders themselves."""
        found = Listing()
        looked_at = 0

        def visit(parent: int, name: str, path: str) -> None:
            nonlocal looked_at
            looked_at += 1
            try:
                status = os.lstat(name, dir_fd=parent)
                if not stat.S_ISDIR(status.st_mode):
                    found[path] = status
                    return
                found.folders[path] = status
                folder = os.open(name, _DIRECTORY, dir_fd=parent)
            except OSError:
                found.complete = False
                return
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if looked_at >= limit or path.count("/") >= _DEEPEST:
                            found.complete = False
                            return
                        visit(folder, entry.name, f"{path}/{entry.name}".removeprefix("/"))
            finally:
                os.close(folder)

        try:
            with self.parent_of(path or "_") as (parent, name):
                visit(parent, name if path else ".", path)
        except FileRefused:
            found.complete = False
        return found

    @contextmanager
    def parent_of(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        parts = PurePosixPath(path).parts
        if not parts or path.startswith("/") or ".." in parts or "\0" in path:
            raise FileRefused(f"{path!r} is not a path inside the folder.")
        opened: list[int] = []
        try:
            opened.append(os.open(self.root, _DIRECTORY))
            for part in parts[:-1]:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, 0o755, dir_fd=opened[-1])
                        os.chown(part, *self.owner, dir_fd=opened[-1], follow_symlinks=False)
                opened.append(os.open(part, _DIRECTORY, dir_fd=opened[-1]))
            yield opened[-1], parts[-1]
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENOTDIR):
                raise FileRefused(f"{path} is not a plain path: links are not followed.") from error
            raise FileRefused(f"{path}: {error.strerror}.") from error
        finally:
            for descriptor in opened:
                os.close(descriptor)
