"""Makes the data folder, and locks it so that only one bot uses it."""

import errno
import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.faults import explain
from selfwright_bot.domain.agents import MAIN
from selfwright_workers.folders import Folders

log = logging.getLogger(__name__)


@contextmanager
def lock_data_folder(folders: Folders) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            check_layout(folders)
            _make_folders(folders)
            lock = stack.enter_context((folders.home / "bot.lock").open("a+"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                raise CannotStart(
                    f"Another Selfwright (process {lock.read()}) is using {folders.home}. "
                    "Stop it, or set SELFWRIGHT_HOME to another folder."
                ) from None
            lock.truncate(0)
            print(os.getpid(), end="", file=lock, flush=True)
        except OSError as error:
            raise CannotStart(
                f"{explain(error)}\nSet SELFWRIGHT_HOME to a folder that you can write, "
                "if this is the wrong one."
            ) from None
        yield


def check_layout(folders: Folders) -> None:
    """Raises `OSError` now for what would fail later, in a turn."""
    for folder in (folders.runtime, folders.home / "logs", folders.agents, folders.agent(MAIN)):
        check_folder(folder)
    with suppress(FileNotFoundError):  # It may be mounted for reading only.
        os.scandir(folders.home / "secrets").close()
    for suffix in ("", "-wal", "-shm"):  # SQLite would open it for reading, and fail at a write.
        _check_writable(folders.home / f"selfwright.db{suffix}")


def check_folder(folder: Path) -> None:
    with suppress(FileNotFoundError):
        os.scandir(folder).close()
        _check_writable(folder)


def _check_writable(path: Path) -> None:
    if not os.access(path, os.W_OK) and path.exists():
        code = errno.EROFS if os.statvfs(path).f_flag & os.ST_RDONLY else errno.EACCES
        raise OSError(code, os.strerror(code), str(path))


def make_private(folder: Path) -> None:
    _make_owned_folder(folder)
    # A folder that holds other things, such as someone's home, keeps its permissions.
    if not any(folder.iterdir()):
        folder.chmod(0o700)


def _make_folders(folders: Folders) -> None:
    make_private(folders.home)
    if folders.home.stat().st_mode & 0o077:
        log.warning("Other users can look into the data folder. Run: chmod 700 %s", folders.home)
    for folder in (folders.runtime, folders.home / "logs"):
        _make_owned_folder(folder)
        folder.chmod(0o700)


def _make_owned_folder(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # The runtime folder may lie in /tmp, where anyone could have put a folder or a link first.
    if {folder.lstat().st_uid, folder.stat().st_uid} != {os.geteuid()}:
        raise CannotStart(
            f"{folder} belongs to another user. "
            "Run Selfwright as that user, or set SELFWRIGHT_HOME to a folder of your own."
        )
