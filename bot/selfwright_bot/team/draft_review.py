"""What the host itself finds in a draft: the true files, counts and test results."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from selfwright_bot.base.compute import TooHeavy, compute
from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Progress
from selfwright_bot.changes.trials.trial import Trials, laid_over
from selfwright_bot.containers.workspaces import Workspaces
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.assignment import Assignment
from selfwright_bot.domain.descriptions import describe
from selfwright_bot.domain.edits import (
    Diffs,
    Edit,
    between,
    compare,
    count_lines,
    text_size,
    towards,
)
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.jobs.pending import WorkerFailed
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_bot.team import draft, draft_rules, stacks
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.jobs import ImageMissing, JobFailed, Outage

_MOST_REASONS = 12
_LONGEST_DIFF = 40_000
_LACKS_A_PACKAGE = re.compile(
    r"No module named|Cannot find module|: (command )?not found"
    r"|No such file or directory: '[\w.+-]+'"
)


@dataclass
class Review:
    edits: list[Edit]
    diffs: Diffs
    reasons: list[str]  # Why it is refused.
    diff: str  # Without anything that looks like a secret.
    tests: str = ""
    packages: list[Edit] = field(default_factory=list)  # That it was tested with.
    lacks_a_package: bool = False

    @property
    def size(self) -> str:
        return "{} new and {} modified lines".format(*count_lines(self.edits, self.diffs))

    def facts(self) -> str:
        lines = [describe(edit, self.diffs)[0] for edit in self.edits] or ["No file is changed."]
        if self.edits:
            lines.append(f"{self.size}.")
        lines += [f"{describe(edit)[0]} (comes with the draft)" for edit in self.packages]
        if self.tests:
            rebuilds = any(edit.key == "Dockerfile" for edit in self.edits)
            lines += [self.tests, "It needs a rebuild." if rebuilds else "It needs no rebuild."]
        return "\n".join([*lines, *self.reasons[:_MOST_REASONS]])


class Reviewer:
    def __init__(
        self, workspaces: Workspaces, store: Store, trials: Trials, vault: Vault, jobs: JobClient
    ) -> None:
        self._jobs = jobs
        self._testing: list[str] = []  # Builders.
        self._workspaces = workspaces
        self._store = store
        self._trials = trials
        self._vault = vault

    def space_of(self, task: Assignment) -> Space:
        return self._store.conversations.get(task.conversation).space(task.cause)

    async def lay_out(self, task: Assignment, files: Mapping[str, str]) -> None:
        await self._workspaces.of(self.space_of(task)).run(SpaceFiles.lay_out_draft, files)

    async def read(self, task: Assignment) -> Review:
        """The draft as it is now, held against the rules that need no container."""
        base = self._store.agents.revision(task.base).content
        try:
            files, problems = await draft.read(self._workspaces.of(self.space_of(task)), base.files)
        except JobFailed as failure:
            raise Refused(f"The draft is out of reach. Try again. {failure}") from None
        edits = between(base, base.model_copy(update={"files": files}))
        hide = self._vault.hider()
        return await compute(_review, edits, problems, task.scope, hide, size=text_size(edits))

    async def test(self, task: Assignment, progress: Progress) -> Review:
        """Raises `Refused` if it could not be tested, for a cause that is not in the draft."""
        review = await self.read(task)
        if not review.edits or review.reasons:
            return review
        live = self._store.agents.live(task.builder)
        self._testing.append(task.builder)
        try:
            live = replace(live, content=await stacks.ground(self._store, task, live.content))
            packages = {each.key: each for each in stacks.packages_of(self._store, task)}
            review.packages = towards(live.content, packages)
            wanted = await laid_over([*review.packages, *review.edits], live.content)
            with self._jobs.blaming_outages():
                tried = await self._trials.run(
                    wanted, live, progress, approved=False, named_tests=task.scope
                )
            review.tests = tried.findings.tests
        except (Outage, WorkerFailed, ImageMissing, TooHeavy) as trouble:
            raise Refused(
                "The draft could not be tested. That is no fault of yours and is not counted, so "
                f"leave the draft as it is, and try again.\n{trouble}"
            ) from None
        except (JobFailed, Refused) as failure:
            review.reasons.append(str(failure))
            if _LACKS_A_PACKAGE.search(str(failure)):
                review.lacks_a_package = True
                review.reasons.append(
                    "If it needs packages, name them all in check_draft, and then report. "
                    "They come with the draft, and need no approval of their own."
                )
        finally:
            self._testing.remove(task.builder)
        return review

    def is_held_up(self, builder: str) -> bool:
        """Whether its draft's test waits for Redis or a worker to come back."""
        return builder in self._testing and self._jobs.is_stalled


def _review(
    edits: list[Edit], problems: list[str], scope: tuple[str, ...], hide: Callable[[str], str]
) -> Review:
    diffs = compare(edits)
    shown = (line for edit in edits for line in draft_rules.without_secrets(edit, diffs, hide))
    if len(diff := "\n".join(shown)) > _LONGEST_DIFF:
        diff = f"{diff[:_LONGEST_DIFF]}\n[Cut off here.]"
    return Review(edits, diffs, problems + draft_rules.breaches(edits, diffs, scope, hide), diff)
