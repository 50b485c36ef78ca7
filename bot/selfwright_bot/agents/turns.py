"""Runs conversations side by side, and each one's turns in order."""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from selfwright_bot.agents.budget import Budget, OverBudget
from selfwright_bot.agents.intake import Intake
from selfwright_bot.agents.memory import Memory
from selfwright_bot.agents.steps import Steps
from selfwright_bot.agents.supervisor import Supervisor
from selfwright_bot.agents.toolbox import Caller, Toolbox
from selfwright_bot.agents.turn import MOST_SETBACKS, Turn, close_open_calls
from selfwright_bot.agents.voice import ChildVoice, ScheduledVoice, Voice
from selfwright_bot.chat.adapter import Adapter
from selfwright_bot.chat.events import Message
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.disk import is_disk_full
from selfwright_bot.store.conversations import Conversation, Mail
from selfwright_bot.store.store import Store
from selfwright_bot.tasks import Tasks
from selfwright_workers.jobs import JobFailed

log = logging.getLogger(__name__)

NO_KEY = (
    "I have no model key yet. Put ANTHROPIC_API_KEY=... in a file .env, or in the environment, and "
    "start me again. Commands work without one (/help), and `selfwright demo` gives a tour."
)
LONGEST_CHAIN = 30  # Turns. A build of four tasks takes twelve.
_MY_FAULT = "Something went wrong on my side. It is in the log. Please try again."
_ALBUM_SECONDS = 1.0


@dataclass
class Turns:
    store: Store
    steps: Steps | None  # None with no model key.
    budget: Budget
    supervisor: Supervisor
    toolbox: Toolbox
    memory: Memory
    outbox: Outbox
    adapters: Mapping[str, Adapter[Any]]
    tasks: Tasks
    on_end: Callable[[Caller, str, str], None] = lambda caller, said, trouble: None
    on_stop: Callable[[Conversation], None] = lambda conversation: None

    def post(self, conversation: int, cause: Message, note: str = "", wakes: bool = True) -> None:
        """Hand the agent a person's message, or a note on what came of that message."""
        if self.steps is None and not note:
            self.outbox.say(cause.place, NO_KEY)
            return
        where = self.store.conversations.get(conversation)
        if self.store.agents.get(where.agent).retired:
            return
        if note and wakes:
            wakes = self.may_chain(cause)
            self.store.conversations.lengthen_chain(cause)
        self.store.conversations.add_mail(conversation, cause, note, wakes)
        self._wake(where)

    def may_chain(self, cause: Message) -> bool:
        """One budget covers all the turns that a person's message sets off, in whichever agent."""
        if self.store.conversations.chain_length(cause) < LONGEST_CHAIN:
            return True
        text = f"That message has set off {LONGEST_CHAIN} turns, so I stop here. Write to go on."
        self.outbox.say(cause.place, text, once=f"chain:{cause.key}")
        return False

    def stop(self, conversation: int) -> bool:
        """End the turn, and the work that it gave to others. Waiting mail is left for the next."""
        conversations = self.store.conversations
        were_busy = [self.stop(branch.id) for branch in conversations.branches(conversation)]
        was_busy = self.has_work(conversation)
        self.tasks.cancel(("turns", conversation))
        running = self.supervisor.agents.get(conversations.get(conversation).agent)
        if running and running.box.link:
            running.box.link.stop(str(conversation))
        conversations.close_turn(conversation)
        conversations.hush_mail(conversation)
        self.on_stop(conversations.get(conversation))
        return was_busy or any(were_busy)

    def give_up(self, id: int, why: str) -> None:
        """Close the turn, and let an agent that waits for its answer know."""
        conversations = self.store.conversations
        conversation = conversations.get(id)
        waiting = [mail.cause for mail in conversations.mail(id) if mail.wakes]
        conversations.close_turn(id)
        conversations.hush_mail(id)
        if cause := conversation.cause or next(iter(waiting), None):
            agent = self.store.agents.get(conversation.agent)
            self.on_end(Caller(agent, conversation, cause, lambda line: None), "", why)

    def start_over(self, conversation: int) -> None:
        self.stop(conversation)
        self.store.conversations.drop_mail(conversation)
        self.store.transcripts.clear(conversation)

    def after_crash(self) -> None:
        """Any turn that was open may be what killed the bot."""
        for conversation in self.store.conversations.with_work():
            self.store.conversations.count_setback(conversation.id)

    def check(self) -> None:
        for conversation in [] if self.budget.is_spent else self.store.conversations.with_work():
            if self.supervisor.agents[conversation.agent].retry_at <= time.monotonic():
                self._wake(conversation)

    def _wake(self, conversation: Conversation) -> None:
        if (steps := self.steps) and conversation.place.platform in self.adapters:
            self.tasks.ensure(("turns", conversation.id), lambda: self._run(conversation.id, steps))

    def has_work(self, id: int) -> bool:
        conversations = self.store.conversations
        return bool(conversations.get(id).cause) or any(m.wakes for m in conversations.mail(id))

    async def _run(self, id: int, steps: Steps) -> None:
        while self.has_work(id):
            conversation = self.store.conversations.get(id)
            voice = self._voice(conversation)
            try:
                self.budget.require_room()
                async with voice.at_work():
                    await self._take_turn(conversation, steps, voice)
            except (JobFailed, OverBudget) as obstacle:
                kept = "The agent can't start. Your message is kept until it can."
                newest = [mail.cause.key for mail in self.store.conversations.mail(id)][-1:]
                voice.say_once(
                    f"kept:{self.store.transcripts.position(id)}:{newest}",
                    f"{kept} {obstacle}" if isinstance(obstacle, JobFailed) else str(obstacle),
                )
                return
            except Exception as error:
                if is_disk_full(error):
                    raise  # The turn goes on when there is room.
                log.exception("A turn in conversation %s failed", id)
                with self.store.transaction():
                    voice.say(_MY_FAULT)
                    self.give_up(id, _MY_FAULT)

    async def _take_turn(self, conversation: Conversation, steps: Steps, voice: Voice) -> None:
        agent = self.store.agents.get(conversation.agent)
        if news := self.memory.record_outside_edits(agent.id, at_a_glance=True):
            self.outbox.say(conversation.place, news)
        with self.supervisor.needed(agent.id, voice.building):
            await self.supervisor.link(agent.id)
            cause = conversation.cause or await self._open_turn(conversation, voice)
            voice.answering = cause.id
            caller = Caller(agent, conversation, cause, voice.doing)
            await Turn(
                self.store,
                steps,
                self.supervisor,
                self.toolbox,
                self.memory,
                voice,
                caller,
                self.on_end,
            ).run()

    def _voice(self, conversation: Conversation) -> Voice:
        adapter = self.adapters[conversation.place.platform]
        if conversation.origin:
            name = self.store.agents.get(conversation.agent).name
            return ChildVoice(self.outbox, adapter, conversation, name)
        waiting = self.store.conversations.mail(conversation.id)
        cause = conversation.cause or _first_waking(waiting)
        if cause.run:
            is_follow_up = self.store.conversations.chain_length(cause) > 1
            return ScheduledVoice(self.outbox, adapter, conversation, cause.run, is_follow_up)
        return Voice(self.outbox, adapter, conversation)

    async def _open_turn(self, conversation: Conversation, voice: Voice) -> Message:
        id = conversation.id
        taken = await self._next_mail(id)
        adapter = self.adapters[conversation.place.platform]
        intake = Intake(adapter, self.memory.workspace(conversation.agent), voice.say)
        joins_thread = conversation.fresh and not conversation.origin
        if conversation.setbacks >= MOST_SETBACKS:  # Reading its files may be what kills the bot.
            joins_thread = False
            if any(mail.cause.attachments and not mail.note for mail in taken):
                voice.say("I kept crashing on the files sent here, so they are set aside.")
            taken = [replace(each, cause=replace(each.cause, attachments=())) for each in taken]
        blocks = await intake.thread_before(taken[0].cause) if joins_thread else []
        for mail in taken:
            blocks += await intake.read(mail)
        cause = [mail for mail in taken if mail.wakes][-1].cause
        with self.store.transaction():
            close_open_calls(self.store, id)
            self.store.transcripts.append(id, "user", blocks)
            self.store.conversations.open_turn(id, cause, taken)
            for mail in taken:
                if not mail.note:
                    self.store.memories.index_chat(id, mail.cause.sender.name, mail.cause.text)
        return cause

    async def _next_mail(self, id: int) -> list[Mail]:
        """A turn serves one person or one schedule, so that all it asks for is theirs."""
        mail = self.store.conversations.mail(id)
        while (
            mail[-1].cause.more_coming
            and 0 < (wait := mail[-1].at + _ALBUM_SECONDS - time.time()) <= _ALBUM_SECONDS
        ):
            await asyncio.sleep(wait)
            mail = self.store.conversations.mail(id)
        first = _first_waking(mail)

        def belongs(each: Mail) -> bool:
            cause = each.cause
            return not each.wakes or (cause.sender.id, cause.run) == (first.sender.id, first.run)

        return list(itertools.takewhile(belongs, mail))


def _first_waking(mail: list[Mail]) -> Message:
    return next(each.cause for each in mail if each.wakes)
