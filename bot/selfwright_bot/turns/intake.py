"""Moves a conversation's waiting messages into its transcript: to open a turn, or to join one."""

import itertools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from selfwright_bot.base.types import Json
from selfwright_bot.containers.frames import Interrupted, ToolResult
from selfwright_bot.domain.agents import Conversation
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.text import mended
from selfwright_bot.store.conversations import PendingMessage
from selfwright_bot.store.store import Store
from selfwright_bot.turns.reader import MessageReader, with_speech
from selfwright_bot.turns.toolbox import result_block

MOST_INTERRUPTIONS = 5
_NEXT_PART_SECONDS = 1.0

Choose = Callable[[list[PendingMessage]], list[PendingMessage]]


def close_open_calls(store: Store, conversation: int, result: ToolResult | None = None) -> None:
    """A call that may have begun is never run again by itself."""
    ids = store.transcripts.open_calls(conversation)
    results = [result_block(id, result or Interrupted()) for id in ids]
    store.transcripts.append(conversation, "user", results)


def first_waking(pending: list[PendingMessage]) -> Message:
    return next(each.cause for each in pending if each.wakes)


def joining(cause: Message, pending: list[PendingMessage]) -> list[PendingMessage]:
    """What the person of an open turn has written since, whatever else waits before it.

    A child agent's turn takes none, since all that reaches its conversation is a note.
    """
    written = [each for each in pending if each.wakes and not each.note]
    return [] if cause.run else [e for e in written if e.cause.sender.id == cause.sender.id]


def _opening(pending: list[PendingMessage]) -> list[PendingMessage]:
    """A turn serves one person or one schedule, so that all it asks for is theirs."""
    first = first_waking(pending)

    def belongs(each: PendingMessage) -> bool:
        cause = each.cause
        return not each.wakes or (cause.sender.id, cause.run) == (first.sender.id, first.run)

    return list(itertools.takewhile(belongs, pending))


@dataclass
class Intake:
    store: Store
    conversation: Conversation
    reader: MessageReader
    tell: Callable[[str], None]
    sleep: Callable[[float], Awaitable[None]]  # A new message ends it early.

    async def open_turn(self) -> Message:
        """Returns the turn's cause."""
        conversation, taken = self.conversation, await self._waiting(_opening)
        is_new = conversation.fresh and not self.store.transcripts.position(conversation.id)
        joins_thread = is_new and not conversation.origin
        # Reading its files may be what kills the bot.
        if conversation.interruptions >= MOST_INTERRUPTIONS:
            joins_thread = False
            if any(pending.cause.attachments and not pending.note for pending in taken):
                self.tell("I kept crashing on the files sent here, so they are set aside.")
            taken = [replace(each, cause=replace(each.cause, attachments=())) for each in taken]
        before = await self.reader.thread_before(taken[0].cause) if joins_thread else []
        return await self._take(taken, before, addressed=False)

    def has_more(self, cause: Message) -> bool:
        return bool(joining(cause, self.store.conversations.pending(self.conversation.id)))

    async def catch_up(self, cause: Message) -> Message:
        """Returns the open turn's cause, which is now its person's latest message."""
        while taken := await self._waiting(partial(joining, cause)):
            cause = await self._take(taken, [], addressed=cause.addressed)
        return cause

    async def _waiting(self, choose: Choose) -> list[PendingMessage]:
        while chosen := choose(self.store.conversations.pending(self.conversation.id)):
            wait = chosen[-1].at + _NEXT_PART_SECONDS - time.time()
            if not (chosen[-1].cause.more_coming and 0 < wait <= _NEXT_PART_SECONDS):
                break
            await self.sleep(wait)
        return chosen

    async def _take(
        self, taken: list[PendingMessage], blocks: list[Json], *, addressed: bool
    ) -> Message:
        """In one transaction, so that after a crash each is either waiting or stored."""
        store, id = self.store, self.conversation.id
        read = [mended(await self.reader.read(pending)) for pending in taken]
        blocks = await store.transcripts.media.put(id, [*mended(blocks), *itertools.chain(*read)])
        causes = [pending.cause for pending in taken if pending.wakes]
        cause = replace(causes[-1], addressed=addressed or any(each.addressed for each in causes))
        with store.transaction():
            close_open_calls(store, id)
            store.transcripts.append(id, "user", blocks)
            store.conversations.open_turn(id, cause, taken)
            for pending, its_blocks in zip(taken, read, strict=True):
                if not pending.note:
                    store.said.add(id, with_speech(pending.cause, its_blocks))
        return cause
