"""Looks after the folders in which isolated servers keep their state."""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from selfwright_bot.containers.shares import Shares
from selfwright_bot.domain.servers import SECRET_HOMES
from selfwright_bot.store.agents import Agents
from selfwright_memory.folder import FileRefused, Folder, remove_tree
from selfwright_workers.folders import SERVERS, SPACES, Folders, agent_owner

KEPT_SECONDS = 7 * 86_400  # After a server's removal, so that undoing that brings its state back.


async def tidy_server_state(folders: Folders, agents: Agents, shares: Shares) -> None:
    isolated = {
        agent.id: [server.name for server in shares.isolated(agent.id)] for agent in agents.all()
    }
    await asyncio.to_thread(tidy, folders, isolated, time.time())


def tidy(folders: Folders, isolated: dict[str, list[str]], now: float) -> None:
    """`isolated` has each agent's isolated servers."""
    for agent, names in isolated.items():
        for space in [None, *(each.name for each in folders.agent(agent).glob(f"{SPACES}/*"))]:
            own = folders.agent(agent, space) / SERVERS
            for name in names:
                _take_out(Folder(folders.workspace(agent, space), agent_owner()), own / name, now)
            for folder in own.glob("*"):
                with suppress(FileNotFoundError):  # Its space was deleted just now.
                    _expire(folder, folder.name in names, now)


def _take_out(workspace: Folder, folder: Path, now: float) -> None:
    """What it kept before it was isolated may hold its secret, and code that a shell put there.

    So that goes where neither of the two can reach it.
    """
    if workspace.exists(path := f"{SECRET_HOMES}/{folder.name}"):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileRefused), workspace.parent_of(path) as (parent, name):
            os.rename(name, folder / f"before-{now:.0f}", src_dir_fd=parent)


def _expire(folder: Path, is_live: bool, now: float) -> None:
    mark = folder / "removed"
    if is_live:
        mark.unlink(missing_ok=True)
    elif not mark.exists():
        mark.touch()
    elif now - mark.stat().st_mtime > KEPT_SECONDS:
        remove_tree(folder)
