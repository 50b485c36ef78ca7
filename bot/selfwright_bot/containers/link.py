"""One connection to a runner, from its welcome to its end."""

import asyncio
import itertools
import json
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from selfwright_bot.base.compute import TooHeavy, compute
from selfwright_bot.base.types import Json, Progress
from selfwright_bot.containers.forwards import Forwards
from selfwright_bot.containers.frames import (
    LARGEST_FRAME,
    BadFrame,
    CutShort,
    FilePiece,
    Interrupted,
    RunnerState,
    ServerState,
    TextBlock,
    ToolResult,
    checked,
    parse,
    parse_large,
)
from selfwright_bot.containers.lanes import Lanes, OnWait
from selfwright_bot.domain.text import clip

_PING_SECONDS = 5
_MOST_MISSED_PINGS = 5

MOST_FRAMES = 2000
MOST_BYTES = 256 * 2**20
_WINDOW_SECONDS = 10
_LARGE_FRAME = 2**19
_PROGRESS_SECONDS = 1  # The runner sends less often, but it can be changed.
_LONGEST_PROGRESS = 200
_LONGEST_INSTRUCTIONS = 2000
_MOST_FILE_BYTES = 50 * 2**20

Hide = Callable[[str], str]


class OverLimit(Exception):
    """Says which limit, as a reason for ending the link."""


@dataclass
class Files:
    """What a call saves, when that belongs in another container's workspace."""

    folder: str  # As the caller will see it.
    received: dict[str, bytearray] = field(default_factory=dict)
    size: int = 0

    def add(self, piece: FilePiece) -> None:
        self.size += max(len(piece.data), 4096)
        if self.size > _MOST_FILE_BYTES:
            raise OverLimit(f"It sent over {_MOST_FILE_BYTES:,} bytes of files for one call.")
        self.received.setdefault(piece.name, bytearray()).extend(piece.data)

    def hide(self, hide: Hide) -> None:
        for data in self.received.values():
            data[:] = hide(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


class LimitedReader:
    """Reads all that one container says, so that connecting again wins it no new allowance."""

    def __init__(self) -> None:
        self._since, self._frames, self._bytes = time.monotonic(), 0, 0

    async def line(self, reader: asyncio.StreamReader, largest: int) -> bytes:
        """Empty at the end. It reads in pieces, so that only a welcome link can hold much."""
        line = bytearray()
        while not line.endswith(b"\n"):
            try:
                piece = await reader.readuntil(b"\n")
            except asyncio.LimitOverrunError as overrun:
                piece = await reader.readexactly(overrun.consumed)
            except asyncio.IncompleteReadError:
                return b""
            self._count(piece)
            line += piece
            if len(line) > largest:
                raise OverLimit(f"It sent a message of over {largest:,} bytes.")
        return bytes(line)

    def _count(self, piece: bytes) -> None:
        if time.monotonic() - self._since > _WINDOW_SECONDS:
            self._since, self._frames, self._bytes = time.monotonic(), 0, 0
        self._frames += piece.endswith(b"\n")
        self._bytes += len(piece)
        if self._frames > MOST_FRAMES or self._bytes > MOST_BYTES:
            raise OverLimit(
                f"It sent over {MOST_FRAMES:,} messages or {MOST_BYTES:,} bytes "
                f"in {_WINDOW_SECONDS} seconds."
            )


class Link:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        hider: Callable[[], Hide],
        forwards: Forwards | None = None,
    ) -> None:
        self.state = RunnerState(tools=[])
        self.ended: str | None = None  # Why, once it has.
        self._reader = reader
        self._writer = writer
        self._hider = hider
        self._forwards = forwards
        self._ids = itertools.count(1)
        self._calls: dict[str, asyncio.Future[ToolResult]] = {}
        self._files: dict[str, Files] = {}
        self._listed: set[str] = set()  # The servers in the last welcome.
        self._progress: dict[str, tuple[Progress, float]] = {}  # With when it may next be told.
        self._lanes = Lanes()
        self._missed_pings = 0
        self._news = asyncio.Event()

    async def serve(
        self, servers: list[Json], limited: LimitedReader, on_ready: Callable[[], None]
    ) -> None:
        self.welcome(servers)
        watchdog = asyncio.create_task(self._watch())
        try:
            while line := await limited.line(self._reader, LARGEST_FRAME):
                is_large = len(line) > _LARGE_FRAME
                frame = (
                    await compute(parse_large, line, size=len(line)) if is_large else parse(line)
                )
                if self._take(frame) == "state":
                    on_ready()
                await asyncio.sleep(0)  # A runner that floods the link must not starve the rest.
        except (OverLimit, BadFrame) as reason:
            self.end(str(reason))
        except (ValueError, KeyError, TypeError, RecursionError, TooHeavy):
            self.end("It sent something that is not a message of the link.")
        except OSError:
            pass
        finally:
            watchdog.cancel()
            self.end("It closed the link.")

    def welcome(self, servers: list[Json]) -> None:
        """The runner stops the servers that are no longer listed."""
        self._listed = {server["name"] for server in servers}
        forwards = self._forwards.specs() if self._forwards else []
        self._send(type="welcome", servers=servers, forwards=forwards)

    def end(self, reason: str, cut_short: str = "") -> None:
        """`cut_short` tells the open calls why, if the bot chose to end them."""
        self.ended = self.ended or reason
        self._writer.transport.abort()
        for call in self._calls.values():
            if not call.done():
                call.set_result(CutShort(cut_short) if cut_short else Interrupted())
        self._news.set()

    async def call(
        self,
        tool: str,
        input: Json,
        conversation: str,
        on_wait: OnWait = lambda waits: None,
        files: Files | None = None,
        progress: Progress = lambda line: None,
    ) -> ToolResult:
        """It waits here for its turn, so the runner counts its timeout from its start."""
        if self._forwards:
            await self._forwards.prepared()  # A host works from the moment that it is live.
        async with self._lanes.place(tool, input, on_wait):
            result = await self._call(tool, input, conversation, files, progress)
        if files and files.received:
            await asyncio.to_thread(files.hide, self._hider())
        return result

    async def _call(
        self, tool: str, input: Json, conversation: str, files: Files | None, progress: Progress
    ) -> ToolResult:
        if self.ended:
            return ToolResult.of("Not run: the container was restarting. Try again.", is_error=True)
        id = str(next(self._ids))
        result = self._calls[id] = asyncio.Future[ToolResult]()
        self._progress[id], more = (progress, 0), {}
        if files:
            self._files[id], more = files, {"files": files.folder}
        self._send(type="call", id=id, tool=tool, input=input, conversation=conversation, **more)
        try:
            return await result
        except asyncio.CancelledError:
            self._send(type="cancel", id=id)
            raise
        finally:
            del self._calls[id], self._progress[id]
            self._files.pop(id, None)

    def stop(self, conversation: str) -> None:
        """End what its commands have left running."""
        self._send(type="stop", conversation=conversation)

    async def started(self, names: Collection[str]) -> list[ServerState]:
        """Wait until each of these servers has connected or failed."""
        while True:
            servers = [server for server in self.state.servers if server.name in names]
            settled = {server.name for server in servers if server.status != "starting"}
            if self.ended or settled >= self._listed.intersection(names):
                return servers
            self._news.clear()
            await self._news.wait()

    def _take(self, frame: Json) -> object:
        match frame["type"]:
            case "pong":
                self._missed_pings = 0
            case "state":
                self.state = checked(RunnerState, frame)
                hide = self._hider()
                for tool in self.state.tools:
                    tool.description = hide(tool.description)
                    tool.input_schema = _hidden_in(tool.input_schema, hide)
                for server in self.state.servers:
                    server.error = hide(server.error or "")[:500]
                    server.instructions = clip(hide(server.instructions), _LONGEST_INSTRUCTIONS)
                self._news.set()
            case "file" if files := self._files.get(frame["id"]):
                files.add(checked(FilePiece, frame))
            case "progress" if frame["id"] in self._progress:
                tell, due = self._progress[frame["id"]]
                if (now := time.monotonic()) >= due:
                    self._progress[frame["id"]] = tell, now + _PROGRESS_SECONDS
                    tell(self._hider()(str(frame["text"]))[:_LONGEST_PROGRESS])
            case "result" if (call := self._calls.get(frame["id"])) and not call.done():
                result, hide = checked(ToolResult, frame), self._hider()
                for block in result.content:
                    if isinstance(block, TextBlock):
                        block.text = hide(block.text)
                call.set_result(result)
        return frame["type"]

    async def _watch(self) -> None:
        # Counted in pings and not by the clock, so that a bot that was paused blames no runner.
        while self._missed_pings < _MOST_MISSED_PINGS:
            self._missed_pings += 1
            self._send(type="ping")
            await asyncio.sleep(_PING_SECONDS)
        self.end("It stopped answering.")

    def _send(self, **frame: object) -> None:
        if not self.ended:
            self._writer.write(json.dumps(frame).encode() + b"\n")


def _hidden_in(schema: Any, hide: Hide, key: str = "") -> Any:
    """A default or an example may hold a secret. What gives the schema its shape is left alone."""
    if isinstance(schema, dict):
        return {name: _hidden_in(value, hide, name) for name, value in schema.items()}
    if isinstance(schema, list):
        return [_hidden_in(value, hide, key) for value in schema]
    is_prose = isinstance(schema, str) and key not in ("type", "required", "$ref")
    return hide(schema) if is_prose else schema
