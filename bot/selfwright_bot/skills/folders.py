"""Reads a skill's folder out of a git pack or a workspace. Nothing in either is trusted."""

import asyncio
import posixpath
import resource
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from selfwright_bot.base.errors import Refused
from selfwright_bot.containers.workspaces import Workspace
from selfwright_bot.domain.skills import (
    MANIFEST,
    MOST_BYTES,
    MOST_FILES,
    TOO_LARGE,
    SkillFile,
    is_litter,
)
from selfwright_bot.domain.text import few
from selfwright_bot.skills.git import INSTEAD
from selfwright_memory.folder import FileRefused
from selfwright_memory.space_files import SpaceFiles

_MOST_ENTRIES = 50_000
_MOST_LISTED = 50
_UNPACKING_BYTES = 600 * 2**20

Found = tuple[str, dict[str, SkillFile]]  # The skill's folder, and its files.


async def from_workspace(workspace: Workspace, path: str) -> Found:
    entries, has_folders, complete = await workspace.run(
        SpaceFiles.entries, path, _MOST_ENTRIES // 10
    )
    if not entries and not has_folders:
        raise Refused(f"Your workspace has no folder {path}. Links are not followed.")
    if path in entries:
        raise Refused(f"{path} is a file or a link. Name the folder that holds {MANIFEST}.")
    if not complete:
        raise Refused(f"{path} has too many files, or some can't be read. {TOO_LARGE}")
    folder, paths = await asyncio.to_thread(_choose, entries, path)
    files, room = {}, MOST_BYTES
    for whole, name in paths.items():
        _require_regular(whole, mode := entries[whole])
        try:
            data = await workspace.run(SpaceFiles.read, whole, room + 1, cut=True)
        except FileRefused as refusal:
            raise Refused(str(refusal).encode(errors="replace").decode()) from None
        if (room := room - len(data)) < 0:
            raise Refused(TOO_LARGE)
        files[name] = SkillFile(data, bool(mode & stat.S_IXUSR))
    return folder, files


def from_pack(pack: bytes, commit: str, path: str) -> Found:
    """Only in a process of `compute`, since a small pack can unpack to any size."""
    from dulwich.object_store import MemoryObjectStore, iter_tree_contents
    from dulwich.objects import Commit, ObjectID

    objects = MemoryObjectStore()
    try:
        with _bounded_memory():
            file, unpack, _ = objects.add_pack()
            file.write(pack)
            unpack()
            head = objects[ObjectID(commit.encode())]  # An id is a hash, so this proves the files.
            assert isinstance(head, Commit)
            listed = list(islice(iter_tree_contents(objects, head.tree), _MOST_ENTRIES + 1))
            if len(listed) > _MOST_ENTRIES:
                raise MemoryError
            entries = {each.path.decode(errors="surrogateescape"): each for each in listed}
            folder, paths = _choose(entries, path)
            files, room = {}, MOST_BYTES
            for whole, name in paths.items():
                _require_regular(whole, mode := entries[whole].mode)
                data = objects[entries[whole].sha].as_raw_string()
                if (room := room - len(data)) < 0:
                    raise Refused(TOO_LARGE)
                files[name] = SkillFile(data, bool(mode & stat.S_IXUSR))
            return folder, files
    except Refused:
        raise
    except MemoryError:
        raise Refused(f"That repository is too large to unpack. {INSTEAD}") from None
    except Exception:  # dulwich has no one error for bad input.
        raise Refused("What that repository sent is damaged or cut short. Try again.") from None


@contextmanager
def _bounded_memory() -> Iterator[None]:
    was = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = [used + _UNPACKING_BYTES, *(each for each in was if each != resource.RLIM_INFINITY)]
    resource.setrlimit(resource.RLIMIT_AS, (min(limits), was[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, was)


def _choose(paths: Collection[str], under: str) -> tuple[str, dict[str, str]]:
    """The skill at that path, or the only one below it, and each file's name within it."""
    split = (posixpath.split(path) for path in paths if not is_litter(path))
    skills = sorted(folder for folder, name in split if name == MANIFEST)
    below = [each for each in skills if not under or f"{each}/".startswith(f"{under}/")]
    if under not in skills and len(below) != 1:
        known = below or skills
        names = few([ascii(each[:200])[1:-1] or "." for each in known], _MOST_LISTED)
        what = f"There are {len(below)} skills" if below else f"There is no {MANIFEST}"
        advice = f"Give path, as one of: {names}" if known else "A skill's folder needs one"
        raise Refused(f"{what} in {under or 'it'}. {advice}.")
    folder = under if under in skills else below[0]
    start = f"{folder}/" if folder else ""
    inside = [path for path in paths if path.startswith(start) and not is_litter(path)]
    if len(inside) > MOST_FILES:
        raise Refused(TOO_LARGE)
    return folder, {path: path.removeprefix(start) for path in sorted(inside)}


def _require_regular(path: str, mode: int) -> None:
    if not stat.S_ISREG(mode):
        raise Refused(
            f"{path[:200]!a} is a link, a submodule or a special file, and a skill holds only "
            "plain files. Replace or delete it, in a copy in your workspace."
        )
