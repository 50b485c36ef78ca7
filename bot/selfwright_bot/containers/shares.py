"""Which container gets which part of a revision, and so which one serves a tool."""

from functools import cache

from selfwright_bot.base.types import Json
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.gate_bypasses import without_bypasses
from selfwright_bot.domain.servers import is_isolated
from selfwright_bot.store.agents import Agents
from selfwright_workers.revision import Revision, Server

_shipped = cache(shipped_revision)


def server_of(tool: str) -> str:
    """The name of the server that a tool's name points to, or ""."""
    return tool.split("__")[1] if tool.startswith("mcp__") else ""


def server_space(agent: str, server: Server, person: str = "") -> Space:
    """An isolated server has one for the agent, or with a personal login one for each person."""
    return Space(agent, person if server.login == "personal" else "", server.name)


def server_share(revision: Revision, name: str) -> Revision:
    """That server alone, under the shipped runner: the agent's own may hold a builder's code."""
    servers = tuple(server for server in revision.servers if server.name == name)
    files = _shipped().files | {"Dockerfile": revision.files["Dockerfile"]}
    return revision.model_copy(
        update={"servers": servers, "files": files, "stock": _shipped().stock}
    )


class Shares:
    def __init__(self, agents: Agents, *, team_mode: bool) -> None:
        self._agents = agents
        self._team_mode = team_mode

    def isolated(self, agent: str, revision: Revision | None = None) -> list[Server]:
        """In that revision, or else in the live one."""
        content = revision or self._agents.live(agent).content
        servers = content.servers and self._agents.get(agent).share_of(content).servers
        return [each for each in servers if is_isolated(each, team_mode=self._team_mode)]

    def serving(self, tool: str, space: Space, person: str) -> Space:
        """Whose container runs this tool, when that person's turn in that space calls it."""
        for server in self.isolated(space.agent) if server_of(tool) else ():
            if server.name == server_of(tool):
                return server_space(space.agent, server, person)
        return space

    def last_listed(self, agent: str, name: str, person: str) -> list[Json]:
        """That server's tools, as far as this person's turns may know them."""
        is_personal = any(s.name == name and s.login == "personal" for s in self.isolated(agent))
        return self._agents.server_tools(agent, name, person if is_personal else "")

    def of(self, space: Space, revision: Revision) -> Revision:
        """All that this space's container gets."""
        content = self._agents.get(space.agent).share_of(revision)
        hosts = without_bypasses(content, team_mode=self._team_mode)
        content = content.model_copy(update={"hosts": hosts})
        isolated = self.isolated(space.agent, revision)
        if space.server:
            fitting = [s for s in isolated if (s.login == "personal") == space.is_private]
            return server_share(content.model_copy(update={"servers": fitting}), space.server)
        servers = tuple(server for server in content.servers if server not in isolated)
        return content.model_copy(update={"servers": servers})

    def fingerprint(self, space: Space, revision: Revision) -> str:
        """What its share depends on beyond the revision: the mode, and the shipped runner."""
        names = sorted(server.name for server in self.isolated(space.agent, revision))
        if space.server:
            return _shipped().stock if space.server in names else ""
        return " ".join(names)
