import json
from typing import Any
from urllib.parse import urlencode

from calls import ToolError

REGISTRY = "https://registry.modelcontextprotocol.io"


def run(name: str) -> str:
    """Find MCP servers in the public registry by one word of their name, such as "linear".
    Anyone can publish there: check who did.
    """
    import web

    query = urlencode({"search": name.strip(), "version": "latest", "limit": 15})
    page = web.get(f"{REGISTRY}/v0.1/servers?{query}")
    try:
        found = [_summary(entry["server"]) for entry in json.loads(page.body)["servers"]]
    except (ValueError, KeyError, TypeError):
        raise ToolError("The registry's answer makes no sense. Try fetch_page on mcp.so.") from None
    return "\n".join(found) or "No server has that in its name. Try another word, or mcp.so."


def _summary(server: dict[str, Any]) -> str:
    lines = [f"{server['name']}: {server.get('description', '')}"]
    if source := (server.get("repository") or {}).get("url"):
        lines.append(f"  source: {source}")
    for remote in server.get("remotes") or []:
        lines.append(f"  url: {remote['url']} ({remote['type']}){_needs(remote.get('headers'))}")
    for package in server.get("packages") or []:
        command = {"npm": "npx", "pypi": "uvx"}.get(package["registryType"])
        if command:
            pinned = "@".join(filter(None, [package["identifier"], package.get("version")]))
            lines.append(f"  {command} {pinned}{_needs(package.get('environmentVariables'))}")
    return "\n".join(lines)


def _needs(settings: list[dict[str, Any]] | None) -> str:
    names = [
        each["name"] + (" (secret)" if each.get("isSecret") else "") for each in settings or []
    ]
    return f", takes {', '.join(names)}" if names else ""
