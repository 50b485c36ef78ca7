"""The Slack app that Selfwright needs."""

import json
from pathlib import Path
from urllib.parse import quote

MANIFEST = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
SCOPES: list[str] = MANIFEST["oauth_config"]["scopes"]["bot"]


def creation_link() -> str:
    """Opens Slack's form for a new app, filled in."""
    compact = json.dumps(MANIFEST, separators=(",", ":"))
    return f"https://api.slack.com/apps?new_app=1&manifest_json={quote(compact, safe='')}"
