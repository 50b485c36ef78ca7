"""Which of its servers' tools a model is told of, and in how much detail."""

import json
import textwrap

from selfwright_bot.base.types import Json
from selfwright_bot.containers.frames import RunnerState
from selfwright_bot.domain.schemas import only_types
from selfwright_bot.store.store import Store

BUDGET = 12_000  # Characters of whole definitions, for all of an agent's servers together.
_LONGEST_SUMMARY = 100

DESCRIBE_TOOL: Json = {
    "name": "describe_tool",
    "description": "The whole description and schema of a tool that is marked [short]. "
    "Read it before you first call that tool, which you then call as usual.",
    "input_schema": {
        "type": "object",
        "properties": {"name": {"type": "string"}},
        "required": ["name"],
    },
}


def tools_by_server(store: Store, agent: str, state: RunnerState) -> list[list[Json]]:
    """A server that is starting counts with the tools that it last had, unless it then failed.

    So a message to a sleeping agent neither waits for its servers nor finds it without them, and
    a server's quick restart leaves the list, and with it the prompt cache, as it was.
    """
    tools = {tool.name: tool for tool in state.tools}
    found = []
    for server in state.servers:
        if server.status == "starting":
            found.append(store.agents.server_tools(agent, server.name))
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
    return offered if room >= 0 else [*offered, DESCRIBE_TOOL]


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
