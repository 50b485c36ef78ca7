"""An entry of the MCP registry, as the arguments that add_mcp_server takes."""

import json
import re
from typing import Any

Json = dict[str, Any]

_LAUNCHERS = {"npm": ("npx", ["-y"], "--package"), "pypi": ("uvx", [], "--from")}
_MOST_OPTIONAL = 12


def described(server: Json) -> list[str]:
    """Each way to add it, with what must be filled in, or else why there is none."""
    lines, unusable = [], []
    for way in [*(server.get("remotes") or []), *(server.get("packages") or [])]:
        kind = way.get("registryType")
        transport = way.get("type") or (way.get("transport") or {}).get("type") or "stdio"
        inputs = _Inputs(_short_name(server["name"]))
        if kind is None and transport == "streamable-http":
            how = _remote(way, inputs)
        elif kind in _LAUNCHERS and transport == "stdio":
            how = _package(way, inputs)
        else:
            unusable.append(f"{kind or 'url'} over {transport}")
            continue
        given = {"name": inputs.server, **{key: value for key, value in how.items() if value}}
        lines.append(f"  add_mcp_server {json.dumps(given, ensure_ascii=False)}")
        lines += [f"    {_brief(note)}" for note in dict.fromkeys(inputs.notes)]
        if inputs.optional:
            lines.append(f"    optional: {', '.join(inputs.optional[:_MOST_OPTIONAL])}")
    if unusable and not lines:
        return [f"  Can't be added: it comes only as {', '.join(dict.fromkeys(unusable))}."]
    return lines


def _short_name(name: str) -> str:
    """Without the words that all of them have. Some have no other, and go by their publisher."""
    publisher, _, own = name.lower().rpartition("/")
    for text in (own, publisher.rpartition(".")[2]):
        if words := [w for w in re.findall("[a-z0-9]+", text) if w not in ("mcp", "server")]:
            return "-".join(words)[:32].strip("-")
    return "server"


def _brief(text: str) -> str:
    return " ".join(text.split())[:200]


class _Inputs:
    """Writes a secret as ${NAME} and any other missing value as <name>, and notes what each is."""

    def __init__(self, server: str) -> None:
        self.server = server
        self.notes: list[str] = []
        self.optional: list[str] = []

    def is_needed(self, given: Json, name: str) -> bool:
        variables = (given.get("variables") or {}).values()
        is_fixed = given.get("value") and not variables
        if given.get("isRequired") or is_fixed or any(v.get("isRequired") for v in variables):
            return True
        self.optional.append(name + (" (secret)" if given.get("isSecret") else ""))
        return False

    def value(self, given: Json, name: str) -> str:
        if template := given.get("value"):
            return self.filled(str(template), given)
        if given.get("default") and not given.get("isSecret"):
            return str(given["default"])
        blank = f"<{name.lstrip('-')}>"
        if given.get("isSecret"):
            # Secrets share one list, where a name such as TOKEN would be another server's too.
            own, prefix = (re.sub("[^A-Z0-9]+", "_", t.upper()) for t in (name, self.server))
            own = own.strip("_")
            secret = own if prefix.split("_")[0] in own.split("_") else f"{prefix}_{own}"
            blank = f"${{{'MCP_' * secret[0].isdigit()}{secret}}}"
        choices = f"One of {', '.join(given['choices'])}. " if given.get("choices") else ""
        kind = "is a secret" if given.get("isSecret") else "is for you to fill in"
        self.notes.append(f"{blank} {kind}. {choices}{given.get('description') or ''}")
        return blank

    def filled(self, template: str, given: Json) -> str:
        def variable(match: re.Match[str]) -> str:
            known = (given.get("variables") or {}).get(match[1]) or {}
            return self.value({"isSecret": given.get("isSecret"), **known}, match[1])

        return re.sub(r"\$?\{([\w.-]+)\}", variable, template)

    def pairs(self, listed: list[Json] | None) -> dict[str, str]:
        needed = [each for each in listed or [] if self.is_needed(each, each["name"])]
        return {each["name"]: self.value(each, each["name"]) for each in needed}

    def arguments(self, listed: list[Json] | None) -> list[str]:
        words = []
        for each in listed or []:
            name = each.get("name") or each.get("valueHint") or "value"
            if not self.is_needed(each, name):
                continue
            if each.get("type") != "named":
                words.append(self.value(each, name))
            elif each.get("format") == "boolean" and not each.get("value"):
                words.append(name)
            else:
                words += [name, self.value(each, name)]
        return words


def _remote(remote: Json, inputs: _Inputs) -> Json:
    url = inputs.filled(remote["url"], remote)
    return {"url": url, "headers": inputs.pairs(remote.get("headers"))}


def _package(package: Json, inputs: _Inputs) -> Json:
    command, flags, source = _LAUNCHERS[package["registryType"]]
    pinned = "@".join(filter(None, [package["identifier"], package.get("version")]))
    before = inputs.arguments(package.get("runtimeArguments"))
    names_it = source in before and len(before) > before.index(source) + 2
    args = [*(flag for flag in flags if flag not in before), *before]
    args += [] if names_it else [package["identifier"] if source in before else pinned]
    args += inputs.arguments(package.get("packageArguments"))
    env = inputs.pairs(package.get("environmentVariables"))
    return {"command": command, "args": args, "env": env}
