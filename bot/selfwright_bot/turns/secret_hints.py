"""Teaches a model that writes a secret's name into a request how to log in."""

import re

from selfwright_bot.base.types import Json
from selfwright_bot.store.vault import Vault

_SEARCHED = 10_000  # Characters of a command.


def secret_hint(tool: str, given: Json, vault: Vault) -> str:
    text = {"bash": given.get("command"), "fetch_page": given.get("url")}.get(tool)
    text = text[:_SEARCHED] if isinstance(text, str) else ""
    named = set(re.findall(r"\$\{?(\w+)", text)) if re.search(r"curl |https?://", text) else None
    if not named or not (secrets := sorted(named.intersection(vault.names()))):
        return ""
    return (
        f"The secret {secrets[0]} is not in your container, and is never filled in where you "
        "write its name. To log in to a host, ask once for allow_host with headers, such as "
        f'{{"Authorization": "Bearer ${{{secrets[0]}}}"}}, and then send requests without it.'
    )
