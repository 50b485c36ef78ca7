"""Finds the tools in tools/, and checks each call's arguments against the tool's signature."""

import importlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import trust
from calls import Content, Tool, ToolError

_JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    NoneType: "null",
}


def discover() -> list[Tool]:
    """A broken file raises, so that the revision fails its trial and never goes live."""
    names = sorted(file.stem for file in Path(__file__).with_name("tools").glob("[!_.]*.py"))
    return [_tool(name, importlib.import_module(f"tools.{name}").run) for name in names]


def _tool(name: str, run: Callable[..., Content]) -> Tool:
    if not (name.isascii() and name.isidentifier()) or len(name) > 64 or name.startswith("mcp__"):
        raise ValueError(f"Rename tools/{name}.py: use letters, digits and _, as in read_file.py.")
    description = inspect.getdoc(run)
    if not description or inspect.iscoroutinefunction(run):
        raise TypeError(f"In tools/{name}.py, run must be a plain function with a docstring.")
    parameters = inspect.signature(run, eval_str=True).parameters.values()
    schema = {
        "type": "object",
        "properties": {p.name: _schema(p.annotation, f"{name}({p.name})") for p in parameters},
        "required": [p.name for p in parameters if p.default is p.empty],
        "additionalProperties": False,
    }

    def call(arguments: object) -> Content:
        trust.refresh()
        return run(**_checked(arguments, schema))

    return Tool(name, " ".join(description.split()), schema, call)


def _schema(annotation: Any, where: str) -> dict[str, Any]:
    inner = [kind for kind in get_args(annotation) if kind is not NoneType]
    if get_origin(annotation) in (UnionType, Union) and len(inner) == 1:
        return _schema(inner[0], where)
    if get_origin(annotation) is list:
        return {"type": "array", "items": _schema(inner[0], where)}
    if annotation in (str, int, float, bool):
        return {"type": _JSON_TYPES[annotation]}
    raise TypeError(f"Annotate {where} as str, int, float, bool, or a list of one of those.")


def _checked(arguments: object, schema: dict[str, Any]) -> dict[str, Any]:
    properties, required = schema["properties"], schema["required"]
    if isinstance(arguments, dict):
        problems = [f"Unknown argument `{key}`." for key in arguments if key not in properties]
        # Models often write null for an optional argument that they mean to leave out.
        given = {key: value for key, value in arguments.items() if value is not None}
        problems += [f"`{key}` is missing." for key in required if key not in given]
        problems += [
            f"`{key}` must be of type {_spelled(properties[key])}."
            for key, value in given.items()
            if key in properties and not _fits(value, properties[key])
        ]
        if not problems:
            return given
    else:
        problems = ["The arguments must be an object."]
    usage = ", ".join(
        f"{key} ({'' if key in required else 'optional '}{_spelled(kind)})"
        for key, kind in properties.items()
    )
    raise ToolError(f"{' '.join(problems)} Nothing was done. Call again with: {usage or 'none'}.")


def _fits(value: Any, schema: dict[str, Any]) -> bool:
    kind = _JSON_TYPES[type(value)]
    if kind == schema["type"] == "array":
        return all(_fits(item, schema["items"]) for item in value)
    return kind == schema["type"] or (kind, schema["type"]) == ("integer", "number")


def _spelled(schema: dict[str, Any]) -> str:
    return f"array of {_spelled(schema['items'])}" if "items" in schema else str(schema["type"])
