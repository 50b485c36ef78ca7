"""A builder's task from start to end. However it ends, the parent gets exactly one status."""

import asyncio
import time
from collections.abc import Sequence

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.changes.upgrades import Upgrades
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.agents import Agent, Conversation
from selfwright_bot.domain.assignment import Assignment, Stage
from selfwright_bot.domain.change import OPEN, Asker, Authorship, Change
from selfwright_bot.domain.events import TurnEnded
from selfwright_bot.domain.text import clip
from selfwright_bot.domain.tools import Caller
from selfwright_bot.store.store import Store
from selfwright_bot.team import draft
from selfwright_bot.team.draft_review import Review, Reviewer
from selfwright_bot.team.messenger import AgentMessenger
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.queue import TurnQueue
from selfwright_workers.jobs import Outage

MOST_REFUSALS = 3
_LONGEST_REASON = 400


class BuilderTasks:
    def __init__(
        self,
        store: Store,
        queue: TurnQueue,
        supervisor: Supervisor,
        budget: Budget,
        messenger: AgentMessenger,
        reviewer: Reviewer,
        requests: ChangeRequests,
        upgrades: Upgrades,
        task_seconds: float,
    ) -> None:
        self._store = store
        self._queue = queue
        self._supervisor = supervisor
        self._budget = budget
        self._messenger = messenger
        self._reviewer = reviewer
        self._requests = requests
        self._upgrades = upgrades
        self._task_seconds = task_seconds
        self._starting = asyncio.Lock()

    async def begin(self, caller: Caller, builder: Agent, text: str, files: Sequence[str]) -> bool:
        """Returns whether this drops a draft that passed and was never submitted."""
        scope = draft.scope_of(files)
        self._messenger.require_room_in_chain(caller)
        async with self._starting:
            last = self._store.assignments.of(builder.id)
            if last and last.stage is Stage.WORKING:
                raise Refused(
                    f"{builder.name} is still on a task. Wait for its status, or create a builder "
                    "of another name."
                )
            if last:
                self._queue.start_over(last.conversation)
            # Nothing of the last task may still be running when the new draft is laid out.
            await self._supervisor.put_to_sleep(builder.id)
            live = self._store.agents.live(builder.id)
            conflicts = self._upgrades.conflicts(builder.owner)
            extra = {draft.UPGRADE_DIFF: conflicts} if conflicts else {}
            self._reviewer.folder(builder.id).lay_out(live.content.files | extra)
            limit = f"Change only: {', '.join(scope)}" if scope else "Any file may be changed."
            with self._store.transaction(durable=True):
                conversation = self._messenger.send(caller, builder, f"{text}\n\n{limit}")
                task = Assignment(
                    builder=builder.id,
                    conversation=conversation,
                    cause=caller.cause,
                    text=text,
                    scope=scope,
                    base=live.id,
                    deadline=time.time() + self._task_seconds,
                )
                self._store.assignments.save(task)
        return bool(last and last.stage is Stage.PASSED and not last.submitted)

    async def review(self, caller: Caller) -> Review:
        return await self._reviewer.test(self._current(caller), caller.progress)

    async def report(self, caller: Caller, text: str) -> str:
        """Freezes the draft if it passes. Raises `Refused` if the builder is to mend it."""
        review = await self.review(caller)
        task = self._current(caller)  # It may have timed out meanwhile.
        if not review.reasons:
            passed = "passed every check" if review.edits else "reported, with no change to submit"
            self._end(task, passed, review, text, frozen=bool(review.edits))
            caller.answered.set()
            return review.facts()
        task.refusals += 1
        if task.refusals > MOST_REFUSALS:
            self._end(task, f"was refused {task.refusals} times, and is ended", review, text)
            raise Refused(f"Refused again, so the task is over. End your turn.\n{review.facts()}")
        self._store.assignments.save(task)
        raise Refused(f"The draft is refused. Mend it, and report again.\n{review.facts()}")

    def submit(self, builder: Agent, asker: Asker) -> Change:
        task = self._store.assignments.of(builder.id)
        if not task or task.stage is not Stage.PASSED:
            working = task and task.stage is Stage.WORKING
            advice = "Wait for its status." if working else "Give it a task with send_to_agent."
            raise Refused(f"{builder.name} has no draft that passed its checks. {advice}")
        if self._store.conversations.get(task.conversation).origin != asker.conversation:
            raise Refused(
                f"The draft of {builder.name} is for a task from another conversation, and can be "
                "submitted only there. Any draft that you had from it is gone: give the task again."
            )
        reason = clip(" ".join(task.text.split()), _LONGEST_REASON)  # No line may pose as a card's.
        authorship = Authorship(builder=builder.id, name=builder.name, scope=task.scope)
        with self._store.transaction(durable=True):
            self._store.assignments.save(task.model_copy(update={"submitted": True}))
            return self._requests.propose(builder.owner, asker, task.frozen, reason, authorship)

    def abandon(self, builder: str, how: str, *, wakes: bool = True) -> None:
        task = self._store.assignments.of(builder)
        if task and task.stage is Stage.WORKING:
            self._end(task, how, self._reviewer.read(task), wakes=wakes)
            if self._queue.has_work(task.conversation):
                self._queue.stop(task.conversation)

    def turn_ended(self, turn: TurnEnded) -> None:
        if (task := self._working_in(turn.conversation)) and self._is_given_up(task):
            how = f"ended without a report. {turn.trouble}"
            # Its last words may be a question, or the reason.
            self._end(task, how, self._reviewer.read(task), turn.said)

    def stopped(self, conversation: Conversation) -> None:
        if task := self._working_in(conversation):
            self.abandon(task.builder, "was stopped", wakes=False)

    def reconcile(self) -> None:
        """Finds the tasks whose builder will not report."""
        for task in self._store.assignments.working():
            failure = self._supervisor.failure(task.builder)
            is_held = self._budget.is_spent and self._queue.has_work(task.conversation)
            if is_held or self._waits_for_an_admin(task):
                task.deadline = time.time() + self._task_seconds
                self._store.assignments.save(task)
            elif failure and not isinstance(failure, Outage):
                self.abandon(task.builder, f"ended, since its container can't run. {failure}")
            elif self._is_given_up(task):
                self.abandon(task.builder, "ended without a report")
            elif time.time() > task.deadline:
                self.abandon(task.builder, "ran out of time")

    def _is_given_up(self, task: Assignment) -> bool:
        return not self._queue.has_work(task.conversation) and not self._waits_for_an_admin(task)

    def _waits_for_an_admin(self, task: Assignment) -> bool:
        askers = (asker for change in self._store.changes.having(OPEN) for asker in change.askers)
        # One that resumes nothing is left over from an earlier task.
        return any(each.resumes and each.conversation == task.conversation for each in askers)

    def _working_in(self, conversation: Conversation) -> Assignment | None:
        task = self._store.assignments.of(conversation.agent)
        is_here = task and task.stage is Stage.WORKING and task.conversation == conversation.id
        return task if is_here else None

    def _current(self, caller: Caller) -> Assignment:
        if not (task := self._working_in(caller.conversation)):
            raise Refused("Your task is over, and your parent has its status. End your turn.")
        return task

    def _end(
        self,
        task: Assignment,
        how: str,
        review: Review,
        report: str = "",
        *,
        frozen: bool = False,
        wakes: bool = True,
    ) -> None:
        task.stage, task.frozen = (Stage.PASSED, review.edits) if frozen else (Stage.ENDED, [])
        checked = f"The task {how.rstrip('. ')}.\n{review.facts()}"
        advice = (
            "Review it, confirm with the user, and call submit_change."
            if frozen
            else "Nothing of it can be submitted. Tell the user, or give a new task."
        )
        with self._store.transaction(durable=True):
            self._store.assignments.save(task)
            self._requests.wake_no_more(task.conversation)
            self._messenger.answer(
                self._store.conversations.get(task.conversation),
                task.cause,
                report,
                checked=checked,
                for_agent=f"{review.diff}\n{advice}".strip(),
                wakes=wakes,
            )
