"""The Slack app that Selfwright needs."""

import json
from pathlib import Path
from urllib.parse import quote

MANIFEST = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
SCOPES: list[str] = MANIFEST["oauth_config"]["scopes"]["bot"]
# An app works without these. Each, and what comes with it in the manifest, adds this.
OPTIONAL_SCOPES = {
    "assistant:write": "a stop button in threads, and suggested prompts",
    "commands": "/selfwright",
    "reactions:write": "a reaction that shows that a message was seen, in place of progress lines",
}


def creation_link() -> str:
    """Opens Slack's form for a new app, filled in."""
    compact = json.dumps(MANIFEST, separators=(",", ":"))
    return f"https://api.slack.com/apps?new_app=1&manifest_json={quote(compact, safe='')}"
