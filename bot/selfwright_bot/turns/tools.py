"""The bot's tools for chat and memory."""

import asyncio
import posixpath
import shutil
import time
import uuid
from pathlib import Path
from typing import Any

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.domain.chat import File
from selfwright_bot.domain.tools import Arguments, BotTool, Caller
from selfwright_bot.store.store import Store
from selfwright_memory.folder import FileRefused
from selfwright_memory.workspace import LARGEST_FILE, MOUNT

MOST_SENT_BYTES = 2_000_000_000
_DELIVERY_SECONDS = 3600
_KEPT_SECONDS = 7 * 24 * 3600


class FileToSend(Arguments):
    path: str
    caption: str = ""


class Query(Arguments):
    words: str


def conversation_tools(
    store: Store, memory: Memory, outbox: Outbox, sent: Path
) -> list[BotTool[Any]]:
    keeping = asyncio.Lock()

    async def send_file(caller: Caller, given: FileToSend) -> Json:
        path = posixpath.normpath(posixpath.join(MOUNT, given.path))
        if not path.startswith(f"{MOUNT}/"):
            raise Refused(f"Only files in {MOUNT} can be sent. Copy it there first.")
        folder = memory.workspace(caller.conversation.agent).folder
        try:
            data = await asyncio.to_thread(
                folder.read, path.removeprefix(f"{MOUNT}/"), LARGEST_FILE
            )
        except FileRefused as refusal:
            raise Refused(f"Not sent. {refusal}") from None
        if not data:
            raise Refused(f"Not sent: {path} is empty.")
        # A copy, since the agent may change the file before the platform takes it.
        copy = sent / uuid.uuid4().hex[:12] / posixpath.basename(path)
        async with keeping:
            await asyncio.to_thread(_keep, copy, data)
        post = File(copy.name, str(copy), given.caption)
        outbox.put(
            f"file:{copy.parent.name}",
            caller.conversation.place,
            post,
            under=caller.conversation.root,
        )
        return {"sent": copy.name, "bytes": len(data)}

    async def search(caller: Caller, given: Query) -> Json:
        return {
            "memory": store.memories.search_memory(caller.conversation.agent, given.words),
            "conversations": store.memories.search_chat(caller.conversation, given.words),
        }

    return [
        BotTool("send_file", "Send a file in /workspace to this chat.", FileToSend, send_file),
        BotTool(
            "search",
            "Search your memory and past conversations, but for other people's direct messages.",
            Query,
            search,
        ),
    ]


def _keep(copy: Path, data: bytes) -> None:
    """Old copies make room for it, but none that may well be on its way."""
    held = {file: file.stat() for file in copy.parent.parent.glob("*/*")}
    size = len(data) + sum(status.st_size for status in held.values())
    for file, status in sorted(held.items(), key=lambda each: each[1].st_mtime):
        kept_for = _DELIVERY_SECONDS if size > MOST_SENT_BYTES else _KEPT_SECONDS
        if time.time() - status.st_mtime > kept_for:
            shutil.rmtree(file.parent, ignore_errors=True)
            size -= status.st_size
    if size > MOST_SENT_BYTES:
        raise Refused(f"Not sent: {MOST_SENT_BYTES:,} bytes an hour is the limit. Send it later.")
    copy.parent.mkdir(parents=True)
    copy.write_bytes(data)
