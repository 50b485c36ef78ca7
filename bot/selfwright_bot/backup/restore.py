"""Restores a backup. It is unpacked and checked aside, and moved into place only when whole."""

import errno
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from selfwright_bot.backup import archive
from selfwright_bot.backup.store_reset import backup_time, reset_store
from selfwright_bot.backup.unpack import unpack
from selfwright_bot.base.errors import Refused
from selfwright_bot.cluster.volumes import RESTORED
from selfwright_bot.services.data_folder import lock_data_folder, make_private
from selfwright_bot.store.store import FILE_NAME
from selfwright_bot.store.vault import Vault
from selfwright_memory.folder import remove_tree
from selfwright_workers.folders import Folders

_STAGING = ".restoring-"


@dataclass(frozen=True)
class RestoreReport:
    taken: str
    ended: int  # Conversations in which work was under way.
    unset: list[str]  # Secrets.
    replaced: list[Path]  # Where the data went that was there before.


def restore(
    folders: Folders, file: Path, *, replace: bool, to_volumes: bool = False
) -> RestoreReport:
    home = folders.home
    try:
        # Under Compose both are mounts, and nothing can be renamed into a mount from outside.
        with (
            archive.reading(file) as (manifest, tar),
            _staging(home) as ours,
            _staging(folders.agents) as agents,
        ):
            # Before the slow part, and again under the lock.
            _conflicting_paths(home, ours, replace)
            unpack(tar, ours, agents)
            ended = reset_store(ours / FILE_NAME, manifest, home)
            with lock_data_folder(folders):
                replaced = _set_aside(folders, _conflicting_paths(home, ours, replace))
                for path in agents.glob("agents/*"):
                    _move(path, folders.agents / path.name)
                for path in _brought(ours):
                    _move(ours / path, home / path)
                if to_volumes:
                    (folders.agents / RESTORED).touch()
                os.sync()  # After a power cut, a store in place must mean that all else is there.
                _move(ours / FILE_NAME, home / FILE_NAME)
                for folder in (home, folders.agents):
                    for leftover in list(folder.glob(f"{_STAGING}*")):  # Also of a killed restore.
                        remove_tree(leftover)
    except OSError as error:
        raise Refused(
            f"The restore failed: {error.strerror}. Check that you can read {file}, and that "
            f"{home} is a place where you can write, with room in it."
        ) from None
    unset = sorted(set(manifest.secrets) - set(Vault(home).names()))
    return RestoreReport(backup_time(manifest), ended, unset, replaced)


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    make_private(folder)
    staged = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder))
    try:
        yield staged
    finally:
        remove_tree(staged)
        with suppress(OSError):  # It is no longer empty.
            for each in new:
                each.rmdir()


def _brought(staged: Path) -> list[Path]:
    """Besides the store and the agents."""
    return [each.relative_to(staged) for each in (*staged.glob("*/*"), *staged.glob(archive.RULES))]


def _conflicting_paths(home: Path, staged: Path, replace: bool) -> list[Path]:
    """A secret or the rules that were set here stay, unless the backup brings their like."""
    brought = [home / path for path in _brought(staged)]
    store = [home / f"{FILE_NAME}{ending}" for ending in ("", "-wal", "-shm")]
    found = [path for path in (*store, *brought, *home.glob("agents/[!.]*")) if path.exists()]
    if found and not replace:
        raise Refused(
            f"Nothing was restored, since {home} holds data already "
            f"({found[0].relative_to(home)}). Set SELFWRIGHT_HOME to an empty folder, or add "
            "--replace, which moves that data aside."
        )
    return found


def _set_aside(folders: Folders, paths: list[Path]) -> list[Path]:
    home = folders.home
    name = f"replaced-{datetime.now(UTC):%Y-%m-%d-%H%M%S}-{secrets.token_hex(2)}"
    places = [home / name, folders.agents / f".{name}"]
    for path in paths:
        try:
            _move(path, places[0] / path.relative_to(home))
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            _move(path, places[1] / path.name)
    return [place for place in places if place.exists()]


def _move(path: Path, to: Path) -> None:
    for folder in (to.parent.parent, to.parent):
        folder.mkdir(0o700, exist_ok=True)
    path.rename(to)
