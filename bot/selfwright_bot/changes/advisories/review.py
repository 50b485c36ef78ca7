"""The look-ups for one change, which run while its trial boots."""

import asyncio
import time
from types import TracebackType
from typing import Self

from selfwright_bot.changes.advisories import wording
from selfwright_bot.changes.advisories.lookups import Lookups, PackageFacts
from selfwright_bot.domain.change import Change, Findings
from selfwright_workers.revision import Package, Revision, Server

GRACE_SECONDS = 3  # How long a card waits for them, once its trial has ended.


def chosen(revision: Revision) -> list[Package]:
    """The packages that someone asked for, alone or as a server."""
    return [*revision.packages, *(each.package for each in revision.servers if each.package)]


def came_along(revision: Revision) -> list[Package]:
    servers = (package for each in revision.servers for package in each.dependencies)
    named = set(chosen(revision))
    return [each for each in dict.fromkeys([*revision.dependencies, *servers]) if each not in named]


class PackageReview:
    def __init__(self, lookups: Lookups, change: Change, live: Revision) -> None:
        self._lookups = lookups
        self._change = change
        self._live = live
        self._learned = PackageFacts()
        self._asked: list[Package] = []
        self._along: list[Package] = []
        self._task: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        if any(_needs_a_registry(edit.after) for edit in self._change.asked):
            self._lookups.prepare()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._task:
            self._task.cancel()

    def begin(self, built: Revision) -> None:
        """Only the build knows the versions, and what comes along."""
        had, had_along = set(chosen(self._live)), set(came_along(self._live))
        self._asked = [each for each in dict.fromkeys(chosen(built)) if each not in had]
        self._along = [each for each in came_along(built) if each not in had_along]
        everything = [*self._asked, *self._along]
        self._task = asyncio.create_task(self._lookups.fill(self._learned, everything, self._asked))

    async def added_to(self, findings: Findings) -> Findings:
        if not (self._task and (everything := [*self._asked, *self._along])):
            return findings
        await asyncio.wait([self._task], timeout=GRACE_SECONDS)
        self._task.cancel()
        await asyncio.wait([self._task])  # So that no answer comes in meanwhile.
        return await asyncio.to_thread(self._worded, findings, everything)

    def _worded(self, findings: Findings, everything: list[Package]) -> Findings:
        coverage = [
            *wording.vulnerability_coverage(self._learned, everything),
            *wording.age_coverage(self._learned, self._asked),
            *wording.apt_coverage("known vulnerabilities or release dates", everything),
        ]
        warnings = wording.warnings(self._learned, self._asked, self._along, time.time())
        return findings.model_copy(
            update={"warnings": tuple(warnings), "looked_up": tuple(coverage)}
        )


def _needs_a_registry(component: object) -> bool:
    if isinstance(component, Package):
        return component.manager != "apt"
    return isinstance(component, Server) and bool(component.command)
