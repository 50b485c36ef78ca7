"""Works out the rule that holds for each tool of an agent's server."""

from collections.abc import Iterable

from selfwright_bot.base.types import Json
from selfwright_bot.domain.rules import ListedTool, given_rule, reach_the_same, strictest
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Rule, Server


class ToolRules:
    def __init__(self, store: Store, *, team_mode: bool) -> None:
        self._store = store
        self._team_mode = team_mode

    def server(self, agent: str, name: str) -> Server | None:
        """In its live revision."""
        servers = self._store.agents.live(agent).content.servers
        return next((each for each in servers if each.name == name), None)

    def guards(self, agent: str, server: Server) -> bool:
        """If not, all its tools run at once, whatever they are."""
        return self._team_mode or any(each.tools for each in (server, *self._above(agent, server)))

    def listed(self, agent: str, server: Server, definitions: Iterable[Json]) -> list[ListedTool]:
        """Each with the rule that it has once an admin has seen it."""
        above = self._above(agent, server)

        def ruled(tool: ListedTool) -> ListedTool:
            default: Rule = "ask" if self._team_mode and not tool.read_only else "allow"
            own = given_rule(server.tools, server.name, tool) or default
            rule = strictest([own, _floor(above, server, tool)])
            return tool.model_copy(update={"rule": rule})

        return [ruled(ListedTool.of(server.name, each)) for each in definitions]

    def known(self, agent: str, server: Server) -> dict[str, list[ListedTool]]:
        """By its name, the tools that it last listed, if any."""
        definitions = self._store.agents.server_tools(agent, server.name)
        return {server.name: self.listed(agent, server, definitions)} if definitions else {}

    def unseen(self, agent: str, server: Server, tools: Iterable[ListedTool]) -> list[ListedTool]:
        """In team mode these ask at least."""
        if not self._team_mode:
            return []
        seen = self._store.seen_tools.digests(agent, server.name)
        return [tool for tool in tools if tool.digest not in seen]

    def may_be_allowed(self, agent: str, server: Server, tool: ListedTool) -> bool:
        return _floor(self._above(agent, server), server, tool) == "allow"

    def _above(self, agent: str, server: Server) -> list[Server]:
        """The same server in the agents above it, whose rules a specialist must not get round."""
        if not (parent := self._store.agents.get(agent).parent):
            return []
        theirs = self._store.agents.live(parent).content.servers
        same = [each for each in theirs if reach_the_same(each, server)]
        return [*same, *self._above(parent, server)]


def _floor(above: list[Server], server: Server, tool: ListedTool) -> Rule:
    return strictest(given_rule(each.tools, server.name, tool) or "allow" for each in above)
