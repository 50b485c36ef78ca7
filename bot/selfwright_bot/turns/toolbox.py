"""The tools that a model is offered: the runner's, and the bot's own."""

import json
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from pydantic import ValidationError

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.containers.activity import ActivityRecorder, RecordedCall
from selfwright_bot.containers.frames import TextBlock, ToolResult
from selfwright_bot.domain.activity import Outcome
from selfwright_bot.domain.text import mended
from selfwright_bot.domain.tools import Arguments, BotTool, Caller, Given
from selfwright_bot.turns.background import Background, InBackground
from selfwright_bot.turns.container_tools import ContainerTools

LONGEST_RESULT = 200_000  # The runner caps its output well below this, but it can be changed.


class Toolbox:
    def __init__(
        self,
        tools: Iterable[BotTool[Any]],
        inside: ContainerTools,
        background: Background,
        activity: ActivityRecorder,
    ) -> None:
        self._tools = list(tools)
        self._inside = inside
        self._background = background
        self._activity = activity

    async def offered(self, caller: Caller) -> list[Json]:
        """In a fixed order, so that the prompt cache holds."""
        listed, helpers = await self._inside.offered(caller)
        listed += [
            {"name": t.name, "description": t.description, "input_schema": _schema(t.arguments)}
            for t in self._own(caller, helpers).values()
            if t.is_offered
        ]
        tools = {tool["name"]: tool for tool in listed}
        return [tools[name] for name in sorted(tools)]

    async def run(self, call: Json, caller: Caller) -> ToolResult:
        name, given = call["name"], call["input"]
        here, by = caller.conversation, caller.approver
        try:
            with self._activity.call(here, caller.cause, name, given, decided_by=by) as record:
                record.end_with(result := await self._run(name, given, caller, record))
        except Refused as refusal:
            return _refusal(str(refusal))
        return result

    async def _run(
        self, name: str, given: Json, caller: Caller, record: RecordedCall
    ) -> ToolResult:
        if tool := self._own(caller, self._inside.helpers(caller)).get(name):
            answer = await tool.run(caller, _checked(tool.arguments, given))
        elif "background" in given and await self._inside.lacks_background(name, caller):
            rest = {key: value for key, value in given.items() if value is not None}
            if (wanted := rest.pop("background", False)) is False:
                return await self._inside.run(name, rest, caller, record)
            if wanted is not True:
                raise Refused("`background` must be true or false. Nothing was done.")
            answer = self._background.start(caller, _checked(InBackground, rest))
            record.end(Outcome.STARTED)
        else:
            return await self._inside.run(name, given, caller, record)
        return ToolResult.of(json.dumps(mended(answer), ensure_ascii=False))

    def _own(self, caller: Caller, helpers: list[BotTool[Any]]) -> dict[str, BotTool[Any]]:
        return {t.name: t for t in (*helpers, *self._tools) if caller.agent.role in t.roles}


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


def _lean_schema(arguments: type[Arguments]) -> Json:
    """Without what pydantic adds and a model does not need."""
    schema = arguments.model_json_schema()
    properties = {
        name: {key: value for key, value in given.items() if key not in ("title", "default")}
        for name, given in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}


_schema: Callable[[type[Arguments]], Json] = cache(_lean_schema)
