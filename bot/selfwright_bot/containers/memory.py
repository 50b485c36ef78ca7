"""Each agent's memory: its workspace on the host, the prompt made from it, and its history."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.edits import describe_installed
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_memory import document
from selfwright_memory.folder import FileRefused, Folder
from selfwright_memory.notes import INSTRUCTIONS, LARGEST_NOTE
from selfwright_memory.workspace import Workspace
from selfwright_workers.folders import Folders, agent_owner
from selfwright_workers.revision import Revision

_OUTSIDER = "someone outside the chat, or a background process"
_LONGEST_DIFF = 3000
_CUT = "\n[The file went on, but history keeps only its start.]"


class Memory:
    def __init__(self, folders: Folders, store: Store, vault: Vault) -> None:
        self._vault = vault
        self._folders = folders
        self._store = store
        self._workspaces: dict[str, Workspace] = {}
        self._recorded: dict[str, Mapping[str, str]] = {}
        self._calls: Counter[str] = Counter()

    def workspace(self, agent: str) -> Workspace:
        if agent not in self._workspaces:
            folder = Folder(self._folders.workspace(agent), agent_owner())
            self._workspaces[agent] = Workspace(folder)
        return self._workspaces[agent]

    async def prepare(self, agent: str, revision: Revision) -> None:
        workspace = self.workspace(agent)
        workspace.prepare()
        workspace.publish(self._compose(agent, workspace.notes.read(), revision, []))

    async def prompt(self, agent: str, failed_servers: Collection[str]) -> tuple[str, str]:
        """The system prompt as of now, and a sentence on any instructions that did not fit."""
        notes = self._glance(agent)
        live = self._store.agents.live(agent).content
        down = [f"{name} is down, so you lack its tools" for name in sorted(failed_servers)]
        return self._compose(agent, notes, live, down), document.overflow(notes)

    def _glance(self, agent: str) -> Mapping[str, str]:
        """All that a prompt shows is up to date, at a cost that does not grow with memory."""
        notes = self.workspace(agent).notes
        return notes.glance(document.indexed(notes.latest))

    def _compose(
        self, id: str, notes: Mapping[str, str], revision: Revision, news: list[str]
    ) -> str:
        agent = self._store.agents.get(id)
        installed = describe_installed(agent.share_of(revision)) + news
        composed = document.compose(notes, installed, builder=agent.role == "builder")
        return self._vault.hide(composed)

    @contextmanager
    def in_a_call(self, agent: str) -> Iterator[None]:
        """Meanwhile no edit counts as an outsider's, since it may be that call's."""
        self._calls[agent] += 1
        try:
            yield
        finally:
            self._calls[agent] -= 1

    async def record_outside_edits(self, agent: str, *, at_a_glance: bool = False) -> str:
        """Returns what to tell the chat, if they touch the instructions."""
        if self._calls[agent]:
            return ""
        edit = await self.record(agent, _OUTSIDER, at_a_glance=at_a_glance)
        return edit and f"The standing instructions were changed by {_OUTSIDER}:\n{edit}"

    async def record(self, agent: str, author: str, *, at_a_glance: bool = False) -> str:
        """Add what has changed to the history. Returns the diff of the instructions, if any."""
        if agent not in self._recorded:
            latest = self._store.memories.latest(agent).items()
            self._recorded[agent] = {path: text.removesuffix(_CUT) for path, text in latest}
        before = self._recorded[agent]
        now = self._glance(agent) if at_a_glance else self.workspace(agent).notes.read()
        if INSTRUCTIONS not in before and now.get(INSTRUCTIONS) == "":
            before = {**before, INSTRUCTIONS: ""}  # The empty starter file is nobody's edit.
        if now is before or now == before:
            self._recorded[agent] = now
            return ""
        hide = self._vault.hider()  # The agent may have copied a server's secret into a note.
        with self._store.transaction():
            for path in sorted(before.keys() | now.keys()):
                if before.get(path) != now.get(path):
                    text = hide(now[path]) + self._cut_mark(agent, path) if path in now else None
                    self._store.memories.record(agent, path, text, author)
        self._recorded[agent] = now
        return hide(diff(before.get(INSTRUCTIONS), now.get(INSTRUCTIONS)))

    def _cut_mark(self, agent: str, path: str) -> str:
        status = self.workspace(agent).folder.walk(path, 1).get(path)
        return _CUT if status and status.st_size > LARGEST_NOTE else ""

    async def put_back(self, agent: str, path: str, content: str | None, author: str) -> None:
        if content and content.endswith(_CUT):
            raise Refused(
                f"Nothing was restored. {path} was over {LARGEST_NOTE // 1024} KB then, and "
                "history holds only its start. Restore an earlier edit, or use a copy of the file."
            )
        folder = self.workspace(agent).folder
        try:
            if content is not None:
                folder.write(path, content.encode())
            elif folder.exists(path):
                folder.delete(path)
        except FileRefused as refusal:
            raise Refused(f"Nothing was restored. {refusal}") from None
        await self.record(agent, author)


def diff(before: str | None, after: str | None) -> str:
    """The changed lines alone, for a chat."""
    old, new = (before or "").splitlines(), (after or "").splitlines()
    lines = list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]
    text = "\n".join(f"{line[0]} {line[1:]}" for line in lines if not line.startswith("@@"))
    rest = text[_LONGEST_DIFF:]
    return text[:_LONGEST_DIFF] + (f"\n… and {len(rest):,} more characters" if rest else "")
