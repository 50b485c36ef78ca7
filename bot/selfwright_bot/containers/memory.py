"""Each agent's memory: its workspace on the host, the prompt made from it, and its history."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from selfwright_bot.base.compute import compute
from selfwright_bot.base.errors import Refused
from selfwright_bot.base.pace import Pace
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.diffs import hunks, lines_of
from selfwright_bot.domain.edits import describe_installed
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_memory import document
from selfwright_memory.folder import FileRefused, Folder, require_room
from selfwright_memory.notes import INSTRUCTIONS, LARGEST_NOTE
from selfwright_memory.workspace import Workspace
from selfwright_workers.folders import Folders, agent_owner
from selfwright_workers.revision import Revision

_OUTSIDER = "someone outside the chat, or a background process"
_CUT_SHORT = "a turn that was cut short, or by hand after it"
_LONGEST_DIFF = 3000
_CUT = "\n[The file went on, but history keeps only its start.]"


@dataclass(eq=False)
class _Edit:
    path: str
    text: str | None  # None if it was deleted.
    author: str = ""
    diff: str = ""  # Of the instructions alone, once it is stored.


@dataclass
class _Recording:
    """One agent's. Edits are noticed by one caller at a time, who then stores them note by note.

    So a turn with one edit does not wait for another's thousands.
    """

    seen: Mapping[str, str] | None = None
    unstored: dict[str, deque[_Edit]] = field(default_factory=dict)  # By path, oldest first.
    noticing: asyncio.Lock = field(default_factory=asyncio.Lock)
    storing: asyncio.Lock = field(default_factory=asyncio.Lock)
    calls: int = 0
    failed: bool = False  # Some of what was seen has not been stored.
    cut_short: bool = False  # A call ended, and its edits were not recorded.


class Memory:
    def __init__(self, folders: Folders, store: Store, vault: Vault) -> None:
        self._vault = vault
        self._folders = folders
        self._store = store
        self._workspaces: dict[Space, Workspace] = {}
        self._recordings: defaultdict[str, _Recording] = defaultdict(_Recording)
        for conversation in store.conversations.with_work():
            if conversation.cause:  # The bot stopped in the middle of its turn.
                self._recordings[conversation.agent].cut_short = True

    def workspace(self, space: Space) -> Workspace:
        if space not in self._workspaces:
            folder = Folder(self._folders.workspace(space.agent, space.folder), agent_owner())
            self._workspaces[space] = Workspace(folder)
        return self._workspaces[space]

    def forget(self, space: Space) -> None:
        """Drop what is cached of a space whose folder and rows are deleted."""
        self._workspaces.pop(space, None)

    async def prepare(self, space: Space, revision: Revision) -> None:
        if space.is_private:
            await self.prepare(space.team, revision)
        workspace, compose = self.workspace(space), self._composer(space.agent, revision, [])

        def lay_out() -> None:
            workspace.prepare()
            workspace.publish(compose(workspace.notes.read()))

        await asyncio.to_thread(lay_out)

    async def prompt(self, space: Space, failed_servers: Collection[str]) -> tuple[str, str]:
        """The system prompt as of now, and a sentence on any instructions that did not fit."""
        agent = space.agent
        workspace, live = self.workspace(Space(agent)), self._store.agents.live(agent).content
        down = [f"{name} is down, so you lack its tools" for name in sorted(failed_servers)]
        compose = self._composer(agent, live, down)

        def read() -> tuple[str, str]:
            notes = _glance(workspace)
            return compose(notes), document.overflow(notes)

        return await asyncio.to_thread(read)

    def _composer(
        self, id: str, revision: Revision, news: list[str]
    ) -> Callable[[Mapping[str, str]], str]:
        """For a thread, which may not use the store."""
        agent, hide = self._store.agents.get(id), self._vault.hider()
        installed = describe_installed(agent.share_of(revision)) + news
        builder = agent.role == "builder"
        return lambda notes: hide(document.compose(notes, installed, builder=builder))

    @contextmanager
    def in_a_call(self, space: Space) -> Iterator[None]:
        """Meanwhile no edit counts as an outsider's, since it may be that call's."""
        agent = space.agent
        recording = self._recordings[agent]
        recording.calls += 1
        try:
            yield
        except BaseException as error:
            recording.cut_short |= not isinstance(error, Refused)
            raise
        finally:
            recording.calls -= 1

    async def record_outside_edits(self, space: Space, *, at_a_glance: bool = False) -> str:
        """Returns what to tell the chat, if they touch the instructions."""
        agent = space.agent
        recording = self._recordings[agent]
        if recording.calls:
            return ""
        async with recording.noticing:
            cut_short = recording.cut_short
            now, edits = await self._notice(agent, at_a_glance and not cut_short)
            if recording.calls or recording.cut_short != cut_short:  # A call began meanwhile.
                return ""
            recording.seen, recording.cut_short = now, False
        author = _CUT_SHORT if cut_short else _OUTSIDER
        creator = self._creator(agent, edits)
        for edit in edits:
            edit.author = creator if creator and edit.path == INSTRUCTIONS else author
        shown = await self._keep(agent, edits)
        news = f"The standing instructions were changed by {author}:\n{shown}"
        return news if shown and not creator else ""

    def _creator(self, agent: str, edits: list[_Edit]) -> str | None:
        """Who gave it these instructions at its creation, if a crash or a release left them out."""
        if not edits or edits[-1].path != INSTRUCTIONS or self._store.memories.recent(agent, 1):
            return None
        subject = f"{agent}, a {self._store.agents.get(agent).role}"
        return self._store.audit.who("agent created", subject, edits[-1].text or "")

    async def record(self, space: Space, author: str) -> str:
        """Add what has changed to the history. Returns the diff of the instructions, if any."""
        agent = space.agent
        recording = self._recordings[agent]
        with self.in_a_call(Space(agent)):
            async with recording.noticing:
                recording.seen, edits = await self._notice(agent, at_a_glance=False)
            for edit in edits:
                edit.author = author
            return await self._keep(agent, edits)

    async def _notice(self, agent: str, at_a_glance: bool) -> tuple[Mapping[str, str], list[_Edit]]:
        """The notes, and how they differ from those last seen. The instructions come last."""
        workspace, recording = self.workspace(Space(agent)), self._recordings[agent]
        if recording.failed:
            recording.seen, recording.failed = None, False
        seen = recording.seen
        stored = await self._store.memories.latest(agent) if seen is None else {}

        def compare() -> tuple[Mapping[str, str], list[_Edit]]:
            before = seen or {path: text.removesuffix(_CUT) for path, text in stored.items()}
            now = _glance(workspace) if at_a_glance else workspace.notes.read()
            if now is before:
                return now, []
            if INSTRUCTIONS not in before and now.get(INSTRUCTIONS) == "":
                before = {**before, INSTRUCTIONS: ""}  # The empty starter file is nobody's edit.
            changed = [path for path in {*before, *now} if before.get(path) != now.get(path)]
            return now, [
                _Edit(path, now[path] + _cut_mark(workspace.folder, path) if path in now else None)
                for path in sorted(changed, key=lambda path: (path == INSTRUCTIONS, path))
            ]

        return await asyncio.to_thread(compare)

    async def _keep(self, agent: str, edits: list[_Edit]) -> str:
        """Call it before any other `await`, so that a note's edits line up as they were noticed."""
        if not edits:
            return ""
        recording, pace = self._recordings[agent], Pace()
        hide = self._vault.hider()  # The agent may have copied a server's secret into a note.
        for edit in edits:
            recording.unstored.setdefault(edit.path, deque()).append(edit)
        try:
            for edit in edits:
                await pace.rest()
                async with recording.storing:
                    line = recording.unstored.get(edit.path, deque())
                    while edit in line:
                        await self._store_edit(agent, first := line[0], hide)
                        with suppress(ValueError):  # Its own caller has given up.
                            line.remove(first)
        except BaseException:
            recording.failed = True
            raise
        finally:
            for edit in edits:
                with suppress(KeyError, ValueError):
                    recording.unstored[edit.path].remove(edit)
                if not recording.unstored.get(edit.path):
                    recording.unstored.pop(edit.path, None)
        return edits[-1].diff

    async def _store_edit(self, agent: str, edit: _Edit, hide: Callable[[str], str]) -> None:
        memories, text = self._store.memories, edit.text and hide(edit.text)
        if edit.path == INSTRUCTIONS:
            old = memories.text(agent, INSTRUCTIONS)
            edit.diff = await diff(old and hide(old), text)
        await memories.record(agent, edit.path, text, edit.author)

    async def put_back(self, agent: str, path: str, content: str | None, author: str) -> None:
        if content and content.endswith(_CUT):
            raise Refused(
                f"Nothing was restored. {path} was over {LARGEST_NOTE // 1024} KB then, and "
                "history holds only its start. Restore an earlier edit, or use a copy of the file."
            )
        with self.in_a_call(Space(agent)):
            await asyncio.to_thread(_put_back, self.workspace(Space(agent)).folder, path, content)
        await self.record(Space(agent), author)


def _glance(workspace: Workspace) -> Mapping[str, str]:
    """All that a prompt shows is up to date, at a cost that does not grow with memory."""
    return workspace.notes.glance(document.indexed(workspace.notes.latest))


def _cut_mark(folder: Folder, path: str) -> str:
    status = folder.walk(path, 1).get(path)
    return _CUT if status and status.st_size > LARGEST_NOTE else ""


def _put_back(folder: Folder, path: str, content: str | None) -> None:
    try:
        if content is not None:
            require_room(folder.root, len(data := content.encode()))
            folder.write(path, data)
        elif folder.exists(path):
            folder.delete(path)
    except FileRefused as refusal:
        raise Refused(f"Nothing was restored. {refusal}") from None


async def diff(before: str | None, after: str | None) -> str:
    """The changed lines alone, for a chat."""
    old, new = before or "", after or ""
    return await compute(_diff, old, new, size=len(old) + len(new))


def _diff(before: str, after: str) -> str:
    old, new = ("".join(f"{line}\n" for line in text.splitlines()) for text in (before, after))
    old_lines, shown = lines_of(old), []
    for hunk in hunks(old, new):
        shown += [f"- {line}" for line in old_lines[hunk.start : hunk.end]]
        shown += [f"+ {line}" for line in hunk.lines]
    text = "".join(shown).removesuffix("\n")
    rest = text[_LONGEST_DIFF:]
    return text[:_LONGEST_DIFF] + (f"\n… and {len(rest):,} more characters" if rest else "")
