"""Makes an MCP tool acceptable to the Messages API, where one bad tool fails the whole request."""

import hashlib
import json
import re
from collections.abc import Callable
from typing import Any

from jsonschema import Draft202012Validator  # type: ignore[import-untyped]
from mcp_types import Tool as Listed

from calls import Content, Tool, ToolError
from results import well_formed

Schema = dict[str, Any]

_NAME_LENGTH = 64  # The API takes 128, but not all who serve it do.
_DESCRIPTION_LENGTH = 2000
_SCHEMA_LENGTH = 30_000
_COMBINERS = ("allOf", "anyOf", "oneOf")
_META_SCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


class _ServerTool(Tool):
    for_rules: dict[str, Any]

    @property
    def definition(self) -> dict[str, Any]:
        return super().definition | self.for_rules


async def repair_listing(message: Any, call_next: Any) -> Any:
    """Runs before the SDK's own check, which would refuse a whole list for one sloppy tool."""
    result = await call_next(message)
    if message.method != "tools/list":
        return result
    tools = [
        {
            "name": tool["name"],
            "description": _clipped(str(tool.get("description") or tool.get("title") or "")),
            "inputSchema": _valid(tool.get("inputSchema")),
            "annotations": _hints(tool.get("annotations")),
        }
        for tool in _plain(result.get("tools") or [])
        if isinstance(tool, dict) and isinstance(tool.get("name"), str)
    ]
    return {**result, "tools": tools}


def adapt(server: str, tool: Listed, call: Callable[[dict[str, Any]], Content]) -> Tool:
    schema = _flat(tool.input_schema, tool.input_schema)
    if len(json.dumps(schema)) > _SCHEMA_LENGTH:
        schema = _outline(schema)
    keys = {key: _spelled(key, "a-zA-Z0-9_.-", key) for key in schema["properties"]}
    schema["properties"] = {keys[key]: value for key, value in schema["properties"].items()}
    schema["required"] = [keys.get(key, key) for key in schema["required"]]
    originals = {spelled: key for key, spelled in keys.items()}

    def run(arguments: object) -> Content:
        if not isinstance(arguments, dict):
            raise ToolError("The arguments must be an object. Nothing was done.")
        return call({originals.get(key, key): value for key, value in _plain(arguments).items()})

    # With such a server, two pairs could spell one name: a__b and c, or a and b__c.
    ambiguous = "__" in f"_{server}_"
    name = _spelled(f"mcp__{server}__{tool.name}", "a-zA-Z0-9_-", [server, tool.name], ambiguous)
    description = (tool.description or "").strip() or f"{tool.name}, from the server {server}."
    adapted = _ServerTool(name, description, schema, run)
    hints = tool.annotations.model_dump(by_alias=True) if tool.annotations else None
    adapted.for_rules = {"own_name": tool.name[:1000], "hints": _hints(hints)}
    return adapted


def _hints(annotations: object) -> dict[str, bool]:
    given = annotations if isinstance(annotations, dict) else {}
    return {hint: given[hint] for hint in _HINTS if isinstance(given.get(hint), bool)}


def _spelled(name: str, letters: str, identity: object, ambiguous: bool = False) -> str:
    """An altered name ends in a hash, so it is unique whatever else is listed, now or later."""
    if re.fullmatch(f"[{letters}]{{1,{_NAME_LENGTH}}}", name) and not ambiguous:
        return name
    mark = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]
    return f"{re.sub(f'[^{letters}]', '_', name)[: _NAME_LENGTH - 9]}_{mark}"


def _plain(value: Any) -> Any:
    """Without lone surrogates, NaN or Infinity, which are not JSON to a strict reader."""
    return json.loads(well_formed(json.dumps(value, ensure_ascii=False)), parse_constant=str)


def _clipped(text: str) -> str:
    return text if len(text) <= _DESCRIPTION_LENGTH else text[: _DESCRIPTION_LENGTH - 3] + "..."


def _valid(schema: object) -> Schema:
    """Drops each keyword that JSON Schema 2020-12 would refuse. The server still enforces it."""
    root = {**schema, "type": "object"} if isinstance(schema, dict) else {"type": "object"}
    root.pop("$schema", None)
    while error := next(_META_SCHEMA.iter_errors(root), None):
        path = list(error.absolute_path)
        while isinstance(path[-1], int):
            path.pop()
        holder: Any = root
        for step in path[:-1]:
            holder = holder[step]
        if path[-2:-1] == ["properties"] and holder[path[-1]] != {}:
            holder[path[-1]] = {}  # The argument itself stays.
        else:
            del holder[path[-1]]
    return root


def _flat(schema: Schema, root: Schema, depth: int = 0) -> Schema:
    """One object with the properties of every branch, since the top level may not branch."""
    flat = {key: value for key, value in schema.items() if key not in (*_COMBINERS, "$ref")}
    choices = {key: [value] for key, value in schema.get("properties", {}).items()}
    required = list(schema.get("required", []))
    groups = [[branch] for branch in (*schema.get("allOf", []), _target(schema, root))]
    for group in (*groups, schema.get("anyOf", []), schema.get("oneOf", [])):
        branches = [_flat(b, root, depth + 1) for b in group if isinstance(b, dict) and depth < 4]
        for branch in branches:
            required += [k for k in branch["required"] if all(k in b["required"] for b in branches)]
            for key, value in branch["properties"].items():
                if value not in choices.setdefault(key, []):
                    choices[key].append(value)
    flat["properties"] = {k: v[0] if len(v) == 1 else {"anyOf": v} for k, v in choices.items()}
    flat["required"] = list(dict.fromkeys(required))
    return flat


def _target(schema: Schema, root: Schema) -> object:
    match schema.get("$ref", "").split("/"):
        case ["#", "$defs" | "definitions" as section, name]:
            return root.get(section, {}).get(name)
    return None


def _outline(schema: Schema) -> Schema:
    """Only the arguments' names, types and descriptions."""
    properties = {}
    for key, value in schema["properties"].items():
        details = value if isinstance(value, dict) else {}
        properties[key] = {"type": details["type"]} if "type" in details else {}
        if "description" in details:
            properties[key]["description"] = details["description"][:300]
    return {"type": "object", "properties": properties, "required": schema["required"]}
