"""Makes an approved change live, as exactly what was approved."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.change_trials import ChangeTrials
from selfwright_bot.changes.recorder import ChangeRecorder
from selfwright_bot.changes.trials.trial import TrialResult, laid_over
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.change import Change, Findings, State
from selfwright_bot.domain.edits import (
    Edit,
    between,
    components,
    needs_restart,
    new_servers,
    versions,
)
from selfwright_bot.domain.transitions import ChecksRan, TakenBack, ToolsListed, WentLive
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.store.store import Store
from selfwright_workers.jobs import ImageMissing
from selfwright_workers.revision import Package, Revision

_TURN_SECONDS = 10


class _Overtaken(Exception):
    """Another revision went live while this one was being prepared."""


class Applier:
    def __init__(
        self, store: Store, recorder: ChangeRecorder, trials: ChangeTrials, supervisor: Supervisor
    ) -> None:
        self._store = store
        self._recorder = recorder
        self._trials = trials
        self._supervisor = supervisor
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._switching: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def apply(self, change: Change) -> None:
        """Only the switch excludes other changes. One that is overtaken is prepared again."""
        async with self._in_turn(change):
            while True:
                with suppress(_Overtaken):
                    await self._attempt(change)
                    return

    @asynccontextmanager
    async def _in_turn(self, change: Change) -> AsyncIterator[None]:
        """In the order of approval, unless the one ahead is slow. Taking back waits for none."""
        turn, has_turn = self._turns[change.agent], False
        try:
            if not change.reverses:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TURN_SECONDS):
                        has_turn = await turn.acquire()
            yield
        finally:
            if has_turn:
                turn.release()

    async def _attempt(self, change: Change) -> None:
        live = self._store.agents.live(change.agent)
        if change.follows and self._store.changes.get(change.follows).state is not State.LIVE:
            raise Refused(f"It builds on change {change.follows}, which is no longer live.")
        if (ready := self._ready(change, live)) and ready.candidate.image:
            with suppress(ImageMissing):  # It has been pruned since.
                await self._go_live(change, live, ready)
                return
        if not change.reverses:  # An undo must work also when what is live can't be built.
            live = await self._trials.built(change)
        await self._go_live(change, live, await self._lay_on_top(change, live))

    def _ready(self, change: Change, live: StoredRevision) -> TrialResult | None:
        """What needs no new trial: the card's revision, or the one that ran before."""
        revision = self._store.agents.revision
        if change.candidate and change.base == live.id:
            return TrialResult(revision(change.candidate), change.findings)
        if change.reverses:
            old = self._store.changes.get(change.reverses.of)
            if old.replaced and old.revision and revision(old.revision).content == live.content:
                before = revision(old.replaced)
                back = {edit.key: edit for edit in between(live.content, before.content)}
                if back == {edit.key: edit for edit in change.edits}:
                    return TrialResult(before, Findings())
        return None

    async def _go_live(self, change: Change, live: StoredRevision, tried: TrialResult) -> None:
        candidate = tried.candidate
        if tried.findings.skipped:
            finished = await self._trials.run(
                change, candidate.content, live, approved=True, on=candidate.image
            )
            _require_same(finished.candidate.content, candidate.content)
            if finished.candidate.image == candidate.image:  # So what has run in it still counts.
                finished = finished.having(checks=tried.findings.checks)
            tried, candidate = finished, finished.candidate
            if change.card:
                change = self._recorder.record(change.id, ToolsListed(finished.findings.listed))

        checks = (await self._trials.checked(change, tried, live, approved=True)).findings.checks
        change = self._recorder.record(change.id, ChecksRan(checks))

        applied = between(live.content, candidate.content)
        await self._recorder.compare(change.id, applied)
        async with self._switching[change.agent]:
            if self._store.agents.get(change.agent).revision != live.id:
                raise _Overtaken
            await self._switch(change, live, candidate, applied)

    async def _switch(
        self, change: Change, live: StoredRevision, candidate: StoredRevision, applied: list[Edit]
    ) -> None:
        share = partial(self._supervisor.shares.of, Space(change.agent))
        if needs_restart(share(live.content), share(candidate.content)):
            self._recorder.progress(change.id, "Restarting the agent")
        async with self._supervisor.switch(change.agent, candidate, back=bool(change.reverses)):
            with self._store.transaction(durable=True):
                self._store.agents.make_live(change.agent, candidate.id)
                for server in new_servers(change.edits):  # Its card shows these tools.
                    digests = [tool.digest for tool in change.listed.get(server.name, ())]
                    self._store.seen_tools.add(change.agent, server.name, digests)
                if reversal := change.reverses:
                    old = self._store.changes.get(reversal.of)
                    outcome = change.reason + self._substitutes(old, live, candidate)
                    by = next(iter(change.approvers), None)
                    self._recorder.record(old.id, TakenBack(reversal.automatic, outcome), by)
                self._recorder.record(change.id, WentLive(applied, live.id, candidate.id))

    def _substitutes(self, undone: Change, live: StoredRevision, candidate: StoredRevision) -> str:
        """An undo goes ahead also when a registry has lost a version, but not in silence."""
        before = self._store.agents.revision(undone.replaced or live.id)
        new = versions(candidate.content) - versions(live.content) - versions(before.content)
        return f" Not all could be had again. New in it: {', '.join(sorted(new))}." if new else ""

    async def _lay_on_top(self, change: Change, live: StoredRevision) -> TrialResult:
        """Try the approved edits on what is live now, at the versions that were approved."""
        wanted = await laid_over(change.edits, live.content)
        card = self._store.agents.revision(change.candidate or live.id).content
        # What it relied on may have left since, so the pins of its trial come first.
        pins = _joined(card.dependencies, card.packages) if change.candidate else ()
        pins = _joined(_joined(pins, live.content.dependencies), change.findings.brings)
        pins = tuple(pin for pin in pins if pin not in wanted.packages)
        wanted = wanted.model_copy(update={"dependencies": pins})
        if change.reverses or change.is_upgrade:
            # Neither has a card to keep to, and both must work whatever a registry has lost.
            return await self._trials.run(change, wanted, live, approved=True)
        tried = await self._trials.run(change, wanted, live, approved=False)
        seen = [p for each in (card, live.content) for p in (*each.packages, *each.dependencies)]
        _require_same(tried.candidate.content, wanted.model_copy(update={"dependencies": seen}))
        return tried


def _joined(first: Iterable[Package], second: Iterable[Package]) -> tuple[Package, ...]:
    """Where both pin one package, the second wins. npm can hold several versions at once."""
    second = tuple(second)
    replaced = {package.key for package in second if package.manager != "npm"}
    return tuple(dict.fromkeys([*(each for each in first if each.key not in replaced), *second]))


def _require_same(built: Revision, approved: Revision) -> None:
    differing = [
        key
        for key, component in components(built).items()
        if component != components(approved).get(key)
    ]
    differing += [each.key for each in built.dependencies if each not in approved.dependencies]
    if differing:
        raise Refused(
            f"It would no longer be what was approved: {', '.join(differing[:5])} would differ. "
            "It has to be asked for again."
        )
