"""Reactions that tell someone that their message was seen, or that it waits its turn."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.domain.chat import Message
from selfwright_bot.domain.events import MessageQueued
from selfwright_bot.domain.feature import Feature
from selfwright_bot.platforms.adapter import Adapter, TryLater, Undeliverable
from selfwright_bot.store.store import Store

DELAY_SECONDS = 0.5  # A quicker answer is its own receipt.


def _gets_one(message: Message) -> bool:
    return message.addressed and bool(message.id) and not (message.joins or message.run)


class Receipts:
    def __init__(self, store: Store, adapters: Mapping[str, Adapter[Any]], tasks: Tasks) -> None:
        self._conversations = store.conversations
        self._adapters = adapters
        self._tasks = tasks
        # Those that are marked so, with their conversation. Some may be from before the start.
        self._queued: dict[Message, int] = {
            pending.cause: conversation.id
            for conversation in store.conversations.with_work()
            if conversation.cause and conversation.place.platform in adapters
            for pending in store.conversations.pending(conversation.id)
            if not pending.note and _gets_one(pending.cause)
        }

    def feature(self) -> Feature:
        return Feature(listeners={MessageQueued: self._arrived}, reconcile=[self._reconcile])

    def _arrived(self, event: MessageQueued) -> None:
        message = event.written
        if message and _gets_one(message):
            mark = partial(self._mark, message, event.conversation.id)
            self._tasks.ensure(("receipt", message.key), mark, lasting=True)

    async def _mark(self, message: Message, conversation: int) -> None:
        await asyncio.sleep(DELAY_SECONDS)
        if not self._conversations.has_work(conversation):
            return
        is_behind = self._conversations.get(conversation).cause is not None
        is_queued = is_behind and message.key in self._waiting(conversation)
        adapter = self._adapters[message.place.platform]
        with suppress(TryLater, Undeliverable):
            await adapter.react(message, "queued" if is_queued else "seen", replaces=False)
            if is_queued:
                self._queued[message] = conversation

    def _reconcile(self) -> None:
        waiting = {key for id in set(self._queued.values()) for key in self._waiting(id)}
        for message in self._queued:
            if message.key not in waiting:
                mark = partial(self._mark_as_taken, message)
                self._tasks.ensure(("receipt", message.key), mark, lasting=True)

    async def _mark_as_taken(self, message: Message) -> None:
        if message in self._queued:
            with suppress(TryLater):
                with suppress(Undeliverable):
                    adapter = self._adapters[message.place.platform]
                    await adapter.react(message, "seen", replaces=True)
                del self._queued[message]

    def _waiting(self, conversation: int) -> set[str]:
        pending = self._conversations.pending(conversation)
        return {each.cause.key for each in pending if not each.note}
