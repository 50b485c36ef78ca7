"""An agent's workspace: its starter files, its memory, and the files that people send it."""

import itertools
import re
import threading
import unicodedata
from contextlib import suppress
from pathlib import PurePosixPath

from selfwright_memory.folder import FileRefused, Folder, require_room, tree_size
from selfwright_memory.notes import INSTRUCTIONS, MEMORY

MOUNT = "/workspace"
TEAM_MOUNT = "/team"
COMPOSED = ("CLAUDE.md", "AGENTS.md")
LARGEST_FILE = 50 * 2**20  # In or out. It is the most that Telegram sends.
LARGEST_WORKSPACE = 10 * 10**9


class Workspace:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.excess = ""  # A sentence, if it was too large when it was last measured.
        self._naming = threading.Lock()  # Two uploads at once must not take one name.

    def prepare(self) -> None:
        self.folder.create()
        # The agent may have put anything in their place, and that must not keep it from starting.
        for name in (MEMORY, ".home"):
            with suppress(FileRefused):
                self.folder.make_folder(name)
        with suppress(FileRefused):
            if not self.folder.exists(INSTRUCTIONS):
                self.folder.write(INSTRUCTIONS, b"")

    def publish(self, document: str) -> None:
        """Leave a copy of the composed document, for people and programs. It is never read back."""
        for name in COMPOSED:
            with suppress(FileRefused):
                self.folder.write(name, document.encode())

    def measure(self) -> int:
        """Slow. It takes in a builder's draft, which lies beside the workspace."""
        size = tree_size(self.folder.root, self.folder.root.with_name("draft"))
        limit = f"{LARGEST_WORKSPACE / 1e9:g} GB"
        over = f"The workspace holds {size / 1e9:,.1f} GB, over its limit of {limit}."
        self.excess = over if size > LARGEST_WORKSPACE else ""
        return size

    def add_upload(self, name: str, data: bytes) -> str:
        """Save a file under a safe name of its own, and return the path that the agent sees."""
        if self.excess:
            raise FileRefused(f"{self.excess} Have files deleted, and send it again.")
        if len(data) > LARGEST_FILE:
            raise FileRefused(f"It is larger than {LARGEST_FILE // 2**20} MB. Send a link to it.")
        safe = _safe_name(name)
        self.folder.create()  # Its container may never have started.
        stem, suffix = safe.stem[:50], safe.suffix[:10]
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        with self._naming:
            require_room(self.folder.root, len(data))
            path = next(
                path for each in names if not self.folder.exists(path := f"uploads/{each}{suffix}")
            )
            self.folder.write(path, data)
        return f"{MOUNT}/{path}"


def _safe_name(name: str) -> PurePosixPath:
    """Letters, digits and marks of any script stay. To `\\w`, a Hindi or Thai vowel is none."""
    last_part = unicodedata.normalize("NFC", name.replace("\\", "/").rpartition("/")[2])
    kept = "".join(
        each if each in "_.-\u200c\u200d" or unicodedata.category(each)[0] in "LMN" else " "
        for each in last_part
    )
    return PurePosixPath(re.sub(" +", "_", kept).lstrip(".-") or "file")
