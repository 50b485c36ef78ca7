"""How a server names its secrets: as ${NAME}."""

import re

from selfwright_workers.revision import Server

REFERENCE = re.compile(r"\$\{([^}]*)\}")


def secrets_of(server: Server) -> list[str]:
    texts = [server.url or "", server.command or "", *server.args]
    texts += [*server.env.values(), *server.headers.values()]
    return sorted({name for text in texts for name in REFERENCE.findall(text)})
