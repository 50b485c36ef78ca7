"""Where the value of each secret would go, in words for an admin."""

import shlex
from collections.abc import Iterable

from selfwright_bot.domain.edits import Component
from selfwright_bot.domain.secrets import secrets_of
from selfwright_bot.domain.text import clip, one_line
from selfwright_workers.revision import Host, Server

Uses = dict[str, list[str]]  # By the secret's name.

_LONGEST_COMMAND = 200  # The change's own card has all of it.


def uses_of(components: Iterable[Component | None]) -> Uses:
    uses: Uses = {}
    for each in components:
        if isinstance(each, Server | Host):
            for name in secrets_of(each):
                uses.setdefault(name, []).append(_destination(each))
    return dict(sorted(uses.items()))


def _destination(user: Server | Host) -> str:
    if isinstance(user, Host):
        return f"the host {user.name}"
    if user.url:
        return f"the MCP server {user.name}, at {user.url}"
    command = clip(one_line(shlex.join([user.command or "", *user.args])), _LONGEST_COMMAND)
    return f"the MCP server {user.name}, which runs {command}"
