"""Keeps a fault in one stored item from stopping the work on all the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from selfwright_bot.base.disk import is_disk_full
from selfwright_bot.chat.outbox import Outbox

log = logging.getLogger(__name__)


class Faults:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._told: set[str] = set()

    @contextmanager
    def kept_to(self, item: str) -> Iterator[None]:
        """The next `reconcile` meets the same fault, so the log and the admins hear it once."""
        try:
            yield
        except Exception as error:
            if is_disk_full(error):
                raise
            if item not in self._told:
                log.exception("%s is passed over", item)
                self._outbox.tell_admins(
                    f"{item} ran into an error, and is skipped. `selfwright logs` shows the "
                    "cause. If it is still wanted, ask for it again.",
                    once=f"fault:{item}",
                )
                self._told.add(item)
