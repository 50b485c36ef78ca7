"""The paths in a workspace that a server's command line names. A trial has none of them."""

import re
from pathlib import PurePosixPath

from selfwright_workers.revision import Server

_NAMED = re.compile(r"(?:^|[=:,]/*)(/(?:workspace|team)(?![^/])[^:,?\n]*)")


def workspace_paths(server: Server) -> list[str]:
    texts = [server.command or "", *server.args, *server.env.values()]
    return list(dict.fromkeys(path for text in texts for path in _NAMED.findall(text)))


def lacks_a_file(server: Server, error: str) -> bool:
    """Whether that is why it did not start, going by its own words."""
    paths = map(PurePosixPath, workspace_paths(server))
    return any(str(path) in error for path in paths if path.name != "workspace")
