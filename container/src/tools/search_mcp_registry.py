import json
import re
from typing import Any
from urllib.parse import urlencode

from calls import ToolError

REGISTRY = "https://registry.modelcontextprotocol.io"
_SHOWN = 10
_COMMON = "io.github."  # Most names begin so, whatever they are for.


def run(name: str) -> str:
    """Find MCP servers in the public registry by one word of their name, such as "linear".
    Anyone can publish there: check who did.
    """
    word = name.strip().lower()
    try:
        # It matches any part of a name and sorts by name, so one page may lack the likeliest.
        # Those are asked for apart: by that publisher, and with that word in front.
        found: dict[str, Any] = {}
        for text in (f".{word}/", f"/{word}", f"-{word}" if word in _COMMON else word):
            found |= {server["name"]: server for server in _search(text)}
        ranked = sorted(found.values(), key=lambda server: _rank(server["name"].lower(), word))
        shown = [_summary(server) for server in ranked[:_SHOWN]]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ToolError("The registry's answer makes no sense. Try fetch_page on mcp.so.") from None
    if len(ranked) > _SHOWN:
        shown.append("There are more. A longer part of the name finds them.")
    return "\n".join(shown) or "No server has that in its name. Try another word, or mcp.so."


def _search(text: str) -> list[dict[str, Any]]:
    import web

    query = urlencode({"search": text, "version": "latest", "limit": 100})
    entries = json.loads(web.get(f"{REGISTRY}/v0.1/servers?{query}").body)["servers"]
    return [entry["server"] for entry in entries]


def _rank(name: str, word: str) -> tuple[bool, bool, bool, int, str]:
    """The service's own first, then those named for it, with the fewest other words."""
    publisher, _, own = name.removeprefix(_COMMON).partition("/")
    words = [each for each in re.split(r"[-_.]", own) if each not in ("mcp", "server")]
    is_theirs = word in publisher.split(".")
    return not is_theirs, word not in words, word not in own, len(words), name


def _summary(server: dict[str, Any]) -> str:
    import registry_entries

    lines = [f"{server['name']}: {server.get('description', '')}"]
    if source := (server.get("repository") or {}).get("url"):
        lines.append(f"  source: {source}")
    try:
        lines += registry_entries.described(server)
    except (KeyError, TypeError, AttributeError):
        lines.append("  Its entry is malformed. Read its README.")
    return "\n".join(lines)
