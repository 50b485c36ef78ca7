"""Gives an agent's container the /run/link that it would have on the bot's machine.

It copies the files of the bot's link folder, and relays its sockets. So the runner needs no TLS,
and the pod's credential stays where the agent can't read it.
"""

import asyncio
import os
import shutil
import sys
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from selfwright_pods.canary import prove_closed
from selfwright_pods.dialing import dial, run
from selfwright_pods.frames import FOLDER, splice
from selfwright_workers.sandboxes import layout

_INIT = "tini-static"  # Without one, the processes that commands leave behind are never reaped.
_MOST_HANDSHAKES = 16  # The bot takes only so many at once from one address.
_MOST_CONNECTIONS = 256


class Sidecar:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listeners: dict[str, asyncio.Server] = {}
        self._handshakes = asyncio.Semaphore(_MOST_HANDSHAKES)
        self._connections = 0

    async def serve(self) -> None:
        # After a restart of the sidecar alone, the agent may have written to a trial's draft.
        is_new = not (ready := self._folder / "ready").exists()
        async with dial(FOLDER) as frames:
            while entry := await frames.receive():
                if is_new or entry["data"] is None:
                    await self._take(entry)
        if is_new:
            self._add_own_files()
            ready.touch()
        await asyncio.Future()

    def _add_own_files(self) -> None:
        preload = {f"node/{name}": text for name, text in layout.node_preload().items()}
        for path, text in (layout.accounts() | preload).items():
            self._write(path, text.encode(), 0o644)
        if init := shutil.which(_INIT):
            self._write("tini", Path(init).read_bytes(), 0o755)

    async def _take(self, entry: Any) -> None:
        """A file, or with no data a socket."""
        path = entry["path"]
        if entry["data"] is not None:
            self._write(path, entry["data"], entry["mode"])
        elif path not in self._listeners:
            relay = partial(self._relay, path)
            self._listeners[path] = await asyncio.start_unix_server(relay, self._folder / path)

    def _write(self, path: str, data: bytes, mode: int) -> None:
        """In place, as the file may be mounted, and with no moment at which it is empty."""
        (file := self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT, mode), "wb") as opened:
            opened.write(data)
            opened.truncate()

    async def _relay(
        self, name: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._connections += 1
        try:
            with closing(writer), suppress(OSError):  # The runner tries again, or says why not.
                if self._connections <= _MOST_CONNECTIONS:
                    async with dial(name, self._handshakes) as frames:
                        await splice(frames, reader, writer, on_entry=self._take)
        finally:
            self._connections -= 1


def main() -> None:
    prove_closed()
    asyncio.run(Sidecar(Path(sys.argv[1] if sys.argv[1:] else "/run/link")).serve())


if __name__ == "__main__":
    run(main)
