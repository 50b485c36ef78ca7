"""Runs conversations side by side, and each one's turns in order."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from selfwright_bot.base.disk import is_disk_full
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.agents import Conversation
from selfwright_bot.domain.chat import MY_FAULT, Message
from selfwright_bot.domain.events import Publish
from selfwright_bot.domain.tools import Caller
from selfwright_bot.platforms.adapter import Adapter
from selfwright_bot.store.store import Store
from selfwright_bot.turns.budget import Budget, OverBudget
from selfwright_bot.turns.intake import Intake, first_waking, joining
from selfwright_bot.turns.presenter import (
    BuilderPresenter,
    ChildPresenter,
    SchedulePresenter,
    TurnPresenter,
)
from selfwright_bot.turns.queue import TurnQueue
from selfwright_bot.turns.reader import MessageReader
from selfwright_bot.turns.steps import StepRunner
from selfwright_bot.turns.toolbox import Toolbox
from selfwright_bot.turns.turn import Turn
from selfwright_bot.voice.transcriber import Transcribe
from selfwright_workers.jobs import JobFailed

log = logging.getLogger(__name__)

_MY_FAULT = f"{MY_FAULT} Please try again."
_REMINDER_SECONDS = 3600


class TurnRunner:
    def __init__(
        self,
        store: Store,
        queue: TurnQueue,
        steps: StepRunner | None,  # None with no model key.
        budget: Budget,
        supervisor: Supervisor,
        toolbox: Toolbox,
        memory: Memory,
        outbox: Outbox,
        adapters: Mapping[str, Adapter[Any]],
        transcribe: Transcribe,
        lacks_room: Callable[[], bool],  # On the disk.
        tasks: Tasks,
        publish: Publish,
    ) -> None:
        self._store = store
        self._queue = queue
        self._steps = steps
        self._budget = budget
        self._supervisor = supervisor
        self._toolbox = toolbox
        self._memory = memory
        self._outbox = outbox
        self._adapters = adapters
        self._transcribe = transcribe
        self._lacks_room = lacks_room
        self._tasks = tasks
        self._publish = publish
        self._presenters: dict[int, TurnPresenter] = {}  # Of the turns under way.

    def wake(self, conversation: Conversation, joins: bool = False) -> None:
        id = conversation.id
        cause, presenter = conversation.cause, self._presenters.get(id)
        is_early = joins and presenter and presenter.awaits_first_word
        if is_early and cause and self._is_continued(id, cause):
            self._tasks.cancel(("turns", id))  # The model is asked again, with both messages.
        if (steps := self._steps) and conversation.place.platform in self._adapters:
            self._tasks.ensure(("turns", id), lambda: self._run(id, steps))

    def cancel(self, conversation: Conversation) -> None:
        self._tasks.cancel(("turns", conversation.id))
        own = conversation.space()
        for space in {own, own.team}:  # A schedule may use either.
            self._supervisor.stop_commands(space, conversation.id)
        self.wake(conversation)  # After /new, its images and PDFs are to be swept.

    def reconcile(self) -> None:
        for conversation in [] if self._budget.is_spent else self._store.conversations.with_work():
            if conversation.id in self._presenters:
                continue  # Or a turn that fails on a full disk would at once be paid for again.
            may_start = self._supervisor.may_retry(conversation.space(conversation.cause))
            if may_start and self._budget.has_work_within_caps(conversation.id):
                self.wake(conversation)

    async def _run(self, id: int, steps: StepRunner) -> None:
        # A small write can still succeed on a full disk, and wake a turn whose answer would not.
        while self._store.conversations.has_work(id) and not self._lacks_room():
            conversation = self._store.conversations.get(id)
            presenter = self._presenters[id] = self._presenter(conversation)
            try:
                self._budget.require_room(self._next_cause(conversation).sender)
                async with presenter.at_work():
                    await self._take_turn(conversation, steps, presenter)
            except OverBudget as cap:
                presenter.say_once(cap.once or f"kept:OverBudget:{self._wait(id)}", str(cap))
                if not self._budget.let_others_first(id):
                    return
            except JobFailed as failure:
                kept = "The agent can't start. Your message is kept until it can."
                key = f"kept:{type(failure).__name__}:{self._wait(id)}"
                presenter.say_once(key, f"{kept} {failure}")
                return
            except Exception as error:
                if is_disk_full(error):
                    raise  # The turn goes on when there is room.
                log.exception("A turn in conversation %s failed", id)
                with self._store.transaction():
                    presenter.say(_MY_FAULT)
                    self._queue.give_up(id, _MY_FAULT)
            finally:
                del self._presenters[id]
        await self._store.transcripts.media.sweep(id)

    def _wait(self, id: int) -> str:
        """Names this wait. Further messages make it another only once an hour."""
        waiting = [each for each in self._store.conversations.pending(id) if each.wakes]
        first = self._store.conversations.get(id).cause or (waiting and waiting[0].cause)
        written = [each.at for each in waiting if not each.note] or [0]
        hours = (written[-1] - written[0]) // _REMINDER_SECONDS
        return f"{self._store.transcripts.position(id)}:{first and first.key}:{hours}"

    async def _take_turn(
        self, conversation: Conversation, steps: StepRunner, presenter: TurnPresenter
    ) -> None:
        agent = self._store.agents.get(conversation.agent)
        space = conversation.space(self._next_cause(conversation))
        if news := await self._memory.record_outside_edits(space, at_a_glance=True):
            self._outbox.say(conversation.place, news)
        with self._supervisor.needed(space, presenter.held_up):
            # What is known to be down is tried first, so that no model is asked in vain.
            await self._memory.require(space)
            await self._supervisor.tools(space)
            adapter = self._adapters[conversation.place.platform]
            # Uploads stay private also when a schedule takes the turn to the team's space.
            uploads = self._memory.workspaces.of(conversation.space())
            reader = MessageReader(adapter, uploads, self._transcribe, presenter.say)
            sleep = partial(self._tasks.sleep, ("turns", conversation.id))
            intake = Intake(self._store, conversation, reader, presenter.say, sleep)
            cause = conversation.cause or await intake.open_turn()
            caller = Caller(agent, conversation, cause, presenter.doing)
            await Turn(
                self._store,
                steps,
                self._supervisor,
                self._toolbox,
                self._memory,
                presenter,
                caller,
                intake,
                self._publish,
            ).run()

    def _next_cause(self, conversation: Conversation) -> Message:
        return conversation.cause or first_waking(
            self._store.conversations.pending(conversation.id)
        )

    def _presenter(self, conversation: Conversation) -> TurnPresenter:
        adapter = self._adapters[conversation.place.platform]
        if conversation.origin:
            child = self._store.agents.get(conversation.agent)
            kind = BuilderPresenter if child.role == "builder" else ChildPresenter
            return kind(self._outbox, adapter, conversation, child.name)
        cause = self._next_cause(conversation)
        if cause.run:
            is_follow_up = self._store.conversations.chain_length(cause) > 1
            return SchedulePresenter(self._outbox, adapter, conversation, cause.run, is_follow_up)
        return TurnPresenter(self._outbox, adapter, conversation)

    def _is_continued(self, id: int, cause: Message) -> bool:
        """Whether a message waits that is part of the same act of the same person."""
        waiting = joining(cause, self._store.conversations.pending(id))
        return any(each.cause.joins for each in waiting)
