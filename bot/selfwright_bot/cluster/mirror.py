"""Sends a container's link folder to its sidecar. Only the bot writes to that folder."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from selfwright_pods.frames import Frames, packed

CREDENTIAL = ".credential"
_CHANGING = ("hosts", "proxy-ca.crt")  # With the sockets, all that can come while it runs.


class Mirror:
    def __init__(self, folder: Path, frames: Frames) -> None:
        self._folder = folder
        self._frames = frames
        self._sent: dict[str, bytes | None] = {}

    async def send_all(self) -> None:
        for entry in await asyncio.to_thread(self._entries):
            await self._frames.send_packed(entry)
        await self._frames.send(None)

    async def send_news(self) -> None:
        with suppress(FileNotFoundError):  # The container is being closed.
            for name in os.listdir(self._folder):  # noqa: PTH208 (it runs for each message)
                if name in _CHANGING or name.endswith(".sock"):
                    data = (self._folder / name).read_bytes() if name in _CHANGING else None
                    if self._sent.get(name, b"") != data:
                        self._sent[name] = data
                        await self._frames.send({"path": name, "data": data, "mode": 0o644})

    def _entries(self) -> list[bytes]:
        return [
            packed(
                {
                    "path": str(path.relative_to(self._folder)),
                    "data": None if path.is_socket() else path.read_bytes(),
                    "mode": path.stat().st_mode & 0o777,
                }
            )
            for path in self._folder.rglob("*")
            if not path.is_dir() and path != self._folder / CREDENTIAL
        ]
