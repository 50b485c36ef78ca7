"""Does the bot's work on one space's volume, and runs nothing of the agent's.

The bot sends `[id, method, arguments, keywords]`, and gets `[id, failure, result]`. In between,
a `None` every few seconds shows that the node lives.
"""

import asyncio
import os
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from selfwright_memory.folder import FileRefused, Folder
from selfwright_memory.moving import Packed, pack_space, unpack_space
from selfwright_memory.space_files import SpaceFiles
from selfwright_pods.dialing import dial, run
from selfwright_pods.frames import HEARTBEAT_SECONDS, KEEPER, Frames, packed

PIECE = 4 * 2**20
REFUSED, FAILED = "refused", "failed"


class Volume(SpaceFiles):
    """Its files can also come and go whole, in pieces of a tar."""

    def __init__(self, root: Path, *, private: bool) -> None:
        super().__init__(root, (os.geteuid(), os.getegid()), private=private)
        self._scratch = tempfile.TemporaryDirectory()
        self._tar = Path(self._scratch.name, "space.tar")

    def pack(self) -> Packed:
        return pack_space(self.root, self._tar)

    def read_piece(self, start: int) -> bytes:
        """After the last one, the tar is gone."""
        with self._tar.open("rb") as tar:
            if not (piece := os.pread(tar.fileno(), PIECE, start)):
                self._tar.unlink()
            return piece

    def write_piece(self, start: int, piece: bytes) -> None:
        with self._tar.open("ab") as tar:
            tar.truncate(start)
            tar.write(piece)

    def unpack(self) -> None:
        unpack_space(self._tar, Folder(self.root, self.workspace.owner))
        self._tar.unlink()


async def keep(frames: Frames, root: Path) -> None:
    """Until the bot hangs up."""
    volume = Volume(root, private=await frames.receive())
    volume.workspace.create()  # Or a pod that mounts it would have it made, as root's.
    working = {asyncio.create_task(_beat(frames))}
    with suppress(OSError):
        while True:
            request = await frames.receive()
            working.add(task := asyncio.create_task(_answer(frames, volume, request)))
            task.add_done_callback(working.discard)


async def _beat(frames: Frames) -> None:
    with suppress(OSError):
        while True:
            await frames.send(None)
            await asyncio.sleep(HEARTBEAT_SECONDS)


async def _answer(frames: Frames, volume: Volume, request: Any) -> None:
    id, method, arguments, keywords = request

    def work() -> bytes:
        try:
            return packed([id, None, getattr(volume, method)(*arguments, **keywords)])
        except FileRefused as refusal:
            return packed([id, REFUSED, str(refusal)])
        except Exception as error:
            traceback.print_exc()
            why = isinstance(error, OSError) and error.strerror
            return packed([id, FAILED, why or type(error).__name__])

    with suppress(OSError):
        await frames.send_packed(await asyncio.to_thread(work))


async def main() -> None:
    async with dial(KEEPER) as frames:
        await keep(frames, Path(sys.argv[1] if sys.argv[1:] else "/volume"))
        os._exit(0)  # No thread may go on writing once the bot has given up on it.


if __name__ == "__main__":
    run(lambda: asyncio.run(main()))
