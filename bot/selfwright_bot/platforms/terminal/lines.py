"""Reads the lines of a pipe or a file, in whatever way they were saved."""

import asyncio
import codecs
import os
import re
import stat
import sys
from collections.abc import AsyncIterator, Iterable

_STRAY_BYTE = re.compile(r"[\udc80-\udcff]")


async def lines(script: Iterable[str] | None) -> AsyncIterator[str]:
    """The script's lines if there is one, and otherwise those of standard input."""
    if script is not None:
        for line in script:
            yield line
    elif sys.stdin is not None:
        rest = ""
        async for text in _decoded(sys.stdin.fileno()):
            *whole, rest = re.split(r"[\r\n]", rest + text)
            for line in whole:
                yield line
        yield rest


def mended(line: str) -> str:
    """Bytes that were not UTF-8 are most likely Windows-1252, so they are read as that."""
    line = _STRAY_BYTE.sub(
        lambda stray: stray[0].encode(errors="surrogateescape").decode("cp1252", "replace"), line
    )
    # Files that were joined have a byte order mark in the middle.
    line = line.replace("\0", "").lstrip("\ufeff").rstrip()
    return line if "\n" in line else line.lstrip()  # Pasted code keeps its indentation.


async def _decoded(fd: int) -> AsyncIterator[str]:
    data = await _read(fd)
    if len(data) == 1:
        data += await _read(fd)
    decoder = _decoder(data)
    while data:
        yield decoder.decode(data)
        data = await _read(fd)
    yield decoder.decode(b"", final=True)


def _decoder(start: bytes) -> codecs.IncrementalDecoder:
    if start.startswith(codecs.BOM_UTF16_LE) or start[1:2] == b"\0":
        return codecs.getincrementaldecoder("utf-16-le")("replace")
    if start.startswith((codecs.BOM_UTF16_BE, b"\0")):
        return codecs.getincrementaldecoder("utf-16-be")("replace")
    return codecs.getincrementaldecoder("utf-8")("surrogateescape")


async def _read(fd: int) -> bytes:
    """Waits in the event loop, since a thread stuck in a read would hold up the exit."""
    mode = os.fstat(fd).st_mode
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(fd):
        loop = asyncio.get_running_loop()
        readable = asyncio.Event()
        loop.add_reader(fd, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(fd)
    return os.read(fd, 65536)
