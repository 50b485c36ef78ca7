"""The bot's tools for chat and memory."""

import posixpath
from typing import Any

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.containers.memory import Memory
from selfwright_bot.domain.chat import File
from selfwright_bot.domain.tools import Arguments, BotTool, Caller
from selfwright_bot.store.memories import SEARCH_SECONDS
from selfwright_bot.store.store import Store
from selfwright_bot.turns.sent import SentFiles
from selfwright_memory.folder import FileRefused
from selfwright_memory.space_files import SpaceFiles
from selfwright_memory.workspace import LARGEST_FILE, MOUNT, TEAM_MOUNT
from selfwright_workers.jobs import JobFailed


class FileToSend(Arguments):
    path: str
    caption: str = ""


class Query(Arguments):
    words: str


def conversation_tools(
    store: Store, memory: Memory, outbox: Outbox, sent: SentFiles
) -> list[BotTool[Any]]:
    async def send_file(caller: Caller, given: FileToSend) -> Json:
        path = posixpath.normpath(posixpath.join(MOUNT, given.path))
        mount, space = MOUNT, caller.space
        if space.is_private and path.startswith(f"{TEAM_MOUNT}/"):
            mount, space = TEAM_MOUNT, space.team
        if not path.startswith(f"{mount}/"):
            raise Refused(f"Only files in {MOUNT} can be sent. Copy it there first.")
        try:
            data = await memory.workspaces.of(space).run(
                SpaceFiles.read, path.removeprefix(f"{mount}/"), LARGEST_FILE
            )
        except (FileRefused, JobFailed) as refusal:
            raise Refused(f"Not sent. {refusal}") from None
        if not data:
            raise Refused(f"Not sent: {path} is empty.")
        copy = await sent.keep(posixpath.basename(path), data)
        post = File(copy.name, str(copy), given.caption)
        outbox.put(
            f"file:{copy.parent.name}",
            caller.conversation.place,
            post,
            under=caller.conversation.root,
        )
        return {"sent": copy.name, "bytes": len(data)}

    async def search(caller: Caller, given: Query) -> Json:
        here, audience = caller.conversation, caller.space.audience
        memories, team = store.memories, memory.team_mode
        try:
            return {
                "memory": await memories.search_memory(
                    here.agent, given.words, audience, team=team
                ),
                "conversations": await memories.search_chat(here, given.words, team=team),
            }
        except TimeoutError:
            raise Refused(
                f"The search was stopped after {SEARCH_SECONDS} s. Use fewer or rarer words."
            ) from None

    return [
        BotTool("send_file", "Send a file in /workspace to this chat.", FileToSend, send_file),
        BotTool(
            "search",
            "Search your memory and past conversations, but for other people's direct messages.",
            Query,
            search,
        ),
    ]
