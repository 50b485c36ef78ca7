"""One space's files of notes, kept level with the store. The team's workspace is a copy too."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping

from selfwright_bot.base.pace import Pace
from selfwright_bot.containers.authors import Call, Edit, attribute
from selfwright_bot.containers.history import CUT, History, owner_of
from selfwright_bot.containers.workspaces import Workspace
from selfwright_bot.domain.agents import Space
from selfwright_bot.store.note_copies import Base, Update
from selfwright_bot.store.store import Store
from selfwright_bot.store.texts import digest
from selfwright_bot.store.vault import Vault
from selfwright_memory.folder import FileRefused
from selfwright_memory.notes import INSTRUCTIONS, MEMORY, PERSONAL, UNREAD, NoteTexts, is_private
from selfwright_memory.space_files import SpaceFiles
from selfwright_memory.workspace import COMPOSED, TEAM_MOUNT
from selfwright_workers.jobs import JobFailed

MOST_DELETIONS = 10
_BATCH = 100
_GLANCE_SECONDS = 0.05
_WIPED = (
    "The team's notes were removed here wholesale, which looks like an accident, so they are put "
    f"back. To delete them for everyone, remove up to {MOST_DELETIONS} at a time, the last one by "
    f"itself. To clear {INSTRUCTIONS}, empty it."
)


class Copy:
    """Edits are noticed by one caller at a time, who then stores them note by note.

    So a turn with one edit does not wait for another's thousands.
    """

    def __init__(
        self,
        space: Space,
        workspace: Workspace,
        store: Store,
        vault: Vault,
        history: History,
        unclaimed: Callable[[], Call],
        *,
        is_one_of_many: bool,
    ) -> None:
        self.calls: list[Call] = []  # Running, or ended since the last look at all files.
        self.users = 0
        self.is_out_of_reach = False  # As of the last `sync`.
        self.last_used = time.monotonic()
        self._space, self._workspace, self._store, self._vault = space, workspace, store, vault
        self._history = history
        self._unclaimed = unclaimed  # Takes the news that is no call's.
        self._is_one_of_many = is_one_of_many
        self._latest = UNREAD
        self._files = asyncio.Lock()
        self._seen: Mapping[str, str] | None = None  # None if only the store can tell.
        self._unfit: Mapping[str, str] = {}  # Files that are left as they are, here and elsewhere.
        self._unstored: dict[str, deque[Edit]] = {}  # By path, oldest first.
        self._level_at = 0  # It has every edit up to this one.
        self._failed = False
        self._glancing: asyncio.Future[NoteTexts] | None = None

    @property
    def is_being_read(self) -> bool:
        return self._files.locked()

    async def shown(self) -> Mapping[str, str]:
        """For a prompt, which does not wait for the thousands of notes of someone else's call."""
        if self._workspace.has_same_notes(self._latest.version):
            return self._latest.texts
        if self._seen is None or not self.calls:
            return (await self._read(at_a_glance=True)).texts
        if not self._glancing or self._glancing.done():
            self._glancing = asyncio.ensure_future(self._read(at_a_glance=True))
            self._glancing.add_done_callback(lambda it: it.cancelled() or it.exception())  # Seen.
        before, glancing = self._seen, self._glancing
        await asyncio.wait([glancing], timeout=_GLANCE_SECONDS)
        return glancing.result().texts if glancing.done() else self._seen or before

    async def _read(self, *, at_a_glance: bool) -> NoteTexts:
        """At a glance, all that a prompt shows is up to date, at a cost that does not grow."""
        known = self._latest
        news = await self._workspace.run(SpaceFiles.notes, known.version, at_a_glance=at_a_glance)
        self._latest = news or known
        return self._latest

    async def sync(self, call: Call | None = None, *, at_a_glance: bool = False) -> bool:
        """Stores what has changed here, and fetches the rest. Tells whether there was an edit."""
        try:
            async with self._files:
                edits = await self._notice(at_a_glance)
            if edits := list(dict.fromkeys([*edits, *(call.edits if call else [])])):
                await self._keep(edits)
            if self._level_at != self._newest():
                # A thread that is placing files can't be cancelled, so the lock must outlast it.
                await asyncio.shield(self._catch_up())
        except BaseException as error:
            self._failed, self.is_out_of_reach = True, isinstance(error, JobFailed)
            raise
        self.is_out_of_reach = False
        return bool(edits)

    async def drop_purged(self) -> None:
        async with self._files:
            await self._recover()

    async def _recover(self) -> None:
        """Finishes what a crash or a purge has left to do."""
        copies, self._seen, self._level_at = self._store.note_copies, None, 0
        if exists := self._workspace.exists:
            await self._settle(copies.intended(self._space))
        for path in copies.purged(self._space):
            self._unstored.pop(path, deque()).clear()
            if exists:
                await self._workspace.run(SpaceFiles.delete, [path, *COMPOSED])
            copies.set_base(self._space, path, Base(), None)

    async def _notice(self, at_a_glance: bool) -> list[Edit]:
        digests: Mapping[str, str] = {}
        if self._seen is None or self._failed:
            self._failed = False
            await self._recover()
            digests = await self._store.note_copies.digests(self._space)
        ended, old_unfit = [call for call in self.calls if call.has_ended], self._unfit
        at_a_glance = at_a_glance and not ended and self._seen is not None
        edits: list[Edit] = []
        now = self._latest
        if not (now.texts is self._seen and self._workspace.has_same_notes(now.version)):
            now = await self._read(at_a_glance=at_a_glance)
        if now.texts is not self._seen:
            self._unfit, edits = await self._compare(digests, now)
            self._seen = now.texts
        # The operator may delete what they like.
        if self._workspace.is_local and not self._space.is_private and not self.calls:
            for edit in edits:
                edit.is_wiped = False
        for edit in edits:
            attribute(edit, self.calls, self._space)
            for call in edit.calls:
                call.edits.append(edit)
            self._unstored.setdefault(edit.path, deque()).append(edit)
        if wiped := next((edit for edit in edits if edit.is_wiped), None):
            self._warn(wiped, _WIPED)
        for path in sorted(self._unfit.keys() - old_unfit.keys())[:MOST_DELETIONS]:
            attribute(unfit := Edit(path, None), self.calls, self._space)
            where = "it stays here" if self._space.is_private else f"they find it in {TEAM_MOUNT}"
            self._warn(unfit, f"{path} {self._unfit[path]}, so other spaces get no copy: {where}.")
        self.calls = [call for call in self.calls if call not in ended]
        return edits

    async def _compare(
        self, digests: Mapping[str, str], notes: NoteTexts
    ) -> tuple[Mapping[str, str], list[Edit]]:
        """The unfit files, and the edits."""
        before, now = digests if self._seen is None else self._seen, notes.texts
        unfit, changed = await asyncio.to_thread(self._changed, before, notes)
        there, missing = {MEMORY}, [path for path in changed if path not in now]
        if missing and (self._is_one_of_many or not self._workspace.is_local):
            # A file that is there but was not read is not a deleted one.
            there = set(await self._workspace.run(SpaceFiles.existing, [MEMORY, *missing]))
        is_lost = not (self._workspace.is_local or self.calls or MEMORY in there)  # A new volume.

        def edits() -> list[Edit]:
            paths = (path for path in changed if path in now or path not in there)
            found = [Edit(path, now.get(path), path in notes.cut) for path in paths]
            if self._is_one_of_many:
                _mark_wiped(found, before, now, has_folder=MEMORY in there)
            for edit in found:
                edit.is_wiped |= is_lost and edit.text is None
            return found

        return unfit, await asyncio.to_thread(edits) if changed else []

    def _changed(
        self, before: Mapping[str, str], notes: NoteTexts
    ) -> tuple[Mapping[str, str], list[str]]:
        """For a thread: the unfit files, and the paths that differ, the instructions last."""
        now, unfit = notes.texts, {}
        if self._seen is None:
            changed = {path for path in now if before.get(path) != digest(now[path])}
        else:
            changed = {path for path in now if before.get(path) != now[path]}
        changed |= before.keys() - now.keys()
        if INSTRUCTIONS not in before and now.get(INSTRUCTIONS) == "":
            changed.discard(INSTRUCTIONS)  # The empty starter file is nobody's edit.
        if self._is_one_of_many:
            unfit = {path: why for path, why in notes.unfit.items() if not is_private(path)}
            changed |= self._unfit.keys() - unfit.keys()
            if self._space.is_private:
                changed -= unfit.keys()
        return unfit, sorted(changed, key=lambda path: (path == INSTRUCTIONS, path))

    async def _keep(self, edits: list[Edit]) -> None:
        pace, hide = Pace(), self._vault.hider()
        try:
            for edit in edits:
                await pace.rest()
                async with self._history.locks[self._space.agent]:
                    line = self._unstored.get(edit.path, deque())
                    while edit in line:
                        first = line[0]
                        self._tell(first, *await self._history.take(self._space, first, hide))
                        if first in line:  # Unless its own caller has given up.
                            line.remove(first)
        finally:
            for edit in edits:
                # Asked first, since a failed `remove` prints the edit, with all of its call's.
                if edit in (line := self._unstored.get(edit.path, deque())):
                    line.remove(edit)
                if not line:
                    self._unstored.pop(edit.path, None)

    def _tell(self, edit: Edit, diff: str, conflict: str) -> None:
        if conflict or edit.is_wiped:  # It lacks a version that it has been offered before.
            self._level_at = -1
        if conflict:
            self._warn(edit, conflict)
        if diff:
            what = "Your personal" if edit.path == PERSONAL else "The standing"
            for call in edit.calls or [self._unclaimed()]:
                how = "changed" if call.author == edit.author else f"were changed by {edit.author}"
                call.news.append(f"{what} instructions {how}:\n{diff}")

    def _warn(self, edit: Edit, text: str) -> None:
        for call in edit.calls or [self._unclaimed()]:
            call.warnings.append(text)

    def _newest(self) -> int:
        last_edit = self._store.memories.last_edit
        return max(last_edit(self._space.agent, each) for each in {"", self._space.audience})

    async def _catch_up(self) -> None:
        async with self._files:
            if self._seen is None or self._failed:
                return
            since, newest, busy = self._level_at, self._newest(), set(self._unstored)
            self._level_at = newest
            try:
                updates = await self._store.note_copies.updates(self._space, since)
                due = [each for each in updates if self._is_due(each)]
                ready = [each for each in due if each.path not in busy and not self._is_held(each)]
                placed = 0
                for start in range(0, len(ready), _BATCH):
                    placed += await self._place(ready[start : start + _BATCH])
            except FileRefused as refusal:
                self._unclaimed().warnings[:] = [f"The notes here are out of date. {refusal}"]
                self._level_at = min(self._level_at, since)
            except BaseException:
                self._failed = True
                raise
            else:
                if placed < len(due):
                    self._level_at = min(self._level_at, since)

    def _is_due(self, update: Update) -> bool:
        is_ours = owner_of(self._space, update.path).audience == update.audience
        is_cut = bool(update.text and update.text.endswith(CUT))
        return is_ours and (
            not is_cut
            or (update.is_held and not is_private(update.path) and self._space.is_private)
        )

    def _is_held(self, update: Update) -> bool:
        return self._space.is_private and update.path in self._unfit

    async def _place(self, updates: list[Update]) -> int:
        """A note that has grown too large leaves the copy, which would otherwise pass for it."""
        seen, copies = dict(self._seen or {}), self._store.note_copies
        texts = {
            u.path: None if u.text is None or u.text.endswith(CUT) else u.text for u in updates
        }

        digests = await asyncio.to_thread(
            lambda: {path: digest(text) for path, text in texts.items() if text is not None}
        )
        await self._workspace.run(SpaceFiles.stage_notes, texts)
        with self._store.transaction():
            paths = [u.path for u in updates if copies.intend(self._space, u, digests.get(u.path))]
        deleted = [path for path in paths if texts[path] is None]
        expected = {path: seen.get(path) for path in paths}
        reported = await self._workspace.run(SpaceFiles.place_notes, expected, deleted)
        placed = set(reported) & set(paths)
        await self._settle(paths)
        for path in placed:
            if (text := texts[path]) is None:
                seen.pop(path, None)
            else:
                seen[path] = text
        self._seen = seen
        return len(placed)

    async def _settle(self, paths: list[str]) -> None:
        waiting = set(await self._workspace.run(SpaceFiles.unplaced_notes, paths))
        with self._store.transaction():
            for path in paths:
                self._store.note_copies.settle(self._space, path, done=path not in waiting)
        await self._workspace.run(SpaceFiles.clear_staged_notes)


def _mark_wiped(
    edits: list[Edit], before: Mapping[str, str], now: Mapping[str, str], *, has_folder: bool
) -> None:
    """A note that was only moved is not gone."""
    gone = [e for e in edits if e.text is None and e.path in before and not is_private(e.path)]
    if not gone:
        return
    arrived = {edit.text for edit in edits if edit.text and not is_private(edit.path)}
    arrived |= {digest(text) for text in arrived}
    gone = [edit for edit in gone if before[edit.path] not in arrived]
    notes = [edit for edit in gone if edit.path != INSTRUCTIONS]
    is_bare = all(path == INSTRUCTIONS or is_private(path) for path in now)
    is_wipe = len(notes) > (1 if is_bare else MOST_DELETIONS) or not has_folder
    for edit in gone:
        edit.is_wiped = is_wipe or edit.path == INSTRUCTIONS
