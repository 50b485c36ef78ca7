"""How the command line talks to a running bot, which alone writes the store."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_workers.folders import Folders


def _socket(folders: Folders) -> Path:
    """In the runtime folder, which is closed to other users and in no container."""
    return folders.runtime / "control.sock"


@asynccontextmanager
async def answering(
    folders: Folders, handlers: Mapping[str, Callable[..., Awaitable[Json]]]
) -> AsyncIterator[None]:
    """A request names its handler in "do", and its other fields are the arguments."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            request = json.loads(await reader.readline())
            writer.write(json.dumps(await handlers[request.pop("do")](**request)).encode())
        except Refused as refusal:
            writer.write(json.dumps({"refused": str(refusal)}).encode())
        finally:
            writer.close()

    server = await asyncio.start_unix_server(answer, _socket(folders))
    try:
        yield
    finally:
        server.close()
        _socket(folders).unlink(missing_ok=True)


def ask(folders: Folders, request: Json, seconds: float | None = 15) -> Json | None:
    """The answer, or None if no bot is running. Raises `Refused`."""
    with socket.socket(socket.AF_UNIX) as bot:
        bot.settimeout(seconds)
        try:
            bot.connect(str(_socket(folders)))
            bot.sendall(json.dumps(request).encode() + b"\n")
            with bot.makefile("rb") as stream:
                said = stream.read()
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except PermissionError:
            raise Refused(f"{folders.home} is another user's. Run this as that user.") from None
        except TimeoutError:
            raise Refused("The bot runs, but does not answer. Restart it.") from None
        except ConnectionError:
            said = b""
    if not said:
        raise Refused("The bot stopped before it answered. What it had begun goes on at its start.")
    answer: Json = json.loads(said)
    if "refused" in answer:
        raise Refused(answer["refused"])
    return answer
