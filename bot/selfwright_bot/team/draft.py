"""A builder's /draft, as the host lays it out and reads it back. Nothing in it is trusted."""

import asyncio
import posixpath
import stat
from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from selfwright_bot.base.errors import Refused
from selfwright_bot.containers.workspaces import Workspace
from selfwright_memory.folder import FileRefused
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.revision import Revision

UPGRADE_DIFF = "UPGRADE.diff"
_MOST_ENTRIES = 1000
_LARGEST_FILE = 100_000
_MOST_CHANGED_BYTES = 400_000  # Of the files that differ, each of which is checked line by line.
_MOST_LINES = 3000
_LEFT_BY_TOOLS = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}


async def read(workspace: Workspace, base: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Its files, and a sentence on each thing that can't be source, and so stays as in `base`."""
    entries = await workspace.run(SpaceFiles.entries, "", _MOST_ENTRIES, draft=True)
    if not entries.complete:
        return dict(base), [f"The draft has over {_MOST_ENTRIES} entries, or some can't be read."]
    modes = {
        path: mode
        for path, mode in sorted(entries.modes.items())
        if path != UPGRADE_DIFF and not _LEFT_BY_TOOLS.intersection(path.split("/"))
    }
    contents = await workspace.run(SpaceFiles.read_draft, list(modes), _LARGEST_FILE)
    return await asyncio.to_thread(_checked, modes, contents, base)


def _checked(
    modes: Mapping[str, int], contents: Mapping[str, bytes | str], base: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    files: dict[str, str] = {}
    problems: list[str] = []
    for path, mode in modes.items():
        try:
            if ".git" in path.split("/"):
                raise FileRefused("The draft holds a git repository. Delete it: you never commit.")
            if stat.S_ISLNK(mode):
                raise FileRefused(f"{path} is a symlink. Delete it.")
            files[path] = _text(path, contents[path])
        except FileRefused as refusal:
            problems.append(str(refusal).encode(errors="replace").decode())
            if path in base:
                files[path] = base[path]
    if (
        sum(len(text) for path, text in files.items() if text != base.get(path))
        > _MOST_CHANGED_BYTES
    ):
        return dict(base), [f"The changed files hold over {_MOST_CHANGED_BYTES:,} bytes. Split it."]
    return files, list(dict.fromkeys(problems))


def _text(path: str, data: bytes | str) -> str:
    if not _is_source_path(path):
        raise FileRefused(f"{path!r} is neither Dockerfile nor a plain path under src/. Delete it.")
    if isinstance(data, str):
        raise FileRefused(data)
    if data.count(b"\n") > _MOST_LINES:
        raise FileRefused(f"{path} has over {_MOST_LINES:,} lines. Split it.")
    try:
        if b"\0" not in data:
            return data.decode()
    except UnicodeDecodeError:
        pass
    raise FileRefused(f"{path} is binary. Only UTF-8 text can be reviewed.")


def scope_of(files: Iterable[str]) -> tuple[str, ...]:
    scope = tuple(posixpath.normpath(each).removeprefix("/draft/") for each in files)
    for path in scope:
        if path != "src" and not _is_source_path(path):
            raise Refused(
                f"{path!r} is not in the draft. Name Dockerfile, or files and folders under src/, "
                "such as src/tools/read_rss.py and src/tests/test_read_rss.py."
            )
    return scope


def _is_source_path(path: str) -> bool:
    try:
        Revision(files={path: ""})
    except ValidationError:
        return False
    return True
