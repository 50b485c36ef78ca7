"""The tools that an agent's runner offers, so that the model can be asked while it sleeps.

Only the team's container is believed. What a private one lists could hold something private.
"""

from selfwright_bot.containers.frames import RunnerState, RunnerTool, ServerState
from selfwright_bot.store.agents import Agents, StoredRevision


def remember(agents: Agents, agent: str, revision: int, state: RunnerState) -> None:
    """A server that is starting keeps the tools that it last had."""
    tools = {tool.name: tool.model_dump() for tool in state.tools}
    for server in state.servers:
        listed = [tools.pop(name) for name in server.tools if name in tools]
        if server.status != "starting" and listed != agents.server_tools(agent, server.name):
            agents.set_server_tools(agent, server.name, listed)
    if list(tools.values()) != agents.runner_tools(revision):
        agents.set_runner_tools(revision, list(tools.values()))


def recalled(agents: Agents, agent: str, revision: StoredRevision) -> RunnerState | None:
    """As if its servers were starting. None unless all of it is known."""
    tools = agents.runner_tools(revision.id)
    names = [server.name for server in agents.get(agent).share_of(revision.content).servers]
    if tools is None or not all(agents.server_tools(agent, name) for name in names):
        return None
    return RunnerState(
        tools=[RunnerTool.model_construct(**tool) for tool in tools],
        servers=[ServerState(name=name, status="starting") for name in names],
    )
