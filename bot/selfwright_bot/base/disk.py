"""On a full disk or a damaged store work waits, and the admins hear of it without the store."""

import errno
import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from selfwright_bot.base.errors import DiskFull, StoreDamaged

log = logging.getLogger(__name__)

ROOM_BYTES = 4 * 2**20
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_REMINDER_SECONDS = 3600
_DAMAGE_PAUSE_SECONDS = 60


def is_disk_full(error: BaseException | None) -> bool:
    return isinstance(error, DiskFull) or (isinstance(error, OSError) and error.errno in _FULL)


def has_room(folder: Path) -> bool:
    """Found by taking some, since a quota does not show in the free space."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, ROOM_BYTES)
    except OSError as error:
        return not is_disk_full(error)
    return True


class Disk:
    def __init__(self, home: Path, alert: Callable[[str], None]) -> None:
        self._home = home
        self._alert = alert
        self._full = False
        self._remind_at = 0.0

    def filled(self) -> None:
        news = (
            f"The disk is full: I cannot write to {self._home}. Free some space there. "
            "All that is stored is safe, and work goes on by itself once there is room."
        )
        if not self._full:
            log.error("%s", news)
        self._full = True
        if time.monotonic() >= self._remind_at:
            self._remind_at = time.monotonic() + _REMINDER_SECONDS
            self._alert(news)

    def is_still_full(self) -> bool:
        if self._full and has_room(self._home):
            self._full = False
            log.warning("The disk has room again.")
        return self._full


class Damage:
    """The bot keeps running, since a restart would mend nothing, and most of it may still work."""

    def __init__(
        self, take: Callable[[], StoreDamaged | None], alert: Callable[[str], None]
    ) -> None:
        self._take = take
        self._alert = alert
        self._retry_at = 0.0
        self._remind_at = 0.0

    def is_recent(self) -> bool:
        now = time.monotonic()
        if damage := self._take():
            self._retry_at = now + _DAMAGE_PAUSE_SECONDS
            if now >= self._remind_at:
                self._remind_at = now + _REMINDER_SECONDS
                log.error("%s", damage)
                self._alert(str(damage))
        return now < self._retry_at


def is_not_of_damage(record: logging.LogRecord) -> bool:
    """A filter for the log. `Damage` reports once what each failed task would repeat."""
    return not (record.exc_info and isinstance(record.exc_info[1], StoreDamaged))
