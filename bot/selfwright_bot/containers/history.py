"""Takes edits into the store: merges them, audits those to the instructions, and purges notes."""

import asyncio
import itertools
import posixpath
from collections import defaultdict
from collections.abc import Callable

from selfwright_bot.base.errors import Refused
from selfwright_bot.containers.authors import Edit, id_of
from selfwright_bot.containers.merging import diff, merged
from selfwright_bot.domain.agents import Space
from selfwright_bot.store.memories import MemoryEdit
from selfwright_bot.store.note_copies import Base
from selfwright_bot.store.store import Store
from selfwright_bot.store.texts import digest
from selfwright_memory.notes import INSTRUCTIONS, LARGEST_NOTE, MEMORY, PERSONAL, is_private

CUT = "\n[The file went on, but history keeps only its start.]"


def owner_of(space: Space, path: str) -> Space:
    return space if is_private(path) else space.team


class History:
    def __init__(self, store: Store, is_trusted: Callable[[str], bool]) -> None:
        """The admins are shown edits to the instructions by all whose id is not trusted."""
        self._store = store
        self._memories = store.memories
        self._is_trusted = is_trusted
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # By agent.

    async def take(self, space: Space, edit: Edit, hide: Callable[[str], str]) -> tuple[str, str]:
        """With the agent's lock. Returns the diff if it is to instructions, and any conflict.

        The agent may have copied a server's secret into a note, so that is hidden.
        """
        copies, path, owner = self._store.note_copies, edit.path, owner_of(space, edit.path)
        if (known := copies.base(space, path)).purged:
            return "", ""
        if edit.is_wiped:
            copies.set_base(space, path, Base(), None)
            return "", ""
        ours = edit.text and hide(edit.text) + CUT * edit.is_cut
        last = self._memories.last_edit(owner.agent, owner.audience, path)
        theirs = self._memories.text(owner.agent, path, owner.audience)
        base = theirs if known.edit == last else await self._text_of(owner, known)
        if base and ours == hide(base):
            base = ours
        text, loser, conflict = await _outcome(path, base, ours, theirs)
        if loser is not None:
            spare = self._spare_path(owner, path, loser)
            await self._memories.record(owner.agent, spare, loser, edit.author, owner.audience)
            conflict += f" The version that is not in it is kept as {spare}. Combine the two."
        is_first = any(call.is_the_bots for call in edit.calls)
        if path == INSTRUCTIONS and not is_first and (creator := self._creator(owner.agent, ours)):
            edit.author, is_first = creator, True
        is_shown = path in (INSTRUCTIONS, PERSONAL) and not is_first
        shown = await diff(theirs and hide(theirs), text and hide(text)) if is_shown else ""

        def note_base(id: int | None) -> None:
            new = Base(id or last) if text == ours else Base(text=ours)
            copies.set_base(space, path, new, None if edit.text is None else digest(edit.text))
            if id and not is_first:
                self._account(owner, path, id, edit.author, text)

        await self._memories.record(owner.agent, path, text, edit.author, owner.audience, note_base)
        return shown, conflict

    async def _text_of(self, owner: Space, base: Base) -> str | None:
        edit = base.edit and self._memories.edit(owner.agent, base.edit, owner.audience)
        return (await self._memories.around(edit))[1] if edit else base.text

    def _spare_path(self, owner: Space, path: str, text: str) -> str:
        """The same one again after a crash."""
        folder = f"{MEMORY}/private" if owner.is_private else MEMORY
        stem, suffix = posixpath.splitext(path if "/" in path else f"{folder}/{path}")
        head, name = posixpath.split(stem)
        paths = (f"{head}/{name[:50]}.conflict-{n}{suffix[:10]}" for n in itertools.count(1))
        return next(
            each
            for each in paths
            if self._memories.text(owner.agent, each, owner.audience) in (None, text)
        )

    def _creator(self, agent: str, text: str | None) -> str | None:
        """Who gave it these instructions at its creation, if a crash or a release left them out."""
        if self._memories.last_edit(agent, "", INSTRUCTIONS):
            return None
        subject = f"{agent}, a {self._store.agents.get(agent).role}"
        return self._store.audit.who("agent created", subject, text or "")

    def _account(self, owner: Space, path: str, edit: int, author: str, text: str | None) -> None:
        if path != INSTRUCTIONS:
            return
        if self._store.agents.get(owner.agent).audience:
            self._store.audit.add(author, "instructions edited", "a private agent")
            return
        self._store.audit.add(
            author, "instructions edited", f"{owner.agent}, edit {edit}", text or ""
        )
        if not self._is_trusted(id_of(author)):
            self._store.reviews.add(owner.agent, author, edit)

    async def restore(self, edit: MemoryEdit, author: str) -> None:
        async with self.locks[edit.agent]:
            self._require(edit.agent, edit.id, edit.audience)
            before, _ = await self._memories.around(edit)
            if before and before.endswith(CUT):
                raise Refused(
                    f"Nothing was restored. {edit.path} was over {LARGEST_NOTE // 1024} KB then, "
                    "and history holds only its start. Restore an earlier edit, or use a copy of "
                    "the file."
                )
            await self._put(Space(edit.agent, edit.audience), edit.path, before, author)

    async def revert(
        self, agent: str, edits: list[int], author: str, then: Callable[[], None]
    ) -> None:
        """Takes these edits out of the instructions, and leaves all others."""
        async with self.locks[agent]:
            text = now = self._memories.text(agent, INSTRUCTIONS) or ""
            for id in reversed(edits):
                before, after = await self._memories.around(self._require(agent, id))
                if any(each.endswith(CUT) for each in (before or "", now)):
                    raise Refused(
                        f"The file is or was over {LARGEST_NOTE // 1024} KB. Mend it by hand."
                    )
                if (without := await merged(after or "", before or "", text)) is None:
                    raise Refused(
                        f"A later edit changed the same lines as edit {id}. Have them rewritten, "
                        f"or use /memory restore {edits[0]}, which also drops all later edits."
                    )
                text = without
            await self._put(Space(agent), INSTRUCTIONS, text, author, then)

    def _require(self, agent: str, id: int, audience: str = "") -> MemoryEdit:
        if edit := self._memories.edit(agent, id, audience):
            return edit
        raise Refused(f"Edit {id} has been purged.")

    async def _put(
        self,
        owner: Space,
        path: str,
        text: str | None,
        author: str,
        then: Callable[[], None] = lambda: None,
    ) -> None:
        def account(id: int | None) -> None:
            if id:
                self._account(owner, path, id, author, text)
            then()

        await self._memories.record(owner.agent, path, text, author, owner.audience, account)

    async def purge(self, owner: Space, path: str, author: str) -> None:
        """From the store. Each copy is marked, so that no crash lets one bring it back."""
        agent, audience = owner.agent, owner.audience
        # First, since after a crash the note is the only way to find its quotes.
        await self._store.quotes.blank(
            owner, await self._memories.every_line(agent, path, audience)
        )
        async with self.locks[agent]:
            with self._store.transaction(durable=True):
                self._memories.purge(agent, path, audience)
                self._store.note_copies.mark_purged(owner, path, everywhere=not is_private(path))
                if not (audience or self._store.agents.get(agent).audience):
                    self._store.audit.add(author, "note purged", agent)


async def _outcome(
    path: str, base: str | None, ours: str | None, theirs: str | None
) -> tuple[str | None, str | None, str]:
    """The note's new text, any text that has to be kept beside it, and what to say."""
    if theirs in (base, ours) or ours == base:
        return theirs if ours == base else ours, None, ""
    if ours is None:
        return theirs, None, f"{path} was not deleted, since it has just been changed elsewhere."
    if theirs is None:
        return (
            ours,
            None,
            f"{path} had been deleted elsewhere. It is back, with the edit made here.",
        )
    clash = f"{path} was changed elsewhere at the same time, and the edits could not be merged."
    if ours.endswith(CUT):  # Only the file has all of it.
        return ours, theirs, clash
    both = None if theirs.endswith(CUT) else await merged(base or "", ours, theirs)
    if both is None or len(both.encode()) > LARGEST_NOTE:
        return theirs, ours, clash
    return both, None, ""
