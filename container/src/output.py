"""Long output: the model sees its start and its end, and a file keeps the rest."""

import os
import time
from contextlib import suppress
from pathlib import Path

from calls import this_call

SHOWN = 30_000
_ROOM_FOR_NOTES = 2_000
_SAVED_BYTES = 5_000_000
_SAVED_FILES = 10  # /tmp is held in memory.


class Output:
    """Collects bytes in bounded memory, however many come."""

    def __init__(self) -> None:
        self._start = bytearray()
        self._end = b""
        self._size = 0

    def add(self, data: bytes) -> None:
        self._start += data[: _SAVED_BYTES - len(self._start)]
        self._end = (self._end + data)[-SHOWN // 2 :]
        self._size += len(data)

    def text(self) -> str:
        start = self._start[:SHOWN]
        # NULs amid valid text are only separators, as from `find -print0`.
        if b"\0" in start and (b"\0\0" in start or "\ufffd" in _decoded(start)[:-1]):
            return f"[{self._size:,} bytes of binary output. {self._save()}]"
        if self._size <= SHOWN:
            return _decoded(start)
        gap = f"[... {self._size - SHOWN:,} bytes left out. {self._save()} ...]"
        return f"{_decoded(start[: SHOWN // 2])}\n{gap}\n{_decoded(self._end)}"

    def _save(self) -> str:
        place = save(bytes(self._start), ".txt")
        if self._size > _SAVED_BYTES:
            return f"The first {_SAVED_BYTES:,} bytes are {place}"
        return f"The whole output is {place}"


def save(data: bytes, suffix: str) -> str:
    """Keep it until newer output pushes it out. Says where it is, or why it is nowhere."""
    name = f"{time.time_ns()}{suffix}"
    if this_call.hand_over:
        return f"in {this_call.hand_over(name, data)}"
    folder = Path(os.environ.get("TMPDIR", "/tmp")) / "tool-output"
    file = folder / name
    try:
        folder.mkdir(exist_ok=True)
        for old in sorted(folder.iterdir())[: 1 - _SAVED_FILES]:
            old.unlink(missing_ok=True)
        file.write_bytes(data)
    except OSError as error:
        with suppress(OSError):
            file.unlink()
        return f"not saved in {folder}: {error.strerror}"
    return f"in {file}"


def shortened(text: str) -> str:
    if len(text) <= SHOWN + _ROOM_FOR_NOTES:
        return text
    output = Output()
    output.add(text.encode())
    return output.text()


def _decoded(data: bytes | bytearray) -> str:
    return data.decode(errors="replace").replace("\0", "\n")
