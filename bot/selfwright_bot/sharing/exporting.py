"""An agent's definition as files. The same agent always gives the same bytes."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from selfwright_bot.base.types import Json
from selfwright_bot.domain.forwards import LOOPBACK
from selfwright_bot.domain.hosts import has_port
from selfwright_bot.domain.secret_uses import uses_of
from selfwright_bot.domain.skills import SkillFile, SkillFiles
from selfwright_bot.sharing import layout
from selfwright_memory.document import SKILLS_MOUNT
from selfwright_workers.revision import Host, Package, Revision, Server

_OUR_FIELDS = {"tools", "isolated", "login", "client_id", "client_secret"}


def exported(
    name: str,
    live: Revision,
    shipped: Revision,
    instructions: str,
    skills: Mapping[str, SkillFiles],
    hide: Callable[[str], str],
) -> dict[str, SkillFile]:
    """`shipped` is the runner that the agent's source began as."""

    def hidden(data: Any) -> Any:
        if isinstance(data, dict):
            return {key: hidden(each) for key, each in data.items()}
        if isinstance(data, list):
            return list(map(hidden, data))
        return hide(data) if isinstance(data, str) else data

    def masked(file: SkillFile) -> SkillFile:
        text = hide(file.data.decode(errors="surrogateescape"))
        return SkillFile(text.encode(errors="surrogateescape"), file.executable)

    files = {
        f"skills/{skill}/{path}": masked(file)
        for skill, each in skills.items()
        for path, file in each.items()
    }
    servers = sorted(live.servers, key=lambda server: server.name)
    portable = {each.name: _connection(each) for each in servers if _is_portable(each)}
    agent = {
        "packages": _specs(live.packages),
        "servers": {each.name: rest for each in servers if (rest := _rest_of(each))},
        "hosts": [_host(each) for each in sorted(live.hosts, key=lambda host: host.name)],
        "checks": sorted(check.command for check in live.checks),
        "secrets": list(uses_of([*live.servers, *live.hosts])),
        "executable": sorted(path for path, file in files.items() if file.executable),
    }
    pins = {
        "dependencies": _specs(live.dependencies),
        "servers": {
            each.name: {
                "package": _specs([each.package]),
                "dependencies": _specs(each.dependencies),
            }
            for each in servers
            if each.package
        },
    }
    documents = {
        layout.MANIFEST: {"$schema": f"{layout.SCHEMAS}/plugin.schema.json", "name": name},
        layout.SERVERS: {
            "$schema": f"{layout.SCHEMAS}/mcp.schema.json",
            "mcpServers": hidden(portable),
        },
        layout.AGENT: {"format": 1, **hidden(agent)},
        layout.PINS: hidden(pins),
    }
    files |= {path: SkillFile(layout.to_json(data)) for path, data in documents.items()}

    texts = {layout.INSTRUCTIONS: f"{instructions}\n"} if instructions else {}
    for folder, one, other in ((layout.SOURCE, live, shipped), (layout.SHIPPED, shipped, live)):
        texts |= {folder + p: text for p, text in one.files.items() if other.files.get(p) != text}
    files |= {path: SkillFile(hide(text).encode()) for path, text in texts.items()}
    return dict(sorted(files.items()))


def all_instructions(live: Revision, standing: str) -> str:
    """Those that were imported and the team's own, in the order of the prompt."""
    return "\n\n".join(filter(None, [*live.imported_instructions, standing.strip()]))


def _specs(packages: Iterable[Package]) -> layout.Specs:
    specs: layout.Specs = {}
    for manager, spec in sorted({(each.manager, each.spec) for each in packages}):
        specs.setdefault(manager, []).append(spec)
    return specs


def _host(host: Host) -> Json:
    """As `allow_host` takes it."""
    scheme = "https://" if host.headers and has_port(host.name) else ""
    given = {"headers": dict(sorted(host.headers.items())), "methods": list(host.methods)}
    name = ("http://" if host.plain_http else scheme) + host.name
    return {"host": name} | {field: value for field, value in given.items() if value}


def _is_portable(server: Server) -> bool:
    """Whether the specification allows it in mcp.json."""
    if not server.url:
        is_plain = re.fullmatch(rf"[\w.+-]+|{SKILLS_MOUNT}/[^$]+", server.command or "")
        return bool(is_plain) and server.env.keys().isdisjoint({"PLUGIN_ROOT", "PLUGIN_DATA"})
    url = urlsplit(server.url)
    is_safe = url.scheme == "https" or url.hostname in LOOPBACK
    return is_safe and not re.search(r"#|\$\{", server.url)


def _connection(server: Server) -> Json:
    def in_plugin(text: str, root: str = "${PLUGIN_ROOT}") -> str:
        return re.sub(rf"(?<![^=\s]){SKILLS_MOUNT}/", f"{root}/skills/", text)

    given: Json = {"type": "streamable-http", "url": server.url, "headers": server.headers}
    if server.command:
        given = {
            "type": "stdio",
            "command": in_plugin(server.command, "."),
            "args": [in_plugin(each) for each in server.args],
            "env": {name: in_plugin(value) for name, value in server.env.items()},
        }
    return {field: value for field, value in given.items() if value}


def _rest_of(server: Server) -> Json:
    rest = server.model_dump(include=_OUR_FIELDS)
    return rest if _is_portable(server) else _connection(server) | rest
