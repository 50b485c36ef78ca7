"""Each agent's memory: the notes in its workspaces, the prompt made from them, and their upkeep."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.containers import catalog
from selfwright_bot.containers.authors import CUT_SHORT, Call, written_by
from selfwright_bot.containers.copies import Copy
from selfwright_bot.containers.history import History
from selfwright_bot.containers.workspaces import Workspaces
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.descriptions import describe_installed
from selfwright_bot.store.memories import MemoryEdit, seen_from
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_memory import document
from selfwright_memory.document import Document
from selfwright_memory.notes import FEW_NOTES, INSTRUCTIONS, PERSONAL
from selfwright_memory.rules import read_rules
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Revision

IDLE_SECONDS = 120
_MOST_NEWS = 5


class Memory:
    def __init__(
        self,
        home: Path,
        workspaces: Workspaces,
        store: Store,
        vault: Vault,
        *,
        team_mode: bool = False,
        is_admin: Callable[[str], bool] = lambda id: False,
    ) -> None:
        self.team_mode = team_mode
        self.workspaces = workspaces
        self._purges = 0
        self._vault = vault
        self._home = home
        self._store = store
        self._history = History(store, lambda id: not team_mode or is_admin(id))
        self._purging = asyncio.Lock()
        self._copies: dict[Space, Copy] = {}
        self._unclaimed: dict[Space, Call] = {}  # News that waits for a turn there.
        for conversation in store.conversations.with_work():
            if cause := conversation.cause:  # The bot stopped in the middle of its turn.
                with self._copy(conversation.space(cause)) as copy:
                    copy.calls.append(Call(CUT_SHORT, has_ended=True))

    def removals(self) -> int:
        """Rises with each purge and each new secret. An earlier prompt may hold what had to go."""
        return self._purges + self._vault.spellings()

    def forget(self, space: Space) -> None:
        """Drop what is cached of a space whose folder and rows are deleted."""
        for cache in (self._copies, self._unclaimed):
            cache.pop(space, None)

    @contextmanager
    def _copy(self, space: Space) -> Iterator[Copy]:
        if space not in self._copies:
            self._copies[space] = Copy(
                space,
                self.workspaces.of(space),
                self._store,
                self._vault,
                self._history,
                lambda: self._unclaimed.setdefault(space, Call("")),
                is_one_of_many=self.team_mode or space.is_private,
            )
        copy = self._copies[space]
        copy.users += 1
        try:
            yield copy
        finally:
            copy.users -= 1
            copy.last_used = time.monotonic()

    def idle(self) -> list[Space]:
        """The private spaces whose notes are held for no good reason."""
        before = time.monotonic() - IDLE_SECONDS
        return [
            space
            for space, copy in self._copies.items()
            if space.is_private and not copy.users and copy.last_used < before
        ]

    async def release(self, space: Space) -> None:
        """After a last look, for what a background process has written."""
        workspace = self.workspaces.of(space)
        if space in self._copies and workspace.exists:
            await self._sync_if_open(space)
        if (copy := self._copies.get(space)) and not copy.users:
            del self._copies[space]
            with suppress(JobFailed):
                if workspace.is_open:
                    await workspace.run(SpaceFiles.release_notes)

    async def prepare(self, space: Space, revision: Revision) -> None:
        workspace = self.workspaces.of(space)
        if space.server:  # It has no notes.
            await workspace.run(SpaceFiles.prepare_server, space.server)
            return
        if space.is_private:
            team = self.workspaces.of(space.team)
            if self.workspaces.shares_team and (team.is_open or not team.can_be_mounted):
                with suppress(JobFailed):  # A private space carries on without the team's node.
                    await self.prepare(space.team, revision)
        if space.is_private or not workspace.is_local:  # Or starter files would pass for edits.
            await self._sync(space)
        await workspace.run(SpaceFiles.prepare)
        composed, _ = await self._compose(space, revision, [])
        await workspace.run(SpaceFiles.publish, str(composed))

    async def require(self, space: Space) -> None:
        """Raises `JobFailed` while its files are known to be out of reach."""
        copy = self._copies.get(space)
        if self.workspaces.of(space).is_down or (copy and copy.is_out_of_reach):
            await self._sync(space)

    async def prompt(self, space: Space, failed_servers: Collection[str]) -> tuple[Document, str]:
        """The system prompt as of now, and a sentence on any instructions that did not fit."""
        down = [f"{name} is down, so you lack its tools" for name in sorted(failed_servers)]
        agents = self._store.agents
        live = agents.live(space.agent).content
        system, overflow = await self._compose(space, live, down)
        names = [server.name for server in agents.get(space.agent).share_of(live).servers]
        # Not among the lists, whose news would lack the warning that comes with these.
        standing = system.standing + catalog.instructions(agents, space.agent, names)
        return Document(standing, system.listing), overflow

    async def _compose(
        self, space: Space, revision: Revision, news: list[str]
    ) -> tuple[Document, str]:
        agent, hide = self._store.agents.get(space.agent), self._vault.hider()
        share = agent.share_of(revision)
        installed, imported = describe_installed(share) + news, share.imported_instructions
        skills = {skill.name: skill.description for skill in revision.skills}
        guide: document.Guide = "team" if self.team_mode else "shared"
        own: dict[str, str] = {}
        if space.is_private:
            guide, own = "private", await self._store.memories.beginnings(space, PERSONAL)
        if agent.role == "builder":
            guide = "builder"

        def compose(notes: Mapping[str, str]) -> tuple[Document, str]:
            rules, trouble = read_rules(self._home)
            if space.is_private:
                notes = {seen_from(space, "", path): text for path, text in notes.items()}
            composed = document.compose(
                notes, installed, guide, own, rules, skills, imported, self.workspaces.shares_team
            )
            hidden = Document(*map(hide, composed))
            return hidden, f"{trouble} {document.overflow(notes, own)}".strip()

        notes = await self._team_notes(space.team)
        if len(notes) + len(own) <= FEW_NOTES:
            return compose(notes)
        return await asyncio.to_thread(compose, notes)

    async def _team_notes(self, team: Space) -> Mapping[str, str]:
        """From its files, which may be ahead of the store. No prompt waits for them to open."""
        if self.workspaces.of(team).is_open:
            with self._copy(team) as copy, suppress(JobFailed):
                return await copy.shown()
        return await self._store.memories.beginnings(team, INSTRUCTIONS)

    @asynccontextmanager
    async def call(self, space: Space, author: str, tool: str, given: Json) -> AsyncIterator[Call]:
        """Around a tool call. Afterwards it has what the chat and the model should be told."""
        with self._copy(space) as copy:
            await self._sync(space)
            copy.calls.append(call := Call(author, written_by(tool, given)))
            try:
                yield call
            except BaseException as error:
                call.author = author if isinstance(error, Refused) else CUT_SHORT
                raise
            finally:
                call.has_ended = True
            with suppress(JobFailed):  # The call has run. Its edits are noticed later.
                await self._sync(space, call)
            if earlier := self._unclaimed.pop(space, None):
                call.news[:0] = earlier.news[-_MOST_NEWS:]
                call.warnings[:0] = earlier.warnings[-_MOST_NEWS:]

    async def record(self, space: Space, author: str) -> None:
        """Add to the history what the bot itself has written there."""
        with self._copy(space) as copy:
            copy.calls.append(call := Call(author, is_the_bots=True, has_ended=True))
            await copy.sync(call)

    async def record_outside_edits(self, space: Space, *, at_a_glance: bool = False) -> str:
        """Returns what to tell the chat, if they touch the instructions.

        A glance, which starts each turn, leaves a private space's files alone.
        """
        with self._copy(space.team) as team:
            is_in_hand = at_a_glance and team.calls and team.is_being_read
            if all(call.has_ended for call in team.calls) and not is_in_hand:
                await self._sync_team(space.team, at_a_glance=at_a_glance)
        copy = self._copies.get(space)
        is_owed = copy and any(call.has_ended for call in copy.calls)
        if space.is_private and (is_owed or not at_a_glance) and self.workspaces.of(space).exists:
            await self._sync_if_open(space)
        if not (waiting := self._unclaimed.get(space)):
            return ""
        news, waiting.news = waiting.news[-_MOST_NEWS:], []
        if not waiting.warnings:
            del self._unclaimed[space]
        return "\n".join(news)

    async def _sync(self, space: Space, call: Call | None = None) -> None:
        with self._copy(space) as copy:
            if space.is_private and not call:
                await self._sync_team(space.team, at_a_glance=True)
            if await copy.sync(call) and space.is_private:
                await self._sync_team(space.team, at_a_glance=True)

    async def _sync_if_open(self, space: Space) -> bool:
        """Files that are closed don't change, and catch up before their next call."""
        with suppress(JobFailed):
            if self.workspaces.of(space).is_open:
                await self._sync(space)
                return True
        return False

    async def _sync_team(self, team: Space, *, at_a_glance: bool) -> None:
        if self.workspaces.of(team).is_open:
            with self._copy(team) as copy, suppress(JobFailed):
                await copy.sync(at_a_glance=at_a_glance)

    async def restore(self, edit: MemoryEdit, author: str) -> None:
        await self._history.restore(edit, author)
        if not await self._sync_if_open(owner := Space(edit.agent, edit.audience)):
            return
        held = self._store.note_copies.base(owner, edit.path).edit
        is_there = self._store.memories.text(edit.agent, edit.path, edit.audience) is not None
        last = self._store.memories.last_edit(edit.agent, edit.audience, edit.path)
        if held != (last if is_there else None):
            raise Refused(
                f"{edit.path} is restored in history, but its file can't be replaced yet. Remove "
                "any link or binary file in its place, or stop the process that is writing to it."
            )

    async def revert(
        self, agent: str, edits: list[int], author: str, then: Callable[[], None]
    ) -> None:
        await self._sync_if_open(Space(agent))
        await self._history.revert(agent, edits, author, then)
        await self._sync_if_open(Space(agent))

    async def purge(self, owner: Space, path: str, author: str) -> int:
        """Returns how many workspaces have yet to be opened, to delete their copy."""
        await self._history.purge(owner, path, author)
        await self.finish_purges(open_them=False)
        marked = self._store.note_copies.spaces_to_purge()
        return sum(each.agent == owner.agent and self._is_closed(each) for each in marked)

    def _is_closed(self, space: Space) -> bool:
        return (workspace := self.workspaces.of(space)).exists and not workspace.is_open

    def can_finish_a_purge(self) -> bool:
        marked = self._store.note_copies.spaces_to_purge()
        return not all(self.workspaces.of(space).is_down for space in marked)

    async def finish_purges(self, *, open_them: bool = True) -> None:
        """The marks on the copies go last, so that after a crash all of this is done again."""
        async with self._purging:
            if spaces := self._store.note_copies.spaces_to_purge():
                await self._store.pruning.erase_deleted()
            for space in spaces:
                if self.workspaces.of(space).is_down or (self._is_closed(space) and not open_them):
                    continue
                is_cached = space in self._copies
                with self._copy(space) as copy, suppress(JobFailed):  # Its mark stays.
                    await copy.drop_purged()
                if not (is_cached or copy.users):
                    self._copies.pop(space, None)
            self._purges += bool(spaces)
