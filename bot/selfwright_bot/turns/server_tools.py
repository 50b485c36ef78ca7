"""Which of its servers' tools a model is told of, and in how much detail."""

import json
import textwrap
from collections.abc import Callable

from selfwright_bot.base.types import Json
from selfwright_bot.containers.frames import RunnerState
from selfwright_bot.domain.schemas import only_types

BUDGET = 12_000  # Characters of whole definitions, for all of an agent's servers together.
_LONGEST_SUMMARY = 100


def tools_by_server(
    state: RunnerState, last_listed: Callable[[str], list[Json]]
) -> list[list[Json]]:
    """A server that is starting counts with the tools that it last had, unless it then failed.

    So a message to a sleeping agent neither waits for its servers nor finds it without them, and
    a server's quick restart leaves the list, and with it the prompt cache, as it was.
    """
    tools = {tool.name: tool for tool in state.tools}
    found = []
    for server in state.servers:
        if server.status == "starting":
            found.append(last_listed(server.name))
        else:
            found.append([tools[name].model_dump() for name in server.tools if name in tools])
    return found


def within_budget(servers: list[list[Json]]) -> list[Json]:
    """The smallest servers whole, as many as fit, and the others short."""
    offered: list[Json] = []
    room = BUDGET
    for tools in sorted(servers, key=_size):
        room -= _size(tools)
        offered += tools if room >= 0 else map(_short, tools)
    return offered


def all_fit(servers: list[list[Json]]) -> bool:
    return sum(map(_size, servers)) <= BUDGET


def _size(tools: list[Json]) -> int:
    return sum(len(json.dumps(tool, ensure_ascii=False)) for tool in tools)


def _short(tool: Json) -> Json:
    """The types stay, since without them a model sends numbers and lists as text."""
    schema = tool["input_schema"]
    fields = schema.get("properties", {})
    properties = {name: only_types(field, schema) for name, field in fields.items()}
    sentence = " ".join(tool["description"].split()).partition(". ")[0]
    summary = next(iter(textwrap.wrap(sentence, _LONGEST_SUMMARY)), "")
    return {
        "name": tool["name"],
        "description": f"[short] {summary}",
        "input_schema": {
            "type": "object",
            "properties": properties,
            "required": schema.get("required", []),
        },
    }
