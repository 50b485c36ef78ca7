"""What the host itself finds in a draft: the true files, counts and test results."""

from dataclasses import dataclass

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Progress
from selfwright_bot.changes.trial import Trials
from selfwright_bot.domain.assignment import Assignment
from selfwright_bot.domain.edits import Edit, apply, between, count_lines, describe
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_bot.team import draft, draft_rules
from selfwright_memory.folder import Folder
from selfwright_workers.folders import Folders, agent_owner
from selfwright_workers.jobs import JobFailed

_MOST_REASONS = 12
_LONGEST_DIFF = 40_000


@dataclass
class Review:
    edits: list[Edit]
    reasons: list[str]  # Why it is refused.
    diff: str  # Without anything that looks like a secret.
    tests: str = ""

    def facts(self) -> str:
        lines = [describe(edit)[0] for edit in self.edits] or ["No file is changed."]
        if self.edits:
            lines.append("{} new and {} modified lines.".format(*count_lines(self.edits)))
        if self.tests:
            rebuilds = any(edit.key == "Dockerfile" for edit in self.edits)
            lines += [self.tests, "It needs a rebuild." if rebuilds else "It needs no rebuild."]
        return "\n".join([*lines, *self.reasons[:_MOST_REASONS]])


class Reviewer:
    def __init__(self, folders: Folders, store: Store, trials: Trials, vault: Vault) -> None:
        self._folders = folders
        self._store = store
        self._trials = trials
        self._vault = vault

    def folder(self, builder: str) -> Folder:
        return Folder(self._folders.draft(builder), agent_owner())

    def read(self, task: Assignment) -> Review:
        """The draft as it is now, held against the rules that need no container."""
        base = self._store.agents.revision(task.base).content
        files, problems = draft.read(self.folder(task.builder), base.files)
        edits = between(base, base.model_copy(update={"files": files}))
        hide = self._vault.hider()
        diff = "\n".join(line for edit in edits for line in draft_rules.without_secrets(edit, hide))
        if len(diff) > _LONGEST_DIFF:
            diff = f"{diff[:_LONGEST_DIFF]}\n[Cut off here.]"
        return Review(edits, problems + draft_rules.breaches(edits, task.scope, hide), diff)

    async def test(self, task: Assignment, progress: Progress) -> Review:
        review = self.read(task)
        if review.edits and not review.reasons:
            live = self._store.agents.live(task.builder)
            try:
                wanted = apply(review.edits, live.content)
                tried = await self._trials.run(
                    wanted, live, progress, approved=False, named_tests=task.scope
                )
                review.tests = tried.findings.tests
            except (JobFailed, Refused) as failure:
                review.reasons.append(str(failure))
        return review
