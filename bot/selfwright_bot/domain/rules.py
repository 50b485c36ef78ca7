"""Which rule holds for an MCP tool: allow, ask, admin or deny."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import get_args

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.domain.secrets import secrets_of
from selfwright_workers.revision import Frozen, Rule, Server

RULES: tuple[Rule, ...] = get_args(Rule)  # From the weakest to the strictest.
THE_REST = "*"
MEANINGS: dict[Rule, str] = {
    "allow": "runs at once",
    "ask": "the person whose turn it is approves each call",
    "admin": "an admin approves each call",
    "deny": "never runs",
}
_LONGEST_NAME = 64  # Of a tool, as the runner spells it.
_FOR_THE_MODEL = ("name", "description", "input_schema")


class ListedTool(Frozen):
    """A tool as its server listed it."""

    name: str  # The server's own.
    called: str  # What the model calls it.
    digest: str  # Of its description, schema and hints.
    read_only: bool
    rule: Rule = "allow"

    @classmethod
    def of(cls, server: str, definition: Json) -> "ListedTool":
        """A released runner sends neither `own_name` nor `hints`."""
        called, hints = definition["name"], definition.get("hints", {})
        return cls(
            name=definition.get("own_name") or called.removeprefix(f"mcp__{server}__"),
            called=called,
            digest=digest_of([for_the_model(definition), hints]),
            read_only=hints.get("readOnlyHint") is True and not hints.get("destructiveHint"),
        )


def for_the_model(definition: Json) -> Json:
    return {key: definition[key] for key in _FOR_THE_MODEL}


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def strictest(rules: Iterable[Rule]) -> Rule:
    return max(rules, key=RULES.index, default="allow")


def is_stricter(rule: Rule, than: Rule) -> bool:
    return RULES.index(rule) > RULES.index(than)


def tidied(rules: Mapping[str, str]) -> dict[str, Rule]:
    """Rules as a model writes them, by the server's own names."""
    tidy: dict[str, Rule] = {}
    for written, word in rules.items():
        name = re.sub(r"^mcp__.+?__", "", written.strip())
        if not (rule := next((each for each in RULES if each == word.strip().lower()), None)):
            raise Refused(f"{word[:40]!r} is no rule. Use one of: {', '.join(RULES)}.")
        if not name or (THE_REST in name and name != THE_REST):
            raise Refused(
                f'{written[:80]!r} names no tool. Give whole names, and "*" for the rest.'
            )
        if tidy.setdefault(name, rule) != rule:
            raise Refused(f"The tool {name[:80]} has two rules. Give it one.")
    return dict(sorted(tidy.items()))


def names(key: str, server: str, tool: ListedTool) -> bool:
    """Also where the runner had to alter the tool's name, and did not report the server's own."""
    return key == tool.name or tool.called in _spellings(server, key)


@lru_cache(4096)  # Each step of a turn holds each rule against each tool.
def _spellings(server: str, key: str) -> tuple[str, str]:
    whole = f"mcp__{server}__{key}"
    mark = hashlib.sha256(json.dumps([server, key]).encode()).hexdigest()[:8]
    return whole, f"{re.sub('[^a-zA-Z0-9_-]', '_', whole)[: _LONGEST_NAME - 9]}_{mark}"


def given_rule(rules: Mapping[str, Rule], server: str, tool: ListedTool) -> Rule | None:
    own = [rule for key, rule in rules.items() if names(key, server, tool)]
    return strictest(own) if own else rules.get(THE_REST)


def unmatched(server: Server, tools: Iterable[ListedTool]) -> list[str]:
    """The names whose rules guard nothing."""
    tools = list(tools)
    keys = (key for key in server.tools if key != THE_REST)
    return [key for key in keys if not any(names(key, server.name, tool) for tool in tools)]


def reach_the_same(one: Server, other: Server) -> bool:
    """Whatever they are called: by the same address, program or secret."""
    if set(secrets_of(one)) & set(secrets_of(other)):
        return True
    return (one.url, one.command, one.args) == (other.url, other.command, other.args)
