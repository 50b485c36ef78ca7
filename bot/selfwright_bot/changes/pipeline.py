"""Moves changes along: the trial before the card, and the switch after it.

Each of the two starts from what is stored and ends in one transaction, so a crash only repeats it.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from tenacity import RetryCallState

from selfwright_bot.base.disk import is_disk_full
from selfwright_bot.base.errors import Refused
from selfwright_bot.base.retry import retrying
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.changes.cleanup import Cleanup
from selfwright_bot.changes.recorder import ChangeRecorder
from selfwright_bot.changes.trial import TrialResult, Trials
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.change import MOVING, Change, State
from selfwright_bot.domain.edits import apply, between, components, new_servers, versions
from selfwright_bot.domain.transitions import Failed, TakenBack, TrialPassed, WentLive
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.store.store import Store
from selfwright_workers.jobs import ImageMissing, JobFailed, Outage
from selfwright_workers.revision import Package, Revision

log = logging.getLogger(__name__)

_RETRY_PAUSES = (0, 0)


class ChangePipeline:
    def __init__(
        self,
        store: Store,
        recorder: ChangeRecorder,
        trials: Trials,
        supervisor: Supervisor,
        cleanup: Cleanup,
        jobs: JobClient,
        tasks: Tasks,
        card_seconds: float,
    ) -> None:
        self._store = store
        self._recorder = recorder
        self._trials = trials
        self._supervisor = supervisor
        self._cleanup = cleanup
        self._jobs = jobs
        self._tasks = tasks
        self._card_seconds = card_seconds
        self._applying: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def advance(self, id: int) -> None:
        self._tasks.ensure(("change", id), lambda: self._drive(id))

    def abandon(self, id: int) -> None:
        """End its trial, so that a withdrawn request holds up no other in the build queue."""
        self._tasks.cancel(("change", id))
        self.advance(id)

    async def finished(self, id: int) -> Change:
        await self._tasks.wait(("change", id))
        return self._store.changes.get(id)

    def reconcile(self) -> None:
        for change in self._store.changes.having(MOVING):
            self.advance(change.id)

    async def _drive(self, id: int) -> None:
        change = self._store.changes.get(id)
        outages = self._jobs.engine_outages
        try:
            if change.state is State.ON_TRIAL:
                await self._try(change)
            elif change.state is State.APPLYING:
                async with self._applying[change.agent]:
                    await self._keep_applying(change)
        except JobFailed as failure:
            if isinstance(failure, Outage) or self._jobs.engine_outages > outages:
                # It stays as it is, for the next `reconcile` to take up.
                self._recorder.progress(id, f"This will be tried again. {failure.summary}")
                return
            self._recorder.record(id, Failed(str(failure)))
        except Refused as refusal:
            self._recorder.record(id, Failed(str(refusal)))
        except Exception as error:
            if is_disk_full(error):
                raise
            log.exception("Change %s failed", id)
            fault = "Something went wrong in Selfwright itself. It is in the log."
            self._recorder.record(id, Failed(fault))
        self._cleanup.soon()

    async def _try(self, change: Change) -> None:
        live = await self._built(change)
        wanted = apply(change.asked, live.content)
        tried = await self._trial(change, wanted, live, approved=False)
        if not (edits := between(live.content, tried.candidate.content)):
            raise Refused("It would change nothing: all of that is there already.")
        passed = TrialPassed(edits, tried.findings, live.id, tried.candidate.id, self._card_seconds)
        self._recorder.record(change.id, passed)

    async def _trial(
        self,
        change: Change,
        wanted: Revision,
        live: StoredRevision,
        *,
        approved: bool,
        on: str | None = None,
    ) -> TrialResult:
        return await self._trials.run(
            wanted,
            live,
            partial(self._recorder.progress, change.id),
            approved=approved,
            on_image=on,
            named_tests=change.named_tests,
        )

    async def _built(self, change: Change) -> StoredRevision:
        with self._supervisor.needed(change.agent, partial(self._recorder.progress, change.id)):
            return await self._supervisor.built(change.agent)

    async def _keep_applying(self, change: Change) -> None:
        """One failure spends no approval: a container may have been killed from outside."""

        def tell(state: RetryCallState) -> None:
            failure = state.outcome and state.outcome.exception()
            log.warning("Change %s is tried again. %s", change.id, failure)

        await retrying(JobFailed, _RETRY_PAUSES).copy(before_sleep=tell)(self._apply, change)

    async def _apply(self, change: Change) -> None:
        live = self._store.agents.live(change.agent)
        if change.candidate and change.base == live.id:
            candidate = self._store.agents.revision(change.candidate)
            with suppress(ImageMissing):  # It was pruned while the card waited.
                if candidate.image:
                    await self._go_live(change, live, TrialResult(candidate, change.findings))
                    return
        if not change.reverses:  # An undo must work also when what is live can't be built.
            live = await self._built(change)
        await self._go_live(change, live, await self._lay_on_top(change, live))

    async def _go_live(self, change: Change, live: StoredRevision, tried: TrialResult) -> None:
        candidate = tried.candidate
        if tried.findings.skipped:
            finished = await self._trial(
                change, candidate.content, live, approved=True, on=candidate.image
            )
            _require_same(finished.candidate.content, candidate.content)
            candidate = finished.candidate

        self._recorder.progress(change.id, "Restarting the agent")
        applied = between(live.content, candidate.content)
        servers = [server.name for server in new_servers(applied)]
        async with self._supervisor.switch(change.agent, candidate, servers):
            with self._store.transaction(durable=True):
                self._store.agents.make_live(change.agent, candidate.id)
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
        wanted = apply(change.edits, live.content)
        card = self._store.agents.revision(change.candidate or live.id).content
        # What it relied on may have left since, so the pins of its trial come first.
        pins = _joined(card.dependencies, card.packages) if change.candidate else ()
        pins = _joined(_joined(pins, live.content.dependencies), change.findings.brings)
        pins = tuple(pin for pin in pins if pin not in wanted.packages)
        wanted = wanted.model_copy(update={"dependencies": pins})
        if change.reverses or change.is_upgrade:
            # Neither has a card to keep to, and both must work whatever a registry has lost.
            return await self._trial(change, wanted, live, approved=True)
        tried = await self._trial(change, wanted, live, approved=False)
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
