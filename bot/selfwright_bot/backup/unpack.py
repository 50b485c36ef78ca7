"""Unpacks a backup into empty folders. Only what a backup can hold is let through."""

import re
import tarfile
from pathlib import Path

from selfwright_bot.backup.archive import RULES, UnusableBackup
from selfwright_bot.store.store import FILE_NAME
from selfwright_memory import unpacking
from selfwright_memory.folder import Folder
from selfwright_memory.moving import TREES
from selfwright_workers.folders import agent_owner

_OUR_FILE = re.compile(
    rf"{re.escape(FILE_NAME)}|{re.escape(RULES)}|secrets/\w+|sent/\w+/[^/]+", re.ASCII
)
_AGENTS_FOLDER = re.compile(rf"agents/[\w-]+/(?:spaces/[a-z0-9-]+/)?{TREES}")


def unpack(tar: tarfile.TarFile, root: Path, agents_root: Path) -> None:
    """What belongs to agents goes under the second root, and the rest under the first."""
    ours, agents = Folder(root, agent_owner()), Folder(agents_root, agent_owner())
    try:
        unpacking.unpack(
            tar, agents, _AGENTS_FOLDER, lambda p: ours if _OUR_FILE.fullmatch(p) else None
        )
    except unpacking.Misplaced as name:
        raise UnusableBackup(
            f"holds {name}, which no backup can hold. Use another backup"
        ) from None
