"""Reads the lines of a pipe or a file, in whatever way they were saved."""

import asyncio
import codecs
import os
import re
import stat
import sys
from collections.abc import AsyncIterator, Iterable

from selfwright_memory.encoding import decode, encoding_of

_CHUNK = 65536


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


def tidied(line: str) -> str:
    """Each line is decoded by itself, since a pipe's later lines can't be waited for."""
    line = decode(line.replace("\0", "").encode(errors="surrogateescape"))
    line = line.lstrip("\ufeff").rstrip()  # Joined files have a byte order mark in the middle.
    return line if "\n" in line else line.lstrip()  # Pasted code keeps its indentation.


async def _decoded(fd: int) -> AsyncIterator[str]:
    data = await _read(fd)
    while not re.search(rb"[\r\n]", data) and len(data) < _CHUNK and (more := await _read(fd)):
        data += more
    if (encoding := encoding_of(data)).startswith(("utf-16", "utf-32")):
        decoder = codecs.getincrementaldecoder(encoding)("replace")
    else:  # The bytes are kept for `tidied`.
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    while data:
        yield decoder.decode(data)
        data = await _read(fd)
    yield decoder.decode(b"", final=True)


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
    return os.read(fd, _CHUNK)
