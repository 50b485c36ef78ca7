"""A server's rules: in a request, and on a change's card."""

from collections.abc import Mapping

from selfwright_bot.domain.change import AlreadyThere, Change
from selfwright_bot.domain.rules import MEANINGS, RULES, ListedTool, tidied, unmatched
from selfwright_bot.domain.servers import unbuilt, without_rules
from selfwright_workers.revision import Server


def with_rules(wanted: Server, rules: Mapping[str, str], held: Server | None) -> Server:
    """Without rules it keeps those of the one that it replaces. If only they differ, its pins."""
    tools = tidied(rules) or (held.tools if held else {})
    if held and tools != held.tools:
        is_same = without_rules(unbuilt(wanted)) == without_rules(unbuilt(held))
        wanted = held if is_same else wanted
    return wanted.model_copy(update={"tools": tools})


def with_other_rules(held: Server, rules: Mapping[str, str]) -> Server:
    if (tools := tidied(rules)) == held.tools:
        raise AlreadyThere(f"{held.name} has those rules already.")
    return held.model_copy(update={"tools": tools})


def tool_lines(change: Change, listed: Mapping[str, list[ListedTool]]) -> list[str]:
    """Each tool with its rule, and a warning for a rule that names none."""
    lines: list[str] = []
    for edit in change.edits:
        server = edit.after
        if isinstance(server, Server) and server.name in listed:
            lines += _lines(server, listed[server.name])
    return lines


def _lines(server: Server, tools: list[ListedTool]) -> list[str]:
    used = [rule for rule in RULES if any(tool.rule == rule for tool in tools)]
    is_ruled = bool(server.tools) or used not in ([], ["allow"])
    names = [tool.name + f" ({tool.rule})" * is_ruled for tool in tools]
    lines = [f"Tools of {server.name}: {', '.join(names) or 'none'}"]
    lines += [f"  {rule}: {MEANINGS[rule]}" for rule in used if is_ruled]
    if idle := unmatched(server, tools):
        lines.append(f"Attention: it lists no {', '.join(idle)}, so that rule guards nothing yet.")
    return lines
