"""The tools that a model is offered: the runner's, and the bot's own."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from selfwright_bot.agents.frames import Result, Text
from selfwright_bot.agents.link import Link
from selfwright_bot.chat.events import Message
from selfwright_bot.errors import Refused
from selfwright_bot.model.protocol import Json
from selfwright_bot.store.conversations import Conversation
from selfwright_bot.store.store import Store

_LONGEST_RESULT = 200_000  # The runner caps its output well below this, but it can be changed.


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


Given = TypeVar("Given", bound=Arguments)


@dataclass(frozen=True)
class Caller:
    conversation: Conversation
    cause: Message


@dataclass(frozen=True)
class HostTool(Generic[Given]):
    name: str
    description: str
    arguments: type[Given]
    run: Callable[[Caller, Given], Awaitable[Json]]  # May raise `Refused`.


class Toolbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._host_tools: dict[str, HostTool[Any]] = {}
        self._described: dict[str, Json] = {}

    def add(self, *tools: HostTool[Any]) -> None:
        for tool in tools:
            self._host_tools[tool.name] = tool
            self._described[tool.name] = {
                "name": tool.name,
                "description": tool.description,
                "input_schema": _lean(tool.arguments.model_json_schema()),
            }

    def offered(self, agent: str, link: Link) -> list[Json]:
        """In a fixed order, so that the prompt cache holds.

        A server that is still starting is offered with the tools that it last had. A message to
        a sleeping agent then neither waits for its servers nor finds it without them.
        """
        tools = {tool.name: tool.model_dump() for tool in link.state.tools}
        for server in link.state.servers:
            fact = f"tools of {agent} {server.name}"
            if server.status == "connected":
                known = json.dumps([tools[name] for name in server.tools if name in tools])
                if known != self._store.fact(fact):
                    self._store.set_fact(fact, known)
            elif server.status == "starting":
                tools |= {tool["name"]: tool for tool in json.loads(self._store.fact(fact) or "[]")}
        tools |= self._described
        return [tools[name] for name in sorted(tools)]

    async def run(self, call: Json, caller: Caller, link: Link) -> Result:
        name = call["name"]
        if tool := self._host_tools.get(name):
            try:
                answer = await tool.run(caller, tool.arguments.model_validate(call["input"]))
                return Result.of(json.dumps(answer, ensure_ascii=False))
            except ValidationError as error:
                return _refusal(_explain(error))
            except Refused as refusal:
                return _refusal(str(refusal))
        if name.startswith("mcp__"):
            for server in await link.started([name.split("__")[1]]):
                if server.status == "failed":
                    return _refusal(f"The server {server.name} is down: {server.error}")
        return await link.call(name, call["input"], str(caller.conversation.id))


def result_block(call_id: str, result: Result) -> Json:
    content: list[Json] = []
    room = _LONGEST_RESULT
    for block in result.content:
        if not isinstance(block, Text):
            content.append(block.model_dump())
        elif room > 0 and block.text.strip():
            cut = "\n[The rest was cut off.]" if len(block.text) > room else ""
            content.append({"type": "text", "text": block.text[:room] + cut})
            room -= len(block.text)
    return {
        "type": "tool_result",
        "tool_use_id": call_id,
        "content": content or [{"type": "text", "text": "(no output)"}],
        "is_error": result.is_error,
    }


def _refusal(reason: str) -> Result:
    return Result.of(json.dumps({"error": reason}, ensure_ascii=False), is_error=True)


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
        name: {key: value for key, value in field.items() if key not in ("title", "default")}
        for name, field in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}
