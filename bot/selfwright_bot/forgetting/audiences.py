"""Deletes all of a person or a private channel. After a crash it is simply done again."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from selfwright_bot.base.tasks import Tasks
from selfwright_bot.base.types import Json
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.change import OPEN, OPERATOR, Asker, State
from selfwright_bot.domain.events import AudienceForgotten, Publish
from selfwright_bot.forgetting.causes import empty_causes
from selfwright_bot.forgetting.redaction import messages_in, without
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue
from selfwright_memory.folder import remove_tree
from selfwright_workers.folders import Folders

_WHY = "whoever asked for it is being forgotten"


class AudienceEraser:
    def __init__(
        self,
        store: Store,
        folders: Folders,
        queue: TurnQueue,
        supervisor: Supervisor,
        memory: Memory,
        requests: ChangeRequests,
        outbox: Outbox,
        tasks: Tasks,
        publish: Publish,
    ) -> None:
        self._store = store
        self._folders = folders
        self._queue = queue
        self._supervisor = supervisor
        self._memory = memory
        self._requests = requests
        self._outbox = outbox
        self._tasks = tasks
        self._publish = publish

    async def delete(self, id: str) -> None:
        """Raises `Refused` while a change to an agent of theirs is being applied."""
        store, traces = self._store, self._store.traces
        theirs = traces.private_to(id)

        def is_theirs(asker: Asker) -> bool:
            return asker.conversation in theirs or asker.cause.sender.id == id

        await self._end_work(id, theirs, is_theirs)
        with store.transaction():
            self._publish(AudienceForgotten(id))
        spaces = [Space(agent.id, id) for agent in store.agents.all()]
        known = {each for space in spaces for each in self._supervisor.spaces_of(space.agent)}
        servers = [each for each in known if each.server and each.audience == id]
        await self._supervisor.put_to_sleep([*spaces, *servers], _WHY)
        for agent in store.agents.retired():
            await self._tasks.wait(("dismissal", agent))
        # What was cut short may have left word for them meanwhile.
        theirs = traces.private_to(id)
        await self._end_work(id, theirs, is_theirs)

        for space in spaces:  # Or a half-deleted copy could be read as deletions of team notes.
            self._memory.forget(space)
        await self._delete_files(id, spaces, await traces.sent_files(theirs))
        await store.pruning.forget_retired()
        for key in traces.access_cards(id):
            if card := store.posts.card(key):
                closed = replace(card, facts=(), status="Withdrawn.", open=False, link="")
                self._outbox.show_card(closed)
        await empty_causes(store, self._outbox, id, is_theirs, lambda reason: "")
        for conversation in theirs:
            await asyncio.sleep(0)
            store.transcripts.clear(conversation)
        await traces.delete_audience(id, theirs)
        for space in spaces:
            self._memory.forget(space)
        await self._redact_channels(id)

    async def _end_work(
        self, id: str, theirs: Collection[int], is_theirs: Callable[[Asker], bool]
    ) -> None:
        store = self._store
        with store.transaction():
            for change in store.changes.having(OPEN):
                wanting = [each for each in change.askers if not each.withdrew]
                if wanting and all(map(is_theirs, wanting)) and change.state is not State.APPLYING:
                    self._requests.withdraw(change.id, f", since {_WHY}")
            elsewhere = [
                each.id
                for each in store.conversations.with_work()
                if each.cause and each.cause.sender.id == id
            ]
            waking = store.traces.waking_messages()
            for conversation in (stopped := {*theirs, *elsewhere}):
                self._queue.stop(conversation)
            store.traces.drop_work(id, theirs)
            store.traces.let_wake(waking)  # Other people's, which waited behind theirs.
        for conversation in stopped:
            if not self._queue.has_work(conversation):
                await self._tasks.wait(("turns", conversation))

    async def _delete_files(self, id: str, spaces: list[Space], sent: list[str]) -> None:
        home = self._folders.home
        # A dismissal may have failed, and the rows that tell of it are about to go.
        for space in [*spaces, *map(Space, self._store.agents.retired())]:
            await self._memory.workspaces.remove(space)
        paths = [home / "sent" / name for path in sent if (name := Path(path).parent.name)]
        paths += [home / "history"] * (id == OPERATOR.id)
        for path in paths:
            await asyncio.to_thread(remove_tree, path)

    async def _redact_channels(self, id: str) -> None:
        def edit(blocks: list[Json]) -> list[Json]:
            return without(blocks, (each for who, each in messages_in(blocks) if who == id))

        for conversation in await self._store.traces.spoken_in(id):
            await self._store.transcripts.redact(conversation, edit)
            if not self._queue.has_work(conversation):  # Or the turn does it, as it ends.
                await self._store.transcripts.media.sweep(conversation)
