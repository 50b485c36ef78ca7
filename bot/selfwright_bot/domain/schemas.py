"""A field of a JSON Schema, cut down to the types that it admits."""

from collections.abc import Iterator
from types import NoneType
from urllib.parse import unquote

from selfwright_bot.base.types import Json

_MOST_BRANCHES = 50
_JSON_TYPES: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}


def only_types(field: object, root: Json) -> Json:
    """`root` is the whole schema, into which the field may refer."""
    match list(dict.fromkeys(_types(field, root, iter(range(_MOST_BRANCHES))))):
        case [str(only)]:
            return {"type": only}
        case several if several and None not in several:
            return {"type": several}
    return {}


def _types(field: object, root: Json, steps: Iterator[int]) -> list[str | None]:
    """None stands for any type. Each branch uses up one of `steps`, as references may loop."""
    if next(steps, None) is None:
        return [None]
    match field:
        case {"type": str(only)}:
            return [only]
        case {"type": list(several)}:
            return [str(each) for each in several]
        case {"$ref": str(reference)}:
            return _types(_target(reference, root), root, steps)
        case {"anyOf": list(branches)} | {"oneOf": list(branches)}:
            return [each for branch in branches for each in _types(branch, root, steps)]
        case {"allOf": list(parts)}:
            typed = (_types(part, root, steps) for part in parts)
            return next((types for types in typed if None not in types), [None])
        case {"enum": list(values)}:
            return [_JSON_TYPES.get(type(value)) for value in values]
        case {"const": value}:
            return [_JSON_TYPES.get(type(value))]
    return [None]


def _target(reference: str, root: Json) -> object:
    target: object = root
    for key in reference.split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        key = unquote(key).replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, dict) else None
    return target
