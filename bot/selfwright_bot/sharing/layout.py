"""The files of a plugin, and the form of those that are Selfwright's own. See docs/sharing.md."""

import json
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_memory.notes import as_note
from selfwright_workers.revision import Frozen, Manager

SCHEMAS = "https://agent-plugins.org/schemas/1.0.0"
MANIFEST = "plugin.json"
SERVERS = "mcp.json"
OURS = "dev.selfwright"
AGENT = f"{OURS}/agent.json"
PINS = f"{OURS}/pins.json"
INSTRUCTIONS = f"{OURS}/instructions.md"
SOURCE = f"{OURS}/source/"  # Each file that the agent has edited or added.
SHIPPED = f"{OURS}/shipped/"  # Each that it has edited or deleted, as it was shipped.
WRITTEN = f"{OURS}/written.json"

_LARGEST_JSON = 1_000_000

Specs = dict[Manager, list[str]]  # As people type packages.
Model = TypeVar("Model", bound=BaseModel)


class AgentFile(Frozen):
    format: Literal[1] = 1
    packages: Specs = {}
    servers: dict[str, Json] = {}  # What mcp.json has no place for.
    hosts: list[Json | str] = []
    checks: list[str] = []
    secrets: list[str] = []  # For the reader. An import works them out itself.
    executable: list[str] = []  # A checkout on Windows loses that.


class ServerPins(Frozen):
    package: Specs = {}
    dependencies: Specs = {}


class PinsFile(Frozen):
    dependencies: Specs = {}
    servers: dict[str, ServerPins] = {}


class WrittenFile(Frozen):
    """What an export may replace or delete. All else in the folder is the person's own."""

    agent: str
    files: list[str]


def to_json(data: object) -> bytes:
    return f"{json.dumps(data, indent=2, ensure_ascii=False)}\n".encode(errors="backslashreplace")


def from_json(path: str, data: bytes) -> Json:
    def without_repeats(pairs: list[tuple[str, Any]]) -> Json:
        found: Json = {}
        for key, value in pairs:
            if found.setdefault(key, value) != value:
                raise Refused(f"{path} has {key[:80]!a} twice, in different ways. Keep one.")
        return found

    if len(data) > _LARGEST_JSON:
        raise Refused(f"{path} is over {_LARGEST_JSON // 10**6} MB, which is too much to review.")
    try:
        found = json.loads(as_note(data), object_pairs_hook=without_repeats)
        json.dumps(found, ensure_ascii=False).encode()  # Half of a character can't be stored.
    except json.JSONDecodeError as error:
        raise Refused(f"{path}, line {error.lineno}, is not JSON: {error.msg}. Mend it.") from None
    except (ValueError, RecursionError):
        raise Refused(f"{path} can't be read as JSON. Mend it.") from None
    if not isinstance(found, dict):
        raise Refused(f"{path} must hold one JSON object, between {{ and }}. Mend it.")
    return found


def checked(form: type[Model], data: object, where: str = "") -> Model:
    try:
        return form.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))[:100]
        if field == "format":
            advice = "If it is from a newer Selfwright, upgrade this one."
            raise Refused(f"{where}: format must be the number 1. {advice}") from None
        said = "no such field is known" if first["type"] == "extra_forbidden" else first["msg"]
        raise Refused(": ".join(filter(None, (where, field, said))) + ".") from None
