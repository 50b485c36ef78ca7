"""Deletes one message, with the turn that answered it. After a crash it is simply done again."""

import asyncio
import math
from functools import partial
from pathlib import Path

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.domain.agents import Conversation
from selfwright_bot.forgetting import redaction
from selfwright_bot.forgetting.causes import empty_causes
from selfwright_bot.store.forgettings import Said
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue
from selfwright_memory.space_files import SpaceFiles


class MessageEraser:
    def __init__(
        self,
        store: Store,
        home: Path,
        queue: TurnQueue,
        memory: Memory,
        outbox: Outbox,
        tasks: Tasks,
    ) -> None:
        self._store = store
        self._history = home / "history"
        self._queue = queue
        self._memory = memory
        self._outbox = outbox
        self._tasks = tasks

    async def delete(self, key: str, conversation: int) -> None:
        store, id = self._store, key.split(":", 2)[2]
        here = store.conversations.get(conversation)
        await self._end_its_turn(here, key)
        store.traces.drop_pending(conversation, id)
        # These go last, since after a crash they are what tells us its words.
        versions = store.said.of(key)
        remove = redaction.remover(map(store.said.text, versions))
        for said in versions:
            await self._delete_uploads(here, said)
            await store.traces.delete_answer(said, store.transcripts.end_of_turn(*_at(said)))

        family = self._family(conversation)
        since = min((said.at for said in versions), default=math.inf)
        await store.traces.delete_activity(key, family, since)
        await store.traces.rewrite_copies(family, remove, but=[each.words for each in versions])
        edit = partial(redaction.edited_document, edit=remove, message=id)
        await store.traces.rewrite_documents(family, edit)
        await empty_causes(store, self._outbox, key, lambda asker: asker.cause.key == key, remove)
        if here.place.platform == "terminal":
            await asyncio.to_thread(self._history.unlink, missing_ok=True)
        for member in family:
            await store.transcripts.redact(member, partial(redaction.edited, edit=remove))
        await store.transcripts.forget_thinking(conversation)
        with store.transaction():
            for said in reversed(versions):
                blocks, own = store.transcripts.entry(*_at(said)), self._blocks_of(said)
                if own:
                    store.transcripts.cut_turn(*_at(said), redaction.without(blocks, [own]))
                store.traces.delete_said(said)
        if not self._queue.has_work(conversation):  # Or the turn does it, as it ends.
            await store.transcripts.media.sweep(conversation)

    async def _end_its_turn(self, here: Conversation, key: str) -> None:
        """A later turn goes on, and so do the messages that wait."""
        store, position = self._store, self._store.transcripts.position(here.id)
        ends = (store.transcripts.end_of_turn(*_at(said)) for said in store.said.of(key))
        is_answered = here.cause and (here.cause.key == key or any(end > position for end in ends))
        waiting = store.conversations.pending(here.id)
        if is_answered or (not here.cause and any(each.cause.key == key for each in waiting)):
            with store.transaction():
                self._queue.stop(here.id)
            await self._tasks.wait(("turns", here.id))
            store.traces.let_wake([each.id for each in waiting if each.wakes])

    def _blocks_of(self, said: Said) -> range:
        """Empty once the transcript has been shortened or cleared."""
        found = redaction.messages_in(self._store.transcripts.entry(*_at(said)))
        number = self._store.said.place_in_entry(said)
        return found[number][1] if number < len(found) else range(0)

    async def _delete_uploads(self, here: Conversation, said: Said) -> None:
        blocks = self._store.transcripts.entry(*_at(said))
        workspace = self._memory.workspaces.of(here.space())
        for path, size in redaction.uploads_in([blocks[each] for each in self._blocks_of(said)]):
            await workspace.run(SpaceFiles.delete_upload, path, size)

    def _family(self, conversation: int) -> list[int]:
        branches = self._store.conversations.branches(conversation)
        return [conversation, *(id for each in branches for id in self._family(each.id))]


def _at(said: Said) -> tuple[int, int]:
    return said.conversation, said.entry
