"""How a program in a pod starts, and reaches the bot."""

import asyncio
import os
import signal
import ssl
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import cache

from selfwright_pods.frames import BOT_NAME, Frames

PATIENCE_SECONDS = 20
REFUSED = "The bot no longer expects this pod."


def bot_address() -> tuple[str, int]:
    host, _, port = os.environ["SELFWRIGHT_LINK_ADDRESS"].rpartition(":")
    return host.strip("[]"), int(port)


def unreachable(error: OSError) -> str:
    return (
        f"A pod can't reach the bot at {os.environ['SELFWRIGHT_LINK_ADDRESS']} "
        f"({error.strerror or str(error) or 'no answer'}). "
        "Check SELFWRIGHT_LINK_ADDRESS, the bot's Service and the NetworkPolicies."
    )


@asynccontextmanager
async def dial(wanted: str, handshakes: asyncio.Semaphore | None = None) -> AsyncIterator[Frames]:
    """Raises `PermissionError` if the bot refuses, and another `OSError` if it is not there."""
    async with handshakes or asyncio.Semaphore(), asyncio.timeout(PATIENCE_SECONDS):
        reader, writer = await asyncio.open_connection(
            *bot_address(), ssl=_context(), server_hostname=BOT_NAME
        )
        frames = Frames(reader.read, writer)
        await frames.send([os.environ["SELFWRIGHT_CREDENTIAL"], wanted])
        is_admitted = await frames.receive()
    with closing(writer):
        if not is_admitted:
            raise PermissionError(REFUSED)
        yield frames


def run(program: Callable[[], None]) -> None:
    """It is a container's first process, which ignores any signal that it has no handler for."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    try:
        program()
    except OSError as error:
        is_network = not error.filename and str(error) != REFUSED
        sys.exit(unreachable(error) if is_network else str(error))


@cache
def _context() -> ssl.SSLContext:
    return ssl.create_default_context(cadata=os.environ["SELFWRIGHT_AUTHORITY"])
