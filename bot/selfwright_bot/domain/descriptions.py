"""Edits in words, for cards and for the model."""

import json
import re
from collections.abc import Sequence
from typing import assert_never

from selfwright_bot.domain.checks import command_lines
from selfwright_bot.domain.edits import (
    Component,
    Diffs,
    Edit,
    RunnerVersion,
    SourceFile,
    additions,
    changes_only_rules,
    diff_of,
)
from selfwright_bot.domain.forwards import why_not_forwarded
from selfwright_bot.domain.hosts import Endpoint, has_port, headers_endpoint, is_read_only
from selfwright_bot.domain.secrets import secrets_of
from selfwright_bot.domain.servers import is_isolated
from selfwright_bot.domain.text import few
from selfwright_workers.revision import Check, Host, Instructions, Package, Revision, Server, Skill

_PRIVATE = "It is private: inside your network, or this machine itself."
_MAYBE_PRIVATE = (
    "It is private, or does not resolve yet. It may lead inside your network, or to this machine."
)
_LOGINS = {
    "personal": "login: each person makes their own, which is used only for them",
    "shared": "login: one for the team, made by an admin or the asker. All act as that account.",
}


def summarize(edits: Sequence[Edit]) -> str:
    """Such as "apt ffmpeg, pip rich"."""
    edits = [edit for edit in edits if isinstance(edit.after, RunnerVersion)] or edits
    edits = [edit for edit in edits if not isinstance(edit.after, Check)] or edits
    return few([_name(edit) for edit in edits])


def _name(edit: Edit) -> str:
    if changes_only_rules(edit):
        return f"other rules for {edit.key}"
    return edit.key if edit.after else f"removal of {edit.key}"


def describe_installed(revision: Revision) -> list[str]:
    held = additions(revision).values()
    return [_headline(component) for component in held if not isinstance(component, Check)]


def describe(edit: Edit, known: Diffs | None = None, *, team_mode: bool = False) -> list[str]:
    """Everything that will run. No value can make a line of its own."""
    match edit.before, edit.after:
        case (SourceFile(), _) | (_, SourceFile()):
            sign = "+" if not edit.before else "~" if edit.after else "-"
            diff = diff_of(edit, known or {})
            headline = f"{sign} {edit.key} ({diff.new} new, {diff.modified} modified)"
            return [headline, *(f"| {line}" for line in diff.lines)]
        case RunnerVersion() as old_stock, RunnerVersion() as new_stock:
            return [f"~ runner {old_stock.digest} to {new_stock.digest}"]
        case Package() as old, Package() as new:
            extras = f" (now as {new.name})" if new.name != old.name else ""
            return [f"~ {edit.key} {old.version} to {new.version or 'latest'}{extras}"]
        case Server() as was, Server() as now if changes_only_rules(edit):
            return [f"~ rules of MCP server {now.name}", *_changed_rules(was, now)]
        case Check() as dropped, None:
            return [f"- {dropped.key}", *command_lines(dropped)]
        case old, None if old:
            return [f"- {_headline(old)}"]
        case old, new if new:
            before = [f"  {line}" for line in _details(old, team_mode)] if old else []
            replaces = ["  replaces:", *before] if old else []
            return [f"{'~' if old else '+'} {_headline(new)}", *_details(new, team_mode), *replaces]
    return []


def _headline(component: Component) -> str:
    match component:
        case Package():
            return f"{component.manager} {component.name} {component.version or ''}".strip()
        case Server():
            return f"MCP server {component.name}"
        case Host():
            return f"{component.key} (private)" if component.private else component.key
        case Skill() | Check() | Instructions() | SourceFile() | RunnerVersion():
            return component.key
        case _:
            assert_never(component)


def _details(component: Component, team_mode: bool) -> list[str]:
    match component:
        case Check():
            return command_lines(component)
        case Instructions():
            lines = [f"  | {line}" for line in component.text.split("\n")]
            return ["  For every conversation, before the team's own, which stay:", *lines]
        case Host():
            return [f"  {line}" for line in _host_details(component)]
        case Server():
            return [f"  {line}" for line in _server_details(component, team_mode)]
        case Skill():
            return [f"  {line}" for line in _skill_details(component)]
    return []


def _skill_details(skill: Skill) -> list[str]:
    lines = [f"description: {skill.description}"]
    if skill.source:
        folder = f", folder {_quoted(skill.path)}" if skill.path else ""
        lines += [f"from: {_quoted(skill.source)}{folder}", f"commit: {skill.commit}"]
    return [*lines, f"content: {skill.digest[:12]}" + ", from a folder" * (not skill.source)]


def _host_details(host: Host) -> list[str]:
    ports = "that port" if has_port(host.name) else "every port"
    is_address = re.fullmatch(r"(\[.*\]|[\d.]+|localhost)(:\d+)?", host.name)
    private = _PRIVATE if is_address else _MAYBE_PRIVATE
    where = private if host.private else "It is open only while its address is public."
    what = f"only {', '.join(host.methods)} requests" if host.methods else "anything"
    lines = [f"The agent can send {what} to it, on {ports}.", where]
    if has_port(host.name) and (why := why_not_forwarded(Endpoint.parse(host.name))):
        lines.append(f"Only programs that use a proxy will reach it, since {why}.")
    return [*lines, *_login_details(host)]


def _login_details(host: Host) -> list[str]:
    if not host.headers:
        return []
    lines = [f"header: {name}: {_quoted(value)}" for name, value in host.headers.items()]
    how = "UNENCRYPTED if it uses http://" if host.plain_http else "over HTTPS only"
    lines.append(f"Added to the agent's requests to {headers_endpoint(host)} alone, {how}.")
    if secrets := ", ".join(secrets_of(host)):
        deeds = "read" if is_read_only(host) else "read, change or delete"
        lines.append(
            f"For everybody who talks to it, the agent can then {deeds} whatever {secrets} "
            "allows there, without asking again. It never sees the secret."
        )
    return lines


def _server_details(server: Server, team_mode: bool) -> list[str]:
    lines = [f"url: {_quoted(server.url)}" if server.url else f"command: {_quoted(server.command)}"]
    lines += [_PRIVATE] if server.private else []
    lines += [_LOGINS[server.login]] if server.login else []
    lines += [f"client id: {_quoted(server.client_id)}"] if server.client_id else []
    if server.client_secret:
        lines.append(f"client secret: {server.client_secret}, for the provider that it names")
    lines += [f"argument: {_quoted(argument)}" for argument in server.args]
    lines += [f"env: {name}={_quoted(value)}" for name, value in server.env.items()]
    lines += [f"header: {name}: {_quoted(value)}" for name, value in server.headers.items()]
    lines += [f"rule for {_tool(name)}: {rule}" for name, rule in server.tools.items()]
    if server.package:
        lines.append(
            f"runs: {_headline(server.package)}, with {len(server.dependencies)} more packages"
        )
    return [*lines, *_whereabouts(server, is_isolated(server, team_mode=team_mode))]


def _whereabouts(server: Server, isolated: bool) -> list[str]:
    """Where it runs, and so who can read its secrets."""
    if not isolated:
        lines = [] if server.url else ["It runs in the agent's container, with its workspace."]
    elif server.url:
        lines = ["It is called from a container of its own. The agent's shell can't reach it."]
    else:
        whose = "for each person" if server.login == "personal" else "that everybody's calls share"
        lines = [f"It runs in a container of its own {whose}, with no workspace."]
    if secrets := ", ".join(secrets_of(server)):
        readers = "by that server alone" if isolated else "inside the agent's container"
        reach = "sent to that URL alone" if server.url else f"readable {readers}"
        lines.append(f"secrets: {secrets}, {reach}")
    return lines


def _changed_rules(old: Server, new: Server) -> list[str]:
    names = sorted(old.tools | new.tools)
    pairs = {name: [each.tools.get(name, "no rule") for each in (old, new)] for name in names}
    return [f"  {_tool(name)}: from {a} to {b}" for name, (a, b) in pairs.items() if a != b]


def _tool(name: str) -> str:
    return "all other tools" if name == "*" else _quoted(name)


def _quoted(text: str | None) -> str:
    """Plain where that is unambiguous. Otherwise as JSON, which shows every character."""
    plain = text and text.isascii() and text.isprintable() and text == text.strip(' "')
    return text if text and plain else json.dumps(text)
