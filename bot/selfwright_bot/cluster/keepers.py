"""One connection to the keeper of a space's volume. What it answers is not trusted."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError

from selfwright_memory.folder import FileRefused
from selfwright_memory.moving import Packed
from selfwright_memory.packing import need_room
from selfwright_pods.frames import HEARTBEAT_SECONDS, Frames, packed
from selfwright_pods.keeper import PIECE, REFUSED, Volume
from selfwright_workers.jobs import JobFailed, Outage

P = ParamSpec("P")
T = TypeVar("T")

_SILENCE_SECONDS = 4 * HEARTBEAT_SECONDS
_ANSWER_SECONDS = 60  # A disk can hang on a node that lives.
_SLOW_ANSWER_SECONDS = 3600
_SLOW = ("measure", "pack", "unpack")
_LOST = "The pod that holds its files has ended, or its disk or node does not answer."


class Keeper:
    def __init__(self, frames: Frames) -> None:
        self.is_alive = True
        self._frames = frames
        self._downloading = asyncio.Lock()  # It has room for one tar.
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[tuple[object, object] | None]] = {}

    async def listen(self) -> None:
        """Until the connection ends."""
        try:
            with suppress(OSError):
                while True:
                    match await self._frames.receive(silence=_SILENCE_SECONDS):
                        case [int(id), failure, result] if id in self._waiting:
                            self._waiting.pop(id).set_result((failure, result))
        finally:
            self.hang_up()

    def hang_up(self) -> None:
        """The keeper then ends."""
        self.is_alive = False
        self._frames.abort()
        while self._waiting:
            self._waiting.popitem()[1].set_result(None)

    async def run(
        self, work: Callable[Concatenate[Volume, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        request = await asyncio.to_thread(
            packed, [id := next(self._ids), work.__name__, args, kwargs]
        )
        # As with a thread, a caller who is cancelled does not stop the work, or anyone else's.
        seconds = _SLOW_ANSWER_SECONDS if work.__name__ in _SLOW else _ANSWER_SECONDS
        if not (answer := await asyncio.shield(self._exchange(id, request, seconds))):
            raise Outage(_LOST)
        failure, result = answer
        if failure == REFUSED:
            raise FileRefused(str(result)[:1000])
        if failure:
            raise JobFailed(f"Its volume can't be used: {str(result)[:200]}.")
        try:
            checked: T = await asyncio.to_thread(_result_type(work).validate_python, result)
        except ValidationError:
            raise JobFailed("The pod that holds its files gave an answer that is none.") from None
        return checked

    async def download(self, file: Path) -> Packed:
        """All of its files, as a tar."""
        async with self._downloading:
            report = await self.run(Volume.pack)
            with file.open("wb") as tar:
                while piece := await self.run(Volume.read_piece, tar.tell()):
                    need_room(file.parent, len(piece))
                    await asyncio.to_thread(tar.write, piece)
        return report

    async def upload(self, file: Path) -> None:
        with file.open("rb") as tar:
            while piece := await asyncio.to_thread(tar.read, PIECE):
                await self.run(Volume.write_piece, tar.tell() - len(piece), piece)
        await self.run(Volume.unpack)

    async def _exchange(
        self, id: int, request: bytes, seconds: float
    ) -> tuple[object, object] | None:
        if not self.is_alive:
            return None
        answer = self._waiting[id] = asyncio.Future()
        try:
            async with asyncio.timeout(seconds):
                await self._frames.send_packed(request)
                await asyncio.wait([answer])
        except OSError:
            self.hang_up()
        return await answer


@cache
def _result_type(work: Callable[..., object]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(work)["return"])
