"""/memory, with which people see, take back and purge what was written to an agent's notes."""

import posixpath
import re
from datetime import UTC, datetime

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.commands import number
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.authors import id_of
from selfwright_bot.containers.history import owner_of
from selfwright_bot.containers.memory import Memory
from selfwright_bot.containers.merging import diff
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.feature import Invocation
from selfwright_bot.store.memories import MemoryEdit, seen_from
from selfwright_bot.store.store import Store
from selfwright_memory.workspace import MOUNT, TEAM_MOUNT

_LISTED_EDITS = 10
_MEMORY = "/memory N shows an edit, and /memory restore N puts its file back as it was before."
_LATER = " Copies in sleeping spaces go within minutes, or when their machine is back."
_PURGE = "/memory purge takes an edit's number, or a note's path, such as memory/team.md."


class MemoryCommand:
    def __init__(self, store: Store, memory: Memory, outbox: Outbox) -> None:
        self._store = store
        self._memory = memory
        self._outbox = outbox

    async def run(self, call: Invocation) -> str:
        space, memories = call.conversation.space(), self._store.memories
        if news := await self._memory.record_outside_edits(space):
            self._outbox.answer(call.message.place, news)
        match call.words:
            case []:
                recent = reversed(memories.recent(space.agent, _LISTED_EDITS, space.audience))
                lines = [_headline(space, edit) for edit in recent]
                return "\n".join([*lines, _MEMORY]) if lines else "Memory has not been edited yet."
            case ["restore", *words]:
                return await self._restore(call, self._edit(space, words))
            case ["purge", *words]:
                return await self._purge(call, words)
        edit = self._edit(space, call.words)
        return f"{_headline(space, edit)}\n{await diff(*await memories.around(edit))}"

    def _edit(self, space: Space, words: list[str]) -> MemoryEdit:
        id = number(" ".join(words), _MEMORY)
        if edit := self._store.memories.edit(space.agent, id, space.audience):
            return edit
        raise Refused(f"There is no edit {id}. /memory lists the recent ones.")

    def _is_theirs(self, call: Invocation, audience: str) -> bool:
        return bool(audience or self._store.agents.get(call.conversation.agent).audience)

    async def _restore(self, call: Invocation, edit: MemoryEdit) -> str:
        sender = call.message.sender
        if self._memory.team_mode and not (call.by_admin or self._is_theirs(call, edit.audience)):
            if id_of(edit.author) != sender.id:
                raise Refused("Only an admin can restore another person's edit.")
            if any(
                id_of(each) != sender.id for each in await self._store.memories.later_authors(edit)
            ):
                raise Refused(
                    f"Someone else has edited {edit.path} since, and only an admin can take that "
                    "back. Ask me to remove your lines instead."
                )
        await self._memory.restore(edit, str(sender))
        path = seen_from(call.conversation.space(), edit.audience, edit.path)
        done = f"I put {path} back as it was before edit {edit.id}."
        if edit.kind == "created":
            done = f"I deleted {path}, since edit {edit.id} created it."
        return f"{done} If that was a mistake, send /memory and restore the newest edit."

    async def _purge(self, call: Invocation, words: list[str]) -> str:
        space, memories = call.conversation.space(), self._store.memories
        is_confirmed = len(words) > 1 and words[-1].lower() == "confirm"
        if not (named := " ".join(words[: len(words) - is_confirmed])):
            raise Refused(_PURGE)
        if re.fullmatch(r"#?[0-9]+", named):
            edit = self._edit(space, [named])
            owner, path = Space(edit.agent, edit.audience), edit.path
        else:
            path = posixpath.normpath(named.strip("`")).removeprefix(f"{MOUNT}/")
            owner = space.team if path.startswith(f"{TEAM_MOUNT}/") else owner_of(space, path)
            path = path.removeprefix(f"{TEAM_MOUNT}/")
            if not memories.last_edit(owner.agent, owner.audience, path):
                raise Refused(f"History has no such note. {_PURGE}")
        if not (call.by_admin or self._is_theirs(call, owner.audience)):
            raise Refused("Only an admin can purge one of the team's notes.")
        shown = seen_from(space, owner.audience, path)
        if not is_confirmed:
            return (
                f"This deletes {shown} for good, with all its earlier versions, and blanks its "
                "lines in my record of conversations. Backups and the chat itself keep what they "
                f"have. To go on, send: /memory purge {named} confirm"
            )
        closed = await self._memory.purge(owner, path, str(call.message.sender))
        return f"{shown} and its history are purged." + _LATER * bool(closed)


def _headline(viewer: Space, edit: MemoryEdit) -> str:
    when = datetime.fromtimestamp(edit.at, UTC).strftime("%Y-%m-%d %H:%M UTC")
    path = seen_from(viewer, edit.audience, edit.path)
    return f"{edit.id}. {path} {edit.kind}, {when}, prompted by {edit.author}"
