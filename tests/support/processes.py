"""Looks at the processes that a test started."""

import asyncio
from contextlib import suppress
from pathlib import Path


def _stat(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return ["Z", "0"]


def parent(pid):
    return int(_stat(pid)[1])


def alive(pid):
    return _stat(pid)[0] not in "ZX"


def children(pid):
    everyone = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [other for other in everyone if parent(other) == pid and alive(other)]


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


async def until(condition):
    """Other processes give no event to wait on."""
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def ended(pids):
    await until(lambda: not any(map(alive, pids)))


def wait_until(condition):
    asyncio.run(until(condition))
