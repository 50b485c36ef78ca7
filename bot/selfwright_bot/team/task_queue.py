"""A builder works on one task at a time. The others wait here, in the store, and begin in turn."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from selfwright_bot.base.disk import is_disk_full
from selfwright_bot.base.errors import Refused
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.changes.trials.trial import laid_over
from selfwright_bot.changes.upgrades import Upgrades
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.agents import Agent, Conversation
from selfwright_bot.domain.assignment import Assignment, Stage
from selfwright_bot.domain.change import OPEN, Part
from selfwright_bot.domain.edits import between
from selfwright_bot.domain.tools import Caller
from selfwright_bot.store.store import Store
from selfwright_bot.team import draft, stacks
from selfwright_bot.team.draft_review import Reviewer
from selfwright_bot.team.messenger import AgentMessenger
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.queue import TurnQueue
from selfwright_workers.jobs import JobFailed, Outage

log = logging.getLogger(__name__)

MOST_QUEUED = 20
MOST_QUEUED_EACH = 5
_DRAFT_SECONDS = 30 * 24 * 3600


class TaskQueue:
    def __init__(
        self,
        store: Store,
        turns: TurnQueue,
        supervisor: Supervisor,
        budget: Budget,
        messenger: AgentMessenger,
        reviewer: Reviewer,
        upgrades: Upgrades,
        tasks: Tasks,
        task_seconds: float,
    ) -> None:
        self._store = store
        self._turns = turns
        self._supervisor = supervisor
        self._budget = budget
        self._messenger = messenger
        self._reviewer = reviewer
        self._upgrades = upgrades
        self._tasks = tasks
        self._task_seconds = task_seconds

    async def add(
        self, caller: Caller, builder: Agent, text: str, files: Sequence[str], part: Part | None
    ) -> str:
        """Returns what the parent should know of it, if anything."""
        scope, assignments = draft.scope_of(files), self._store.assignments
        self._messenger.require_room_in_chain(caller)
        await self._tasks.wait(("task", builder.id))  # One that is ending.
        queued = assignments.having(builder.id, Stage.QUEUED)
        own = [each for each in queued if each.cause.sender.id == caller.cause.sender.id]
        if len(queued) >= MOST_QUEUED or len(own) >= MOST_QUEUED_EACH:
            raise Refused(
                f"Too many tasks wait for {builder.name}. Try again later, or create a builder of "
                "another name."
            )
        is_busy = bool(queued or assignments.of(builder.id))
        with self._store.transaction(durable=True):
            there = self.branch(caller.conversation, builder)
            passed = assignments.having(builder.id, Stage.PASSED)
            below = part and stacks.find_below(self._store, builder.id, there.id, part)
            spared = (
                [each.id for each in (below, *stacks.beneath(self._store, below))] if below else []
            )
            replaced = [e for e in passed if e.conversation == there.id and e.id not in spared]
            for each in replaced:
                assignments.save(each.model_copy(update={"stage": Stage.ENDED, "frozen": []}))
            task = Assignment(
                builder=builder.id,
                conversation=there.id,
                cause=caller.cause,
                text=text,
                scope=scope,
                base=builder.revision,
                deadline=0,
                stage=Stage.QUEUED,
                part=part,
                below=below.id if below else None,
            )
            assignments.save(task)
        self.advance(builder.id)
        notes = []
        if is_busy:
            notes.append("It is still on a task, so this one is queued. Its status will come here.")
        else:
            await self._tasks.wait(("next task", builder.id))
        if not all(each.submitted for each in replaced):
            notes.append("It starts afresh: its last draft was not submitted, and is gone.")
        return " ".join(notes)

    def advance(self, builder: str) -> None:
        """Begin its next task, if it is free."""
        self._tasks.ensure(("next task", builder), partial(self._begin_next, builder))

    def reconcile(self) -> None:
        builders = self._store.assignments.builders
        for builder in {*builders(Stage.QUEUED)} - {*builders(Stage.WORKING)}:
            self.advance(builder)

    def is_in_the_way(self, task: Assignment) -> bool:
        """Whether its person is at their cap, while another task could run."""
        return self._budget.is_spent_by(task.cause.sender) and bool(self._within_caps(task.builder))

    def put_back(self, task: Assignment) -> None:
        """It starts again later, from the beginning."""
        self._store.assignments.save(task.model_copy(update={"stage": Stage.QUEUED}))
        self._turns.start_over(task.conversation)
        self._messenger.take_down(self._store.conversations.get(task.conversation))
        self.advance(task.builder)

    def stopped(self, asking: Conversation) -> None:
        for there in self._store.conversations.branches(asking.id):
            for task in self._store.assignments.having(there.agent, Stage.QUEUED):
                if task.conversation == there.id:
                    self._drop(task, "was stopped before it began")

    def retire(self, builder: str, how: str) -> None:
        for task in self._store.assignments.having(builder, Stage.QUEUED):
            self._drop(task, how)

    def branch(self, here: Conversation, builder: Agent) -> Conversation:
        """A task that is under way there goes on reporting in its thread."""
        conversations = self._store.conversations
        known = (each for each in conversations.branches(here.id) if each.agent == builder.id)
        return next(known, None) or conversations.branch(here, builder.id, "")

    def _within_caps(self, builder: str) -> list[Assignment]:
        queued = self._store.assignments.having(builder, Stage.QUEUED)
        return [each for each in queued if not self._budget.is_spent_by(each.cause.sender)]

    async def _begin_next(self, builder: str) -> None:
        assignments = self._store.assignments
        while not assignments.of(builder):
            queued = self._within_caps(builder) or assignments.having(builder, Stage.QUEUED)
            if not queued:
                return
            try:
                await self._begin(queued[0])
            except Outage:
                return  # `reconcile` tries again.
            except (Refused, JobFailed) as refusal:
                self._drop(queued[0], f"could not begin. {refusal}".rstrip("."), wakes=True)
            except Exception as error:
                if is_disk_full(error):
                    raise
                log.exception("A task of %s could not begin", builder)
                self._drop(queued[0], "could not begin. The log has the cause", wakes=True)

    async def _begin(self, task: Assignment) -> None:
        store, builder = self._store, self._store.agents.get(task.builder)
        earlier = store.assignments.having(builder.id, Stage.PASSED, Stage.ENDED)
        for id in {each.conversation for each in (*earlier, task)}:
            if self._turns.has_work(id) or store.transcripts.size(id):
                self._turns.start_over(id)
        # Nothing of the last task may still be running when the new draft is laid out.
        spaces = self._supervisor.spaces_of(builder.id)
        await self._supervisor.put_to_sleep(spaces, "its task ended")
        live = store.agents.live(builder.id)
        below = next(stacks.beneath(store, task), None)
        if below and (flaw := stacks.flaw_of(store, below)):
            raise Refused(f"It has nothing to start on: {flaw}.")
        base = await stacks.ground(store, task, live.content)
        start = base
        if task.rework:
            start = await laid_over(
                stacks.source(store.changes.get(task.rework.change).asked), base
            )
        conflicts = await self._upgrades.conflicts(builder.owner)
        extra = {draft.UPGRADE_DIFF: conflicts} if conflicts else {}
        if store.assignments.get(task.id) != task:  # It was stopped meanwhile, or retired.
            return
        await self._reviewer.lay_out(task, start.files | extra)
        if store.assignments.get(task.id) != task:
            return
        scope = ", ".join(task.scope)
        limit = f"Change only: {scope}" if scope else "Any file may be changed."
        origin = store.conversations.get(task.conversation).origin
        assert origin
        with store.transaction(durable=True):
            store.assignments.keep_only(builder.id, self._still_needed(builder.id))
            task.stage, task.frozen = Stage.WORKING, between(base, start)
            task.base = (
                live.id if base == live.content else store.agents.add_revision(base, None).id
            )
            task.deadline = time.time() + self._task_seconds
            store.assignments.save(task)
            asking = store.conversations.get(origin)
            self._messenger.ask(asking, task.cause, builder, f"{_brief(task)}\n\n{limit}")

    def _still_needed(self, builder: str) -> list[Assignment]:
        """Also one whose card is open, since an admin can send it back."""
        oldest, open = time.time() - _DRAFT_SECONDS, self._store.changes.ids(OPEN)
        kept = [
            each
            for each in self._store.assignments.having(builder, *Stage)
            if each.stage is Stage.QUEUED
            or (each.stage is Stage.PASSED and each.deadline > oldest)
            or each.change in open
        ]
        return kept + [below for each in kept for below in stacks.beneath(self._store, each)]

    def _drop(self, task: Assignment, how: str, *, wakes: bool = False) -> None:
        with self._store.transaction(durable=True):
            self._store.assignments.save(task.model_copy(update={"stage": Stage.ENDED}))
            there = self._store.conversations.get(task.conversation)
            lost = f" {self._messenger.no_new_card(task.rework)}" if task.rework else ""
            checked = f"The task {how}.{lost}"
            self._messenger.answer(there, task.cause, "", checked=checked, wakes=wakes)


def _brief(task: Assignment) -> str:
    if task.rework:
        check = task.rework.check and (
            f"\n\nThe request must then pass this check: {task.rework.check.command}\n"
            "If what they ask for outdates it, give check_draft one that fits, as `check`."
        )
        return (
            f"The admin {task.rework.by} asks for changes: {task.rework.words}\n\n"
            "/draft holds your draft as they saw it. Read it, change only what they ask for, and "
            f"report. The limits count the whole draft. The task was: {task.text}{check or ''}"
        )
    if task.below:
        return f"{task.text}\n\nThis is part {task.part}. /draft holds the earlier parts."
    return task.text
