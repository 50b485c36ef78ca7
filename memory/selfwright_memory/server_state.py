"""Looks after the folders in which isolated servers keep their state."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from selfwright_memory.folder import FileRefused, Folder, remove_tree

# In a workspace. A default backup leaves it out, since a server may have put its secret there.
SECRET_HOMES = ".servers-with-secrets"
KEPT_SECONDS = 7 * 86_400  # After a server's removal, so that undoing that brings its state back.


def tidy(workspace: Folder, servers: Path, isolated: Collection[str], now: float) -> None:
    for name in isolated:
        _take_out(workspace, servers / name, now)
    for folder in servers.glob("*"):
        with suppress(FileNotFoundError):  # Its space was deleted just now.
            _expire(folder, folder.name in isolated, now)


def _take_out(workspace: Folder, folder: Path, now: float) -> None:
    """What it kept before it was isolated may hold its secret, and code that a shell put there.

    So that goes where neither of the two can reach it.
    """
    if workspace.exists(path := f"{SECRET_HOMES}/{folder.name}"):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileRefused), workspace.parent_of(path) as (parent, name):
            os.rename(name, folder / f"before-{now:.0f}", src_dir_fd=parent)


def _expire(folder: Path, is_live: bool, now: float) -> None:
    mark = folder / "removed"
    if is_live:
        mark.unlink(missing_ok=True)
    elif not mark.exists():
        mark.touch()
    elif now - mark.stat().st_mtime > KEPT_SECONDS:
        remove_tree(folder)
