"""Keeps the admins' commands in the menus of those who are admins now, and in no others."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.access import Access, is_channel
from selfwright_bot.domain.chat import Place
from selfwright_bot.platforms.adapter import Adapter, TryLater, Undeliverable

log = logging.getLogger(__name__)

RETRY_SECONDS = 60  # An admin who has yet to open the bot's chat can't be given a menu.

Menu = tuple[str, Place | None]  # Whose it is, and in which chat. None is their DM.


class AdminMenus:
    def __init__(self, access: Access, adapters: Mapping[str, Adapter[Any]], tasks: Tasks) -> None:
        self._access = access
        self._adapters = adapters
        self._tasks = tasks
        self._given: set[Menu] = set()
        self._refused: dict[Menu, float] = {}  # And when to try again.

    def reconcile(self) -> None:
        if self._outdated():
            self._tasks.ensure("admin menus", self._update, lasting=True)

    def _outdated(self) -> set[Menu]:
        now = time.monotonic()
        self._refused = {menu: at for menu, at in self._refused.items() if at > now}
        channels = [e for e in self._access.admin_places() if is_channel(f"{e.platform}:{e.chat}")]
        wanted = {
            (id, chat)
            for id in self._access.admins()
            if (platform := id.partition(":")[0]) in self._adapters
            for chat in (None, *(each for each in channels if each.platform == platform))
        }
        return (wanted ^ self._given) - self._refused.keys()

    async def _update(self) -> None:
        for menu in self._outdated():
            id, chat = menu
            adapter = self._adapters[id.partition(":")[0]]
            try:
                await adapter.set_menu(id, chat, is_admin=menu not in self._given)
                self._given ^= {menu}
            except (TryLater, Undeliverable) as problem:
                log.debug("The menu of %s is not updated yet. %s", id, problem)
                self._refused[menu] = time.monotonic() + RETRY_SECONDS
