"""Copies of the files that agents send, since a file may change before the platform takes it."""

import asyncio
import shutil
import time
import uuid
from collections.abc import Collection
from pathlib import Path

from selfwright_bot.base.errors import Refused
from selfwright_bot.store.store import Store
from selfwright_memory.folder import FileRefused, require_room

MOST_SENT_BYTES = 2_000_000_000
_KEPT_SECONDS = 3600
_KEPT_FOR_TERMINAL_SECONDS = 7 * 24 * 3600  # There the copy's path is all that a person gets.


class SentFiles:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store = store
        self._folder = folder
        self._lock = asyncio.Lock()

    async def keep(self, name: str, data: bytes) -> Path:
        """Each copy has a folder of its own."""
        copy = self._folder / uuid.uuid4().hex[:12] / name
        async with self._lock:
            held = await self._sweep(len(data))
            if held + len(data) > MOST_SENT_BYTES:
                raise Refused(
                    f"Not sent: {MOST_SENT_BYTES:,} bytes an hour is the limit. Send it later."
                )
            await asyncio.to_thread(self._write, copy, data)
        return copy

    async def prune(self) -> None:
        async with self._lock:
            await self._sweep(0)

    async def _sweep(self, coming: int) -> int:
        """Returns the size of what stays."""
        posts = await self._store.posts.files()
        waiting = {Path(path).parent.name for path, _, waits in posts if waits}
        shown = {Path(path).parent.name for path, platform, _ in posts if platform == "terminal"}
        return await asyncio.to_thread(self._remove_old, waiting, shown, coming)

    def _remove_old(self, waiting: Collection[str], shown: Collection[str], coming: int) -> int:
        sizes = {
            folder: sum(file.stat().st_size for file in folder.glob("*"))
            for folder in self._folder.glob("*/")
        }
        held = sum(sizes.values())
        for made, folder in sorted((folder.stat().st_mtime, folder) for folder in sizes):
            stays_long = folder.name in shown and held + coming <= MOST_SENT_BYTES
            kept_for = _KEPT_FOR_TERMINAL_SECONDS if stays_long else _KEPT_SECONDS
            if folder.name not in waiting and time.time() - made > kept_for:
                shutil.rmtree(folder, ignore_errors=True)
                held -= sizes[folder]
        return held

    def _write(self, copy: Path, data: bytes) -> None:
        try:
            copy.parent.mkdir(parents=True)
            require_room(copy.parent, len(data))
            copy.write_bytes(data)
        except (FileRefused, OSError) as error:
            shutil.rmtree(copy.parent, ignore_errors=True)
            why = f"It could not be copied: {error.strerror}." if isinstance(error, OSError) else ""
            raise Refused(f"Not sent. {why or error}") from None
