"""A builder's task from start to end. However it ends, the parent gets exactly one status."""

import logging
import time
from collections.abc import Mapping
from functools import partial

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.changes.faults import Faults
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.agents import Agent, Conversation
from selfwright_bot.domain.assignment import Assignment, Ending, Stage
from selfwright_bot.domain.change import OPEN, Asker, Authorship, Change
from selfwright_bot.domain.descriptions import summarize
from selfwright_bot.domain.edits import Component, Edit
from selfwright_bot.domain.events import TurnEnded
from selfwright_bot.domain.tools import Caller
from selfwright_bot.store.store import Store
from selfwright_bot.team import stacks
from selfwright_bot.team.confirmations import Confirmations
from selfwright_bot.team.draft_review import Review, Reviewer
from selfwright_bot.team.messenger import AgentMessenger
from selfwright_bot.team.reworks import Reworks
from selfwright_bot.team.task_queue import TaskQueue
from selfwright_bot.turns.budget import Budget
from selfwright_bot.turns.queue import TurnQueue
from selfwright_workers.jobs import Outage
from selfwright_workers.revision import Check, Package

log = logging.getLogger(__name__)

MOST_REFUSALS = 3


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
        waiting: TaskQueue,
        confirmations: Confirmations,
        reworks: Reworks,
        tasks: Tasks,
        faults: Faults,
        task_seconds: float,
    ) -> None:
        self._store = store
        self._queue = queue
        self._supervisor = supervisor
        self._budget = budget
        self._messenger = messenger
        self._reviewer = reviewer
        self._requests = requests
        self._waiting = waiting
        self._confirmations = confirmations
        self._reworks = reworks
        self._task_seconds = task_seconds
        self._tasks = tasks
        self._faults = faults

    async def review(self, caller: Caller, packages: list[Package] | None = None) -> Review:
        """`packages` take the place of those that came with the draft so far."""
        task = self._current(caller)
        if packages is not None:
            task.packages = packages
            self._store.assignments.save(task)
        review = await self._reviewer.test(task, caller.progress)
        if still := self._working_in(caller.conversation):
            still.lacking = review.edits if review.lacks_a_package else []
            self._store.assignments.save(still)
        return review

    def replace_check(self, caller: Caller, check: Check) -> None:
        if not (rework := (task := self._current(caller)).rework):
            raise Refused("Your parent writes the request's check. Leave `check` out.")
        rework.check = check
        self._store.assignments.save(task)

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

    def submit(
        self,
        builder: Agent,
        asker: Asker,
        reason: str,
        number: int | None,
        along: Mapping[str, Component | None],
    ) -> Change:
        """The task's text is never the reason: it may hold anything that was said in private."""
        with_packages = any(isinstance(each, Package) for each in along.values())
        task = self._passed(builder, asker.conversation, number, with_packages)
        if task.rejected and asker.cause.key == task.cause.key:
            raise Refused("The user has rejected this draft. Submit it only if they ask you to.")
        name = "A private builder" if builder.audience else builder.name
        authorship = Authorship(
            builder=builder.id,
            name=name,
            scope=task.scope,
            task=task.id,
            part=task.part,
            follows=stacks.followed(self._store, task),
        )
        wanted = _with_packages(along, task.packages)
        draft = task.frozen or task.lacking
        change = self._requests.ask(builder.owner, asker, wanted, reason, draft, authorship)
        task.submitted, task.change = True, change.id
        self._store.assignments.save(task)
        self._confirmations.reconcile()
        return change

    def _passed(
        self, builder: Agent, asking: int, number: int | None, with_packages: bool
    ) -> Assignment:
        """With packages, also a draft that lacked one: the trial runs its tests before any card."""
        conversations = self._store.conversations
        tasks = self._store.assignments.having(builder.id, *Stage)
        own = [each for each in tasks if conversations.get(each.conversation).origin == asking]
        passed = [each for each in own if each.stage is Stage.PASSED and number in (None, each.id)]
        last = max(own, key=lambda each: each.id or 0, default=None)
        if with_packages and last and last.stage is Stage.ENDED and last.lacking:
            passed += [last] if number in (None, last.id) else []
        waiting = {each.id: each for each in passed if not each.submitted}
        # Of a feature's parts, the lowest goes first.
        if len(found := [e for e in waiting.values() if e.below not in waiting] or passed) == 1:
            return found[0]
        if found:
            drafts = "; ".join(
                f"{each.id} ({summarize(each.frozen or each.lacking)})" for each in found
            )
            raise Refused(f"Several drafts have passed. Give `task`, one of: {drafts}.")
        if any(each.stage in stacks.UNDER_WAY for each in own):
            advice = "Wait for its status."
        else:
            advice = (
                "Give it a task with send_to_agent. A draft for a task from another conversation "
                "can be submitted only there."
            )
        raise Refused(f"{builder.name} has no draft that passed its checks. {advice}")

    def retire(self, builder: str, how: str) -> None:
        """The draft goes with its builder, so the status does not wait for it to be read."""
        self._waiting.retire(builder, how)
        if task := self._store.assignments.of(builder):
            self._end(task, how, None, wakes=False)

    def turn_ended(self, turn: TurnEnded) -> None:
        if (task := self._working_in(turn.conversation)) and self._is_given_up(task):
            # Its last words may be a question, or the reason.
            self._abandon(
                task, Ending(how=f"ended without a report. {turn.trouble}", said=turn.said)
            )

    def stopped(self, conversation: Conversation) -> None:
        self._waiting.stopped(conversation)
        if task := self._working_in(conversation):
            self._abandon(task, Ending(how="was stopped", wakes=False))

    def reconcile(self) -> None:
        """Finds the tasks whose builder will not report."""
        for builder in self._store.assignments.builders(Stage.WORKING):
            with self._faults.kept_to(f"The task of {builder}"):
                if not (task := self._store.assignments.of(builder)):
                    raise ValueError("Its record is damaged.")
                self._watch(task)

    def _watch(self, task: Assignment) -> None:
        failure = self._supervisor.failure(self._reviewer.space_of(task))
        is_spent = self._budget.is_spent or self._budget.is_spent_by(task.cause.sender)
        is_held = is_spent and self._queue.has_work(task.conversation)
        is_held = is_held or self._reviewer.is_held_up(task.builder)
        latest = time.time() + self._task_seconds  # A later deadline is from a clock that was fast.
        if task.ending:
            self._conclude_soon(task.builder)
        elif is_held or task.deadline > latest or self._waits_for_an_admin(task):
            task.deadline = latest
            self._store.assignments.save(task)
            if self._waiting.is_in_the_way(task):
                with self._store.transaction(durable=True):
                    # Or a card's outcome would set it to work in the next task's draft.
                    self._requests.wake_no_more(task.conversation)
                    self._waiting.put_back(task)
        elif failure and not isinstance(failure, Outage):
            self._abandon(task, Ending(how=f"ended, since its container can't run. {failure}"))
        elif self._is_given_up(task):
            self._abandon(task, Ending(how="ended without a report"))
        elif time.time() > task.deadline:
            self._abandon(task, Ending(how="ran out of time"))

    def _abandon(self, task: Assignment, ending: Ending) -> None:
        with self._store.transaction(durable=True):
            self._store.assignments.save(task.model_copy(update={"ending": ending}))
            if self._queue.has_work(task.conversation):
                self._queue.stop(task.conversation)
        self._conclude_soon(task.builder)

    def _conclude_soon(self, builder: str) -> None:
        self._tasks.ensure(("task", builder), partial(self._conclude, builder))

    async def _conclude(self, builder: str) -> None:
        task = self._store.assignments.of(builder)
        if not (task and (ending := task.ending)):
            return
        review = None
        try:
            review = await self._reviewer.read(task)
        except Exception:
            log.exception("The draft of %s could not be read", builder)
        with self._faults.kept_to(f"The task of {builder}"):
            if self._store.assignments.of(builder) == task:  # Or it was retired meanwhile.
                self._end(task, ending.how, review, ending.said, wakes=ending.wakes)

    def _is_given_up(self, task: Assignment) -> bool:
        return not self._queue.has_work(task.conversation) and not self._waits_for_an_admin(task)

    def _waits_for_an_admin(self, task: Assignment) -> bool:
        waiting = self._store.changes.having(OPEN, self._store.agents.get(task.builder).owner)
        askers = (asker for change in waiting for asker in change.askers)
        # One that resumes nothing is left over from an earlier task.
        return any(each.resumes and each.conversation == task.conversation for each in askers)

    def _working_in(self, conversation: Conversation) -> Assignment | None:
        task = self._store.assignments.of(conversation.agent)
        is_here = task and task.conversation == conversation.id
        return task if task and is_here and not task.ending else None

    def _current(self, caller: Caller) -> Assignment:
        if not (task := self._working_in(caller.conversation)):
            raise Refused("Your task is over, and your parent has its status. End your turn.")
        return task

    def _end(
        self,
        task: Assignment,
        how: str,
        review: Review | None,
        report: str = "",
        *,
        frozen: bool = False,
        wakes: bool = True,
    ) -> None:
        kept = task.frozen
        task.stage = Stage.PASSED if frozen else Stage.ENDED
        task.frozen = review.edits if review and frozen else []
        facts, diff = (review.facts(), review.diff) if review else ("", "")
        checked = f"The task {how.rstrip('. ')}.\n{facts}".strip()
        advice = "Nothing of it can be submitted. Tell the user, or give a new task."
        if not (review and wakes and review.edits == task.lacking):
            task.lacking = []
        elif task.lacking:
            advice = (
                "The draft keeps every rule, but seems to need a package that is not installed. "
                "Review it, confirm with the user, and call request_change with agentGroupId and "
                "the packages. Its tests then run with them."
            )
        with self._store.transaction(durable=True):
            self._store.assignments.save(task)
            self._requests.wake_no_more(task.conversation)
            if frozen and task.rework:
                advice, wakes = self._resubmit(task, kept)
            elif frozen and review:
                advice = self._confirmations.ask(task, report, review.size)
            elif task.rework:
                advice = f"{self._messenger.no_new_card(task.rework)} {advice}"
            self._messenger.answer(
                self._store.conversations.get(task.conversation),
                task.cause,
                report,
                checked=checked,
                for_agent=f"{diff}\n{advice}".strip(),
                wakes=wakes,
                ends_task=True,
            )
        self._waiting.advance(task.builder)

    def _resubmit(self, task: Assignment, kept: list[Edit]) -> tuple[str, bool]:
        """What its parent is told, and whether that needs a turn."""
        try:
            change = self._reworks.submit(task, kept)
        except Refused as refusal:
            assert task.rework
            return f"{self._messenger.no_new_card(task.rework)} {refusal}", True
        return f"It was reworked for an admin, and is now change {change.id}. Do nothing.", False


def _with_packages(
    along: Mapping[str, Component | None], packages: list[Package]
) -> dict[str, Component | None]:
    """A request's own package counts, unless it is only the bare name of the draft's."""
    wanted = dict(along)
    for package in packages:
        bare = Package(manager=package.manager, name=package.bare_name)
        if wanted.get(package.key, bare) == bare:
            wanted[package.key] = package
    return wanted
