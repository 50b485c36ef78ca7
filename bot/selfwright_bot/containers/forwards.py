"""Keeps one container's forwards, its hosts file and its routes in line with its hosts."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from pathlib import Path

from selfwright_bot.base.errors import DiskFull
from selfwright_bot.base.types import Json
from selfwright_bot.domain.forwards import Forward, forwards_of, hosts_file
from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Host

log = logging.getLogger(__name__)

_ROUTE_SECONDS = 30
_RETRY_SECONDS = 60


class Forwards:
    def __init__(
        self,
        link_folder: Path,
        route: Callable[[list[str]], Awaitable[object]],
        on_change: Callable[[], None],
    ) -> None:
        self._file = link_folder / "hosts"
        self._route = route
        self._on_change = on_change
        self._wanted: list[Forward] = []
        self._routed: set[Forward] = set()
        self._problems: dict[Forward, str] = {}
        self._retry_at = 0.0
        self._routing: asyncio.Task[None] | None = None

    def forget_routes(self) -> None:
        """They end with the container."""
        if self._routing:
            self._routing.cancel()
        self._routing, self._routed, self._problems = None, set(), {}

    def follow(self, hosts: Collection[Host]) -> None:
        if (wanted := forwards_of(hosts)) != self._wanted:
            self._wanted = wanted
            self.write()
            self._on_change()

    def write(self) -> None:
        """In place, as the file is mounted, and with no moment at which it is empty."""
        with suppress(FileNotFoundError):  # The container is not open yet.
            descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT)
            with os.fdopen(descriptor, "wb") as file:
                os.fchmod(descriptor, 0o644)
                size = os.fstat(descriptor).st_size
                file.write(hosts_file(self._wanted).encode().ljust(size, b"\n"))

    def specs(self) -> list[Json]:
        """For the runner. Those that wait for their route come in a later `welcome`."""
        return [
            {"target": str(each.target), "address": each.address, "port": each.target.port}
            | ({"optional": True} if each.optional else {})
            | ({"problem": self._problems[each]} if each in self._problems else {})
            for each in self._wanted
            if not each.needs_route or each in self._routed or each in self._problems
        ]

    def prepare(self) -> None:
        """Start on the routes that are missing. The container must be running."""
        if self._unrouted() and (not self._routing or self._routing.done()):
            self._routing = asyncio.create_task(self._add_routes())

    async def prepared(self) -> None:
        self.prepare()
        if self._routing and not self._routing.done():
            await asyncio.wait([self._routing])

    def _unrouted(self) -> list[Forward]:
        resting = self._problems.keys() if time.monotonic() < self._retry_at else set()
        done = self._routed | resting
        return [each for each in self._wanted if each.needs_route and each not in done]

    async def _add_routes(self) -> None:
        while missing := self._unrouted():
            # IPv6 goes by itself, since it may fail where IPv4 works.
            missing = [each for each in missing if ":" not in each.address] or missing
            try:
                async with asyncio.timeout(_ROUTE_SECONDS):
                    await self._route(sorted({each.address for each in missing if each.is_foreign}))
            except (JobFailed, DiskFull, TimeoutError) as failure:
                why = " ".join(str(failure).split()).rstrip(".") or "No worker did it in time"
                names = ", ".join(sorted({str(each.target) for each in missing}))
                log.warning("%s can be reached only through the proxy. %s.", names, why)
                self._problems |= dict.fromkeys(missing, why)
                self._retry_at = time.monotonic() + _RETRY_SECONDS
            else:
                self._routed.update(missing)
                self._problems = {k: v for k, v in self._problems.items() if k not in missing}
            self._on_change()
