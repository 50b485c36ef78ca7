"""How the command line asks the bot for an undo, since the bot alone writes the store."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from selfwright_bot.changes import cards
from selfwright_bot.changes.change import OPERATOR, State
from selfwright_bot.changes.reversals import Reversals
from selfwright_bot.changes.road import Road
from selfwright_bot.errors import Refused
from selfwright_bot.store.agents import MAIN
from selfwright_workers.folders import Folders


def _socket(folders: Folders) -> Path:
    """In the runtime folder, which is closed to other users and in no container."""
    return folders.runtime / "control.sock"


@asynccontextmanager
async def answering_control(
    folders: Folders, reversals: Reversals, road: Road
) -> AsyncIterator[None]:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            asked = json.loads(await reader.readline())
            change = await road.finished(reversals.undo(OPERATOR, MAIN, asked["undo"], None).id)
            done, text = change.state is State.LIVE, f"{cards.name(change)}: {cards.status(change)}"
        except Refused as refusal:
            done, text = False, str(refusal).replace("/changes", "`selfwright changes`")
        writer.write(json.dumps({"done": done, "text": text}).encode())
        writer.close()

    server = await asyncio.start_unix_server(answer, _socket(folders))
    try:
        yield
    finally:
        server.close()
        _socket(folders).unlink(missing_ok=True)


async def ask_for_undo(folders: Folders, change: int | None) -> str | None:
    """The outcome, or None if no bot is running. Raises `Refused` if nothing was undone."""
    try:
        reader, writer = await asyncio.open_unix_connection(_socket(folders))
    except (FileNotFoundError, ConnectionRefusedError):
        return None
    writer.write(json.dumps({"undo": change}).encode() + b"\n")
    said = await reader.read()
    writer.close()
    if not said:
        raise Refused(
            "The bot stopped. The undo goes on at its next start: see `selfwright changes`."
        )
    answer = json.loads(said)
    if not answer["done"]:
        raise Refused(answer["text"])
    return str(answer["text"])
