"""The tools that a model is offered: the runner's, and the bot's own."""

import json
from collections.abc import Iterable
from functools import partial
from typing import Any, Protocol

from pydantic import ValidationError

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.containers.activity import ActivityRecorder, RecordedCall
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
from selfwright_bot.domain.activity import Outcome
from selfwright_bot.domain.text import mended
from selfwright_bot.domain.tools import Arguments, BotTool, Caller, Given
from selfwright_bot.logins.calls import LOG_IN, LoginCalls
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_bot.turns.background import (
    Background,
    InBackground,
    lacks_background,
    with_background,
)
from selfwright_bot.turns.presenter import activity_of
from selfwright_bot.turns.secret_hints import secret_hint
from selfwright_bot.turns.server_tools import DESCRIBE_TOOL, tools_by_server, within_budget

LONGEST_RESULT = 200_000  # The runner caps its output well below this, but it can be changed.
_WAITING = "Many commands are running, so this is waiting its turn. /stop leaves the line."


class _ToolName(Arguments):
    name: str


class Guard(Protocol):
    """The gate, which lies a layer above."""

    def offered(self, caller: Caller, definitions: list[Json]) -> list[Json]: ...

    def check(
        self, caller: Caller, name: str, given: Json, state: RunnerState
    ) -> Withheld | None: ...


class _ServerName(Arguments):
    server: str


class Toolbox:
    def __init__(
        self,
        tools: Iterable[BotTool[Any]],
        store: Store,
        supervisor: Supervisor,
        calls: ContainerCalls,
        logins: LoginCalls,
        quota: Quota,
        background: Background,
        vault: Vault,
        gate: Guard,
        activity: ActivityRecorder,
    ) -> None:
        self._supervisor = supervisor
        self._store = store
        self._calls = calls
        self._logins = logins
        self._quota = quota
        self._background = background
        self._gate = gate
        self._activity = activity
        self._vault = vault
        self._bot_tools = {tool.name: tool for tool in tools}
        self._described = {
            name: {
                "name": name,
                "description": tool.description,
                "input_schema": _lean(tool.arguments.model_json_schema()),
            }
            for name, tool in self._bot_tools.items()
        }

    async def offered(self, caller: Caller) -> list[Json]:
        """In a fixed order, so that the prompt cache holds."""
        agent, state = caller.agent, await self._supervisor.tools(caller.space)
        of_servers = within_budget(self._of_servers(caller, state))
        own = [with_background(tool) for tool in state.tools if not server_of(tool.name)]
        listed = [*own, *of_servers, *self._logins.offered(agent.id)]
        listed += [
            self._described[t.name] for t in self._bot_tools.values() if agent.role in t.roles
        ]
        tools = {tool["name"]: tool for tool in listed}
        return [tools[name] for name in sorted(tools)]

    async def run(self, call: Json, caller: Caller) -> ToolResult:
        name, given = call["name"], call["input"]
        approved = self._store.calls.on(caller.approval) if caller.approval else None
        here, decider = caller.conversation, approved.decider if approved else ""
        try:
            with self._activity.call(here, caller.cause, name, given, decided_by=decider) as record:
                record.end_with(result := await self._run(name, given, caller, record))
        except Refused as refusal:
            return _refusal(str(refusal))
        return result

    async def _run(
        self, name: str, given: Json, caller: Caller, record: RecordedCall
    ) -> ToolResult:
        if (tool := self._bot_tools.get(name)) and caller.agent.role in tool.roles:
            answer = await tool.run(caller, _checked(tool.arguments, given))
        elif name == LOG_IN and self._logins.has_servers(caller.agent.id):
            answer = await self._logins.log_in(caller, _checked(_ServerName, given).server)
        elif name == DESCRIBE_TOOL["name"]:
            answer = await self._describe(caller, _checked(_ToolName, given).name)
        elif "background" in given and await self._lacks_background(name, caller):
            rest = {key: value for key, value in given.items() if value is not None}
            if (wanted := rest.pop("background", False)) is False:
                return await self._run_inside(name, rest, caller, record)
            if wanted is not True:
                raise Refused("`background` must be true or false. Nothing was done.")
            answer = self._background.start(caller, _checked(InBackground, rest))
            record.end(Outcome.STARTED)
        else:
            return await self._run_inside(name, given, caller, record)
        return ToolResult.of(json.dumps(mended(answer), ensure_ascii=False))

    def _of_servers(self, caller: Caller, state: RunnerState) -> list[list[Json]]:
        servers = tools_by_server(self._store, caller.agent.id, state)
        return [self._gate.offered(caller, tools) for tools in servers]

    async def _lacks_background(self, name: str, caller: Caller) -> bool:
        state = await self._supervisor.tools(caller.space)
        return any(tool.name == name and lacks_background(tool) for tool in state.tools)

    async def _run_inside(
        self, name: str, given: Json, caller: Caller, record: RecordedCall
    ) -> ToolResult:
        def on_wait(waits: bool) -> None:
            caller.progress(_WAITING if waits else activity_of({"name": name, "input": given}))

        def progress(line: str) -> None:
            caller.progress(f"{name}: {line}")

        person, conversation = caller.cause.sender.id, str(caller.conversation.id)
        record.container = self._supervisor.shares.serving(name, caller.space, person)
        check = partial(self._gate.check, caller, name, given)
        call = partial(
            self._calls.run,
            name,
            given,
            caller.space,
            person,
            conversation,
            check,
            on_wait,
            progress,
        )
        result = await self._logins.run(name, caller, call)
        if isinstance(result, Interrupted | Withheld):
            return result
        notes = await self._quota.warning(caller.space), secret_hint(name, given, self._vault)
        result.content.extend(TextBlock(text=f"[Selfwright] {note}") for note in notes if note)
        return result

    async def _describe(self, caller: Caller, name: str) -> Json:
        state = await self._supervisor.tools(caller.space)
        for tools in self._of_servers(caller, state):
            for tool in tools:
                if tool["name"] == name:
                    return tool
        raise Refused(f"No server has a tool {name} now. Give a whole name from your list.")


def result_block(call_id: str, result: ToolResult) -> Json:
    content: list[Json] = []
    room = LONGEST_RESULT
    for block in result.content:
        if not isinstance(block, TextBlock):
            content.append(block.model_dump())
        elif room > 0 and block.text.strip():
            cut = "\n[The rest was cut off.]" if len(block.text) > room else ""
            content.append({"type": "text", "text": mended(block.text[:room]) + cut})
            room -= len(block.text)
    return {
        "type": "tool_result",
        "tool_use_id": call_id,
        "content": content or [{"type": "text", "text": "(no output)"}],
        "is_error": result.is_error,
    }


def _checked(arguments: type[Given], given: Json) -> Given:
    """Only this `ValidationError` is the model's. One from a tool's body is a fault of ours."""
    try:
        return arguments.model_validate(given)
    except ValidationError as error:
        raise Refused(_explain(error)) from None


def _refusal(reason: str) -> ToolResult:
    return ToolResult.of(json.dumps({"error": mended(reason)}, ensure_ascii=False), is_error=True)


def _explain(error: ValidationError) -> str:
    def one(problem: Any) -> str:
        where = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            return f"There is no argument {where}. Leave it out."
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        return f"{where}: {problem['msg']}."

    return " ".join(map(one, error.errors()[:5]))


def _lean(schema: Json) -> Json:
    """Without what pydantic adds and a model does not need."""
    properties = {
        name: {key: value for key, value in given.items() if key not in ("title", "default")}
        for name, given in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}
