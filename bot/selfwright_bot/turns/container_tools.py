"""The tools that run in a container: the runner's own, and those of MCP servers."""

from functools import partial
from typing import Any, Protocol

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.containers.activity import RecordedCall
from selfwright_bot.containers.calls import ContainerCalls
from selfwright_bot.containers.frames import (
    Interrupted,
    RunnerState,
    TextBlock,
    ToolResult,
    Withheld,
)
from selfwright_bot.containers.quota import Quota
from selfwright_bot.containers.shares import server_of
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.tools import EVERY_ROLE, Arguments, BotTool, Caller
from selfwright_bot.logins.calls import LoginCalls
from selfwright_bot.store.vault import Vault
from selfwright_bot.turns.background import lacks_background, with_background
from selfwright_bot.turns.presenter import activity_of
from selfwright_bot.turns.secret_hints import secret_hint
from selfwright_bot.turns.server_tools import all_fit, tools_by_server, within_budget

_WAITING = "Many commands are running, so this is waiting its turn. /stop leaves the line."
_DESCRIBE = (
    "The whole description and schema of a tool that is marked [short]. "
    "Read it before you first call that tool, which you then call as usual."
)


class _ToolName(Arguments):
    name: str


class Guard(Protocol):
    """The gate, which lies a layer above."""

    def offered(self, caller: Caller, definitions: list[Json]) -> list[Json]: ...

    def check(
        self, caller: Caller, name: str, given: Json, state: RunnerState
    ) -> Withheld | None: ...


class ContainerTools:
    def __init__(
        self,
        supervisor: Supervisor,
        calls: ContainerCalls,
        logins: LoginCalls,
        gate: Guard,
        quota: Quota,
        vault: Vault,
    ) -> None:
        self._supervisor = supervisor
        self._calls = calls
        self._logins = logins
        self._gate = gate
        self._quota = quota
        self._vault = vault

    async def offered(self, caller: Caller) -> tuple[list[Json], list[BotTool[Any]]]:
        """With the bot's tools that go with them."""
        state = await self._supervisor.tools(caller.space)
        names, servers = {each.name for each in state.servers}, self._of_servers(caller, state)
        own = [with_background(tool) for tool in state.tools if server_of(tool.name) not in names]
        return [*own, *within_budget(servers)], self.helpers(caller, any_short=not all_fit(servers))

    def helpers(self, caller: Caller, *, any_short: bool = False) -> list[BotTool[Any]]:
        """The bot's tools for getting at a server's."""
        describe = BotTool(
            "describe_tool", _DESCRIBE, _ToolName, self._describe, EVERY_ROLE, any_short
        )
        return [describe, *self._logins.tools(caller)]

    async def lacks_background(self, name: str, caller: Caller) -> bool:
        state = await self._supervisor.tools(caller.space)
        return any(tool.name == name and lacks_background(tool) for tool in state.tools)

    async def run(self, name: str, given: Json, caller: Caller, record: RecordedCall) -> ToolResult:
        def on_wait(waits: bool) -> None:
            caller.progress(_WAITING if waits else activity_of({"name": name, "input": given}))

        def progress(line: str) -> None:
            caller.progress(f"{name}: {line}")

        space, person, here = caller.space, caller.cause.sender.id, str(caller.conversation.id)
        record.container = self._supervisor.shares.serving(name, space, person)
        check = partial(self._gate.check, caller, name, given)
        call = partial(self._calls.run, name, given, space, person, here, check, on_wait, progress)
        result = await self._logins.run(name, caller, call)
        if isinstance(result, Interrupted | Withheld):
            return result
        notes = await self._quota.warning(space), secret_hint(name, given, self._vault)
        result.content.extend(TextBlock(text=f"[Selfwright] {note}") for note in notes if note)
        return result

    def _of_servers(self, caller: Caller, state: RunnerState) -> list[list[Json]]:
        shares, person = self._supervisor.shares, caller.cause.sender.id
        servers = tools_by_server(
            state, partial(shares.last_listed, caller.agent.id, person=person)
        )
        return [self._gate.offered(caller, tools) for tools in servers]

    async def _describe(self, caller: Caller, given: _ToolName) -> Json:
        state = await self._supervisor.tools(caller.space)
        for tools in self._of_servers(caller, state):
            for tool in tools:
                if tool["name"] == given.name:
                    return tool
        raise Refused(f"No server has a tool {given.name} now. Give a whole name from your list.")
