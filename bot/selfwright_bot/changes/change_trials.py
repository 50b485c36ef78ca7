"""The trials and builds of a change, with their progress shown to those who asked."""

from collections.abc import Callable
from functools import partial

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.advisories.lookups import Lookups
from selfwright_bot.changes.advisories.review import PackageReview
from selfwright_bot.changes.recorder import ChangeRecorder
from selfwright_bot.changes.trials.checks import Baseline, Checks
from selfwright_bot.changes.trials.trial import TrialResult, Trials, laid_over
from selfwright_bot.containers.images import LiveImages
from selfwright_bot.domain.change import Change, State
from selfwright_bot.domain.checks import due
from selfwright_bot.domain.edits import between, changes_only_rules, with_pins
from selfwright_bot.domain.rules import ListedTool
from selfwright_bot.domain.transitions import TrialPassed
from selfwright_bot.store.agents import StoredRevision
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Revision, Server


class ChangeTrials:
    def __init__(
        self,
        store: Store,
        recorder: ChangeRecorder,
        trials: Trials,
        checks: Checks,
        images: LiveImages,
        lookups: Lookups,
        card_seconds: float,
    ) -> None:
        self._store = store
        self._recorder = recorder
        self._trials = trials
        self._checks = checks
        self._images = images
        self._lookups = lookups
        self._card_seconds = card_seconds

    async def before_the_card(self, change: Change) -> None:
        live = self._waiting_below(change) or await self.built(change)
        wanted = await laid_over(change.asked, live.content)
        if change.imported:
            wanted = with_pins(wanted, change.imported.pins)
        with PackageReview(self._lookups, change, live.content) as review:
            tried = await self.run(change, wanted, live, approved=False, on_built=review.begin)
            if not (edits := between(live.content, tried.candidate.content)):
                raise Refused("It would change nothing: all of that is there already.")
            tried = await self.checked(change, tried, live, approved=False)
            findings = await review.added_to(tried.findings)
        again = change.authorship and change.authorship.reworked
        await self._recorder.compare(change.id, [*edits, *(again.since if again else ())])
        passed = TrialPassed(edits, findings, live.id, tried.candidate.id, self._card_seconds)
        self._recorder.record(change.id, passed)

    def _waiting_below(self, change: Change) -> StoredRevision | None:
        """What will be live once the part below is, if that is still to come."""
        below = self._store.changes.get(change.follows) if change.follows else None
        if below and below.candidate and below.state is not State.LIVE:
            return self._store.agents.revision(below.candidate)
        return None

    async def run(
        self,
        change: Change,
        wanted: Revision,
        live: StoredRevision,
        *,
        approved: bool,
        on: str | None = None,
        on_built: Callable[[Revision], None] | None = None,
    ) -> TrialResult:
        tried = await self._trials.run(
            wanted,
            live,
            partial(self._recorder.progress, change.id),
            approved=approved,
            on_image=on,
            on_built=on_built,
            named_tests=change.named_tests,
            urgent=bool(change.reverses),
        )
        listed: dict[str, list[ListedTool]] = {}
        for edit in between(live.content, tried.candidate.content):
            if isinstance(server := edit.after, Server):
                if changes_only_rules(edit):
                    listed |= self._trials.rules.known(change.agent, server)
                elif (tools := tried.tools.get(server.name)) is not None:
                    listed[server.name] = self._trials.rules.listed(change.agent, server, tools)
        return tried.having(listed=listed)

    async def checked(
        self, change: Change, tried: TrialResult, live: StoredRevision, *, approved: bool
    ) -> TrialResult:
        """Runs the checks that have not had their run in this candidate. Taking back has none."""
        candidate = tried.candidate.content
        ran = {each.check: each for each in tried.findings.checks if each.outcome != "waits"}
        wanted = [] if change.reverses else due(between(live.content, candidate), candidate)
        if not (to_run := [check for check in wanted if check not in ran]):
            return tried
        progress = partial(self._recorder.progress, change.id)
        # A part that still waits for its own card must get no hosts either.
        base = Baseline(live, approved=approved or not self._waiting_below(change))
        async with self._trials.place(progress):
            results = await self._checks.run(
                change, to_run, tried, base, progress, approved=approved
            )
        return tried.having(checks=(*ran.values(), *results))

    async def built(self, change: Change) -> StoredRevision:
        return await self._images.built(change.agent, partial(self._recorder.progress, change.id))
