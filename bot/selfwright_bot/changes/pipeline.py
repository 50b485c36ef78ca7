"""Moves changes along: the trial before the card, and the switch after it.

Each of the two starts from what is stored and ends in one transaction, so a crash only repeats it.
"""

import asyncio
import logging
import time
from functools import partial

from tenacity import RetryCallState

from selfwright_bot.base.disk import is_disk_full
from selfwright_bot.base.errors import Refused
from selfwright_bot.base.retry import retrying
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.changes.applying import Applier
from selfwright_bot.changes.cards import LISTED
from selfwright_bot.changes.change_trials import ChangeTrials
from selfwright_bot.changes.cleanup import Cleanup
from selfwright_bot.changes.faults import Faults
from selfwright_bot.changes.recorder import ChangeRecorder
from selfwright_bot.domain.change import MOVING, Change, State
from selfwright_bot.domain.transitions import Failed
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.store.changes import Changes
from selfwright_workers.jobs import JobFailed, Outage

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 24 * 3600
_RETRY_PAUSES = (0, 0)
_LONGEST_PAUSE = 60
_GIVEN_UP = (
    "Docker, Redis, the registry or the workers were out of reach for a day. "
    "`selfwright doctor` checks them. Then ask for it again."
)


class ChangePipeline:
    def __init__(
        self,
        changes: Changes,
        recorder: ChangeRecorder,
        trials: ChangeTrials,
        applier: Applier,
        cleanup: Cleanup,
        jobs: JobClient,
        tasks: Tasks,
        faults: Faults,
    ) -> None:
        self._changes = changes
        self._recorder = recorder
        self._trials = trials
        self._applier = applier
        self._cleanup = cleanup
        self._jobs = jobs
        self._tasks = tasks
        self._faults = faults
        self._has_compared = False
        self._began: dict[int, float] = {}
        self._retry_at: dict[int, float] = {}

    def advance(self, id: int) -> None:
        self._tasks.ensure(("change", id), partial(self._drive, id))

    def abandon(self, id: int) -> None:
        """End its trial and its build, unless the caller's transaction fails."""

        async def end() -> None:
            if self._changes.get(id).state not in MOVING:
                self._tasks.cancel(("change", id))
                self.advance(id)

        self._tasks.ensure(("abandoning", id), end)

    async def finished(self, id: int) -> Change:
        await self._tasks.wait(("change", id))
        return self._changes.get(id)

    def reconcile(self) -> None:
        for id in self._changes.ids(MOVING):
            self.advance(id)
        if not self._has_compared:
            self._tasks.ensure("comparing", self._compare_older)

    async def _compare_older(self) -> None:
        """Version 0.1.0 stored no diffs. These are the changes that can still be shown in chat."""
        if self._has_compared:
            return
        for id in {*self._changes.ids([State.AWAITING]), *self._changes.newest(LISTED)}:
            with self._faults.kept_to(f"Change {id}"):
                await self._recorder.compare(id, self._changes.get(id).edits)
        self._has_compared = True

    async def _drive(self, id: int) -> None:
        if time.monotonic() < self._retry_at.get(id, 0) and id in self._changes.ids(MOVING):
            return
        began, ended = self._began.setdefault(id, time.monotonic()), False
        with self._faults.kept_to(f"Change {id}"):
            ended = await self._step(self._changes.get(id), began + PATIENCE_SECONDS)
        if ended:
            del self._began[id]
            self._retry_at.pop(id, None)
            if id in self._changes.ids([State.AWAITING]):
                self._cleanup.later()  # A quick tap's start would wait behind it.
            else:
                self._cleanup.soon()
        else:  # The longer an outage has lasted, the rarer the tries, each of which edits a post.
            now = time.monotonic()
            self._retry_at[id] = now + min(max(0, now - began - 60) / 4, _LONGEST_PAUSE)

    async def _step(self, change: Change, deadline: float) -> bool:
        """False if it stays as it is, for a later `reconcile` to take up."""
        if change.state not in MOVING:
            return True
        if change.follows and self._changes.get(change.follows).state is State.ON_TRIAL:
            await self.finished(change.follows)  # It is tried on top of what that trial makes.
            if self._changes.get(change.follows).state is State.ON_TRIAL:
                return False
            return await self._step(self._changes.get(change.id), deadline)
        patience = asyncio.timeout(deadline - time.monotonic())
        try:
            with self._jobs.blaming_outages():
                async with patience:
                    await self._recorder.compare(change.id, change.edits)
                    if change.state is State.ON_TRIAL:
                        await self._trials.before_the_card(change)
                    else:
                        await self._keep_applying(change)
            return True
        except Outage as outage:
            if time.monotonic() < deadline:
                self._recorder.held_up(change.id, outage.summary)
                return False
            cause = _GIVEN_UP
        except (JobFailed, Refused) as failure:
            cause = str(failure)
        except Exception as error:
            if is_disk_full(error):
                raise
            cause = _GIVEN_UP
            if not patience.expired():
                log.exception("Change %s failed", change.id)
                cause = "Something went wrong in Selfwright itself. It is in the log."
        self._recorder.record(change.id, Failed(cause))
        return True

    async def _keep_applying(self, change: Change) -> None:
        """One failure spends no approval: a container may have been killed from outside."""

        def tell(state: RetryCallState) -> None:
            failure = state.outcome and state.outcome.exception()
            log.warning("Change %s is tried again. %s", change.id, failure)
            if isinstance(failure, Outage):
                self._recorder.held_up(change.id, failure.summary)

        await retrying(JobFailed, _RETRY_PAUSES).copy(before_sleep=tell)(
            self._applier.apply, change
        )
