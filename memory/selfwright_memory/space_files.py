"""All that the bot does with one space's files. It blocks, and runs wherever they are.

On Kubernetes that is another machine, so arguments and results are plain data.
"""

import itertools
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from selfwright_memory import document, server_state
from selfwright_memory.folder import FileRefused, Folder, require_room, tree_size
from selfwright_memory.notes import INSTRUCTIONS, MEMORY, Notes, NoteTexts
from selfwright_memory.staging import Staging
from selfwright_memory.workspace import (
    COMPOSED,
    LARGEST_FILE,
    MOUNT,
    TOOL_OUTPUT,
    excess,
    safe_name,
)

_KEPT_OUTPUTS = 10


class Entries(NamedTuple):
    modes: dict[str, int]  # Of all but the folders, by path.
    has_folders: bool
    complete: bool


class SpaceFiles:
    def __init__(self, root: Path, owner: tuple[int, int], *, private: bool = False) -> None:
        self.root = root
        self.workspace = Folder(root / "workspace", owner)
        self._draft = Folder(root / "draft", owner)
        self._private = private
        self._notes = Notes(self.workspace, personal=private)
        self._staging = Staging(self.workspace)
        self._excess = ""  # As of the last measuring.
        self._naming = threading.Lock()  # Two uploads at once must not take one name.

    def prepare(self) -> None:
        self.workspace.create()
        # The agent may have put anything in their place, and that must not keep it from starting.
        for name in (MEMORY, ".home"):
            with suppress(FileRefused):
                self.workspace.make_folder(name)
        with suppress(FileRefused):
            if not self.workspace.exists(INSTRUCTIONS):
                self.workspace.write(INSTRUCTIONS, b"")

    def publish(self, composed: str) -> None:
        """Leave a copy of the composed document, for people and programs. It is never read back."""
        for name in COMPOSED:
            with suppress(FileRefused):
                self.workspace.write(name, composed.encode())

    def measure(self, server: str = "") -> int:
        """Slow. It is the workspace with a builder's draft, or else that server's own folder."""
        if server:
            return tree_size(self._state(server).root)
        size = tree_size(self.workspace.root, self._draft.root)
        self._excess = excess(size)
        return size

    def entries(self, path: str, limit: int, *, draft: bool = False) -> Entries:
        found = (self._draft if draft else self.workspace).walk(path, limit)
        modes = {path: status.st_mode for path, status in found.items()}
        return Entries(modes, bool(found.folders), found.complete)

    def existing(self, paths: Sequence[str]) -> list[str]:
        return list(filter(self.workspace.exists, paths))

    def read(self, path: str, limit: int, *, cut: bool = False) -> bytes:
        return self.workspace.read(path, limit, cut=cut)

    def write(self, path: str, data: bytes) -> None:
        self.workspace.write(path, data)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(FileRefused):
                self.workspace.delete(path)

    def add_upload(self, name: str, data: bytes) -> str:
        """Save a file under a safe name of its own, and return the path that the agent sees."""
        if self._is_too_large():
            raise FileRefused(f"{self._excess} Have files deleted, and send it again.")
        if len(data) > LARGEST_FILE:
            raise FileRefused(f"It is larger than {LARGEST_FILE // 2**20} MB. Send a link to it.")
        safe, folder = safe_name(name), self.workspace
        folder.create()  # Its container may never have started.
        stem, suffix = safe.stem[:50], safe.suffix[:10]
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        with self._naming:
            require_room(folder.root, len(data))
            path = next(
                path for each in names if not folder.exists(path := f"uploads/{each}{suffix}")
            )
            folder.write(path, data)
        return f"{MOUNT}/{path}"

    def delete_upload(self, path: str, size: int) -> None:
        """Unless it is gone, or its name has since been given to another file."""
        with suppress(FileRefused):
            if len(self.workspace.read(path, size)) == size:
                self.workspace.delete(path)

    def add_outputs(self, files: Mapping[str, bytes | bytearray]) -> None:
        """What a call has saved in another container. They push out the oldest."""
        if self._is_too_large():
            raise FileRefused(self._excess)
        self.workspace.create()  # Its container may never have started.
        require_room(self.workspace.root, sum(map(len, files.values())))
        room = max(_KEPT_OUTPUTS - len(files), 0)
        self.delete(sorted(self.workspace.walk(TOOL_OUTPUT, 1000), reverse=True)[room:])
        for name, data in files.items():
            self.workspace.write(f"{TOOL_OUTPUT}/{name}", bytes(data))

    def lay_out_draft(self, files: Mapping[str, str]) -> None:
        self._draft.lay_out(files)

    def read_draft(self, paths: Sequence[str], limit: int) -> dict[str, bytes | str]:
        """Each file's bytes, or a sentence on why it was refused."""
        files: dict[str, bytes | str] = {}
        for path in paths:
            try:
                files[path] = self._draft.read(path, limit)
            except FileRefused as refusal:
                files[path] = str(refusal)
        return files

    def prepare_server(self, server: str) -> None:
        self._state(server).create()

    def tidy_servers(self, isolated: Sequence[str], now: float) -> None:
        server_state.tidy(self.workspace, self.root / "servers", isolated, now)

    def notes(self, known: str, *, at_a_glance: bool) -> NoteTexts | None:
        """None if they are still that version. A glance covers only what a prompt shows."""
        notes = self._notes
        if at_a_glance:
            notes.glance(document.indexed(notes.latest.texts))
        else:
            notes.read()
        return None if (latest := notes.latest).version == known else latest

    def has_same_notes(self, known: str) -> bool:
        """It alone does not block, and so says no where it can't tell at once."""
        return self._notes.latest.version == known and self._notes.is_few_and_unchanged()

    def release_notes(self) -> None:
        """From memory, where they are kept to tell what has changed."""
        self._notes = Notes(self.workspace, personal=self._private)

    def stage_notes(self, texts: Mapping[str, str | None]) -> None:
        self._staging.stage(texts)

    def place_notes(self, expected: Mapping[str, str | None], deleted: Sequence[str]) -> list[str]:
        """Those that were as expected, and so have been replaced by what was staged."""
        place = self._staging.place
        return [
            path for path, text in expected.items() if place(path, text, delete=path in deleted)
        ]

    def unplaced_notes(self, paths: Sequence[str]) -> list[str]:
        return list(filter(self._staging.is_waiting, paths))

    def clear_staged_notes(self) -> None:
        self._staging.clear()

    def _state(self, server: str) -> Folder:
        return Folder(self.root / "servers" / server / "state", self.workspace.owner)

    def _is_too_large(self) -> bool:
        """If it was, it is measured again: files may have been deleted since."""
        return bool(self._excess and excess(self.measure()))
