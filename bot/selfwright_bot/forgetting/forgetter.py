"""Stores each forgetting, and then sees it through."""

import asyncio
import logging
import time
from functools import partial

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import Person
from selfwright_bot.forgetting import words
from selfwright_bot.forgetting.audiences import AudienceEraser
from selfwright_bot.forgetting.messages import MessageEraser
from selfwright_bot.store.forgettings import Forgetting
from selfwright_bot.store.store import Store

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60


class Forgetter:
    def __init__(
        self,
        store: Store,
        audiences: AudienceEraser,
        messages: MessageEraser,
        outbox: Outbox,
        tasks: Tasks,
    ) -> None:
        self._store = store
        self._audiences = audiences
        self._messages = messages
        self._outbox = outbox
        self._tasks = tasks
        self._deleting = asyncio.Lock()
        self._retry_at: dict[int, float] = {}

    def begin(self, subject: str, conversation: int | None, by: Person, tell: int | None) -> int:
        """With a conversation, the subject is the key of a message there."""
        store = self._store
        with store.transaction(durable=True):
            id = store.forgettings.add(subject, conversation, tell)
            store.audit.add(by.id, "purged message" if conversation else "forgot", subject)
            if not conversation:
                store.traces.drop_arrivals(subject)
        self.reconcile()
        return id

    async def finished(self, id: int) -> None:
        await self._tasks.wait(("forgetting", id))
        if any(each.id == id for each in self._store.forgettings.all()):
            raise Refused(words.UNFINISHED)

    def reconcile(self) -> None:
        for each in self._store.forgettings.all():
            key = ("forgetting", each.id)
            if (
                not self._tasks.is_running(key)
                and self._retry_at.get(each.id, 0) < time.monotonic()
            ):
                self._tasks.ensure(key, partial(self._carry_out, each))

    async def _carry_out(self, forgetting: Forgetting) -> None:
        store = self._store
        if forgetting not in store.forgettings.all():  # Its transaction has failed.
            return
        try:
            if not forgetting.deleted:
                await self._delete(forgetting)
                store.forgettings.mark_deleted(forgetting.id)
            await store.pruning.erase_deleted()
        except Exception:
            self._retry_at[forgetting.id] = time.monotonic() + _RETRY_SECONDS
            self._tell(forgetting, words.UNFINISHED, "unfinished")
            raise
        with store.transaction(durable=True):
            store.forgettings.remove(forgetting.id)
            done = words.PURGED if forgetting.conversation else words.forgotten(forgetting.subject)
            self._tell(forgetting, done, "done")

    async def _delete(self, forgetting: Forgetting) -> None:
        """A refusal usually passes soon, as when a change to their agent is being applied."""
        pause, logged = 1, ""
        while True:
            try:
                async with self._deleting:
                    if forgetting.conversation:
                        return await self._messages.delete(
                            forgetting.subject, forgetting.conversation
                        )
                    return await self._audiences.delete(forgetting.subject)
            except Refused as refusal:
                if str(refusal) != logged:
                    logged = str(refusal)
                    log.warning("Forgetting %s has to wait. %s", forgetting.id, logged)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _RETRY_SECONDS)

    def _tell(self, forgetting: Forgetting, text: str, news: str) -> None:
        if forgetting.tell:
            place = self._store.conversations.get(forgetting.tell).place
            self._outbox.say(place, text, once=f"forgetting:{forgetting.id}:{news}")
