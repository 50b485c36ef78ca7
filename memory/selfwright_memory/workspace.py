"""An agent's workspace: its starter files, its memory, and the files that people send it."""

import codecs
import itertools
import re
import stat
import time
from contextlib import suppress
from pathlib import PurePosixPath

from selfwright_memory.folder import FileRefused, Folder, tree_size

MOUNT = "/workspace"
INSTRUCTIONS = "instructions.prepend.md"
MEMORY = "memory"
COMPOSED = ("CLAUDE.md", "AGENTS.md")
LARGEST_NOTE = 256 * 1024
MOST_NOTES = 5000
LARGEST_FILE = 50 * 2**20  # In or out. It is the most that Telegram sends.
LARGEST_WORKSPACE = 10 * 10**9
_LARGEST_MEMORY = 32 * 2**20
_CLOCK_TICK_NS = 20_000_000


class Workspace:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.excess = ""  # A sentence, if it was too large when it was last measured.
        self._seen: dict[str, tuple[object, str]] = {}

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

    def notes(self) -> dict[str, str]:
        """The instructions and the text files in memory, by path. Reads only what has changed."""
        found = self.folder.walk(INSTRUCTIONS, 1) | self.folder.walk(MEMORY, MOST_NOTES)
        seen: dict[str, tuple[object, str]] = {}
        room = _LARGEST_MEMORY
        for path, status in found.items():
            if not stat.S_ISREG(status.st_mode) or not _is_note(path) or room <= 0:
                continue
            room -= min(status.st_size, LARGEST_NOTE)
            stamp: object = (status.st_ino, status.st_size, status.st_ctime_ns)
            if path in self._seen and self._seen[path][0] == stamp:
                seen[path] = self._seen[path]
                continue
            if time.time_ns() - status.st_ctime_ns < _CLOCK_TICK_NS:
                stamp = None  # It could change again without its time changing.
            with suppress(FileRefused):
                seen[path] = stamp, _decode(self.folder.read(path, LARGEST_NOTE, cut=True))
        self._seen = seen
        # A NUL marks a binary file, but the instructions must never be dropped in silence.
        return {
            path: text.replace("\0", "")
            for path, (_, text) in seen.items()
            if path == INSTRUCTIONS or "\0" not in text
        }

    def measure(self) -> int:
        """Slow. It takes in the folder around the workspace, where a builder's draft lies."""
        size = tree_size(self.folder.root.parent)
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
        last_part = name.replace("\\", "/").rpartition("/")[2]
        safe = PurePosixPath(re.sub(r"[^\w.-]+", "_", last_part).lstrip(".-") or "file")
        stem, suffix = safe.stem[:50], safe.suffix[:10]
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        path = next(
            path for each in names if not self.folder.exists(path := f"uploads/{each}{suffix}")
        )
        self.folder.write(path, data)
        return f"{MOUNT}/{path}"


def _is_note(path: str) -> bool:
    """Not the scratch files that editors leave, nor a name that can't be shown."""
    return path.isprintable() and "/." not in path and not path.endswith("~")


def _decode(data: bytes) -> str:
    """As editors save it: UTF-8 or UTF-16, with or without a mark, or Windows' own encoding."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            # Not final, since a file that was cut at the limit may end in half a character.
            decoder = codecs.getincrementaldecoder("utf-8-sig")()
            text = decoder.decode(data, final=len(data) < LARGEST_NOTE)
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return re.sub(r"\r(\0?\n)?", "\n", text)  # With a NUL in between, it is unmarked UTF-16.
