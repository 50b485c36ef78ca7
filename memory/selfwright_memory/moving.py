"""Carries all of a space's files to another machine, as a tar."""

import re
import tarfile
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from selfwright_memory.folder import Folder, remove_tree
from selfwright_memory.packing import Packer
from selfwright_memory.unpacking import unpack

PARTS = ("workspace", "draft", "servers")
TREES = r"(?:workspace|draft|servers/[a-z0-9-]+/state)(?=/|\Z)"


class Packed(NamedTuple):
    left_out: list[tuple[str, str]]  # Each path, and why.
    changing: list[str]


def trees_in(space: Path) -> list[str]:
    states = sorted(str(each.relative_to(space)) for each in space.glob("servers/*/state"))
    return ["workspace", "draft", *states]


def pack_space(space: Path, file: Path) -> Packed:
    with tarfile.open(file, "w", encoding="utf-8") as tar:
        packer = Packer(tar, space, file.parent)
        for tree in trees_in(space):
            packer.add(tree)
    return Packed(packer.left_out, packer.changing)


def unpack_space(file: Path, space: Folder) -> None:
    """It replaces the parts that it brings, whose old contents go under `replaced`.

    So after a crash it is simply done again.
    """
    incoming = Folder(space.root / "incoming", space.owner)
    replaced = space.root / "replaced" / f"{datetime.now(UTC):%Y-%m-%d-%H%M%S-%f}"
    remove_tree(incoming.root)
    incoming.create()
    try:
        with tarfile.open(file, "r:", encoding="utf-8") as tar:
            unpack(tar, incoming, re.compile(TREES))
        for part in list(incoming.root.iterdir()):
            if (old := space.root / part.name).exists() and any(old.iterdir()):
                replaced.mkdir(parents=True, exist_ok=True)
                old.rename(replaced / part.name)
            part.rename(old)
    finally:
        remove_tree(incoming.root)
