"""Has the state of isolated servers put where it belongs, and that of removed ones expire.

A workspace is tidied before its container starts, so that no shell finds a secret that a server
left there. That misses those that stay awake or stay asleep, so all that are open are also tidied
when the bot starts, after a change, and each hour.
"""

import time
from contextlib import suppress

from selfwright_bot.containers.shares import Shares
from selfwright_bot.containers.workspaces import Workspace, Workspaces
from selfwright_bot.store.agents import Agents
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.jobs import JobFailed


async def tidy_server_state(workspaces: Workspaces, agents: Agents, shares: Shares) -> None:
    """One that is closed is left until its container next starts."""
    for agent in agents.all():
        for workspace in map(workspaces.of, workspaces.spaces_of(agent.id)):
            with suppress(JobFailed):
                if workspace.is_open:
                    await tidy_workspace(workspace, agent.id, shares)


async def tidy_workspace(workspace: Workspace, agent: str, shares: Shares) -> None:
    isolated = [server.name for server in shares.isolated(agent)]
    await workspace.run(SpaceFiles.tidy_servers, isolated, time.time())
