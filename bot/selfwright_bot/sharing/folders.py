"""Reads and writes a plugin's folder. No link in it is followed. All of this blocks."""

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.skills import SkillFile, SkillFiles, is_litter
from selfwright_bot.sharing import layout
from selfwright_memory.folder import FileRefused, Folder

MOST_FILES = 5000
MOST_BYTES = 50_000_000
_INSTALLED = {"node_modules", ".venv"}
_SIGNS = (layout.MANIFEST, layout.SERVERS, ".claude-plugin", ".mcp.json", "skills", "SKILL.md")
_OF_A_NEW_REPOSITORY = re.compile(r"(?i)\.git.*|\.DS_Store|(readme|licen[sc]e)(\.\w+)?")
_EXPORTS_OWN = re.compile(rf"mcp\.json|(skills|{re.escape(layout.OURS)})/.+")


@dataclass
class Tree:
    name: str
    files: dict[str, SkillFile] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)  # And all else that is no plain file.
    unread: list[str] = field(default_factory=list)  # Folders of installed libraries.

    def under(self, folder: str) -> dict[str, SkillFile]:
        """`folder` is empty, or ends in a slash."""
        return {p.removeprefix(folder): f for p, f in self.files.items() if p.startswith(folder)}

    def refuse_links(self, start: str) -> None:
        for link in self.links:
            if link.startswith(start) or start.startswith(f"{link}/"):
                raise Refused(f"{link[:200]!a} is a link or a special file. Put a copy there.")


def _opened(root: Path) -> Folder:
    return Folder(root, (os.geteuid(), os.getegid()))


def read_tree(root: Path) -> Tree:
    if not root.is_dir():
        raise Refused(f"{root} is not a folder. Clone or unpack the plugin, and name its folder.")
    if not any(os.path.lexists(root / sign) for sign in _SIGNS):
        raise Refused(f"{root} is no plugin and no skill: it has none of {', '.join(_SIGNS)}.")
    too_large = Refused(
        f"{root} has over {MOST_FILES:,} files or {MOST_BYTES // 10**6} MB, or a part that can't "
        "be read. Import a copy without what the agent does not need."
    )
    folder, tree, room = _opened(root), Tree(root.name), MOST_BYTES
    for top in sorted(each.name for each in root.iterdir()):
        if top in _INSTALLED:
            tree.unread.append(top)
        elif not is_litter(top):
            entries = folder.walk(top, 2 * MOST_FILES)
            if not entries.complete or len(entries) + len(tree.files) > MOST_FILES:
                raise too_large
            for path in sorted(each for each in entries if not is_litter(each)):
                if not stat.S_ISREG(mode := entries[path].st_mode):
                    tree.links.append(path)
                    continue
                try:
                    data = folder.read(path, room + 1, cut=True)
                except FileRefused as refusal:
                    raise Refused(str(refusal)) from None
                if (room := room - len(data)) < 0:
                    raise too_large
                tree.files[path] = SkillFile(data, bool(mode & stat.S_IXUSR))
    return tree


def write_tree(root: Path, agent: str, files: SkillFiles) -> int:
    """Returns how many files changed. An existing plugin.json is the person's to edit."""
    try:
        return _write(_opened(root), agent, files)
    except FileRefused as refusal:
        raise Refused(f"In {root}, {refusal} Mend that, and export again.") from None


def _write(folder: Folder, agent: str, files: SkillFiles) -> int:
    earlier = _earlier(folder, agent)
    ours = sorted(files.keys() - {layout.MANIFEST})
    if theirs := [path for path in ours if path not in earlier and folder.exists(path)]:
        raise Refused(
            f"Nothing was written, since {folder.root / theirs[0]} is not from an export and "
            "would be overwritten. Move it away."
        )
    folder.root.mkdir(parents=True, exist_ok=True)

    def put(path: str, file: SkillFile) -> bool:
        if folder.exists(path) and folder.read(path, len(file.data) + 1, cut=True) == file.data:
            is_executable = bool((folder.root / path).stat().st_mode & stat.S_IXUSR)
            if is_executable == file.executable:
                return False
        folder.write(path, file.data)
        if file.executable:
            (folder.root / path).chmod(0o755)
        return True

    def list_as_ours(paths: list[str]) -> None:
        put(layout.WRITTEN, SkillFile(layout.to_json({"agent": agent, "files": paths})))

    list_as_ours(sorted({*earlier, *ours}))  # First, so that one that is cut short can be redone.
    gone = [path for path in earlier - {*ours} if folder.exists(path)]
    for path in gone:
        folder.delete(path)
        with suppress(OSError):
            for parent in Path(path).parents[:-1]:
                (folder.root / parent).rmdir()
    due = [path for path in files if path in ours or not folder.exists(path)]
    changed = sum(put(path, files[path]) for path in due)
    list_as_ours(ours)
    return changed + len(gone)


def _earlier(folder: Folder, agent: str) -> set[str]:
    """The files of the last export."""
    root, elsewhere = folder.root, "Name a new or empty folder, or an earlier export of this agent."
    if root.exists() and not root.is_dir():
        raise Refused(f"{root} is a file. {elsewhere}")
    if not folder.exists(layout.WRITTEN):
        if not all(_OF_A_NEW_REPOSITORY.fullmatch(each.name) for each in root.glob("*")):
            raise Refused(f"{root} holds other files, so nothing was written. {elsewhere}")
        return set()
    data = layout.from_json(layout.WRITTEN, folder.read(layout.WRITTEN, MOST_BYTES))
    written = layout.checked(layout.WrittenFile, data, layout.WRITTEN)
    if written.agent != agent:
        raise Refused(f"{root} is an export of the agent {written.agent[:80]!a}. {elsewhere}")
    return set(filter(_EXPORTS_OWN.fullmatch, written.files))
