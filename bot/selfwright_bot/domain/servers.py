"""Where an MCP server runs, and a server without its rules or without what its build found."""

from selfwright_bot.domain.secrets import secrets_of
from selfwright_memory.server_state import SECRET_HOMES
from selfwright_workers.revision import Server

HOMES = ".servers"  # In a workspace.


def home_in_workspace(server: Server) -> str:
    """The folder of a stdio server that runs in a space's container."""
    return f"{SECRET_HOMES if secrets_of(server) else HOMES}/{server.name}"


def is_isolated(server: Server, *, team_mode: bool) -> bool:
    """Whether it runs, or is called from, a container of its own, where the agent has no shell.

    A rule is only real for such a server, so in shared mode a rule is what asks for that. Any
    rule does, or allowing the last tool would hand the server's secret to the shell.
    """
    if server.isolated or server.login:
        return True
    return bool((team_mode or server.tools) and (server.url or secrets_of(server)))


def without_rules(server: Server) -> Server:
    return server.model_copy(update={"tools": {}})


def unbuilt(server: Server) -> Server:
    """As it was asked for, before a build pinned its packages."""
    return server.model_copy(update={"package": None, "dependencies": (), "launch": ()})
