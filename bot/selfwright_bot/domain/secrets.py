"""How a server or a host names its secrets: as ${NAME}."""

import re

from selfwright_workers.revision import Host, Server

REFERENCE = re.compile(r"\$\{([^}]*)\}")


def secrets_of(user: Server | Host) -> list[str]:
    texts = list(user.headers.values())
    if isinstance(user, Server):
        texts += [user.url or "", user.command or "", *user.args, *user.env.values()]
        texts.append(user.client_secret or "")
    return sorted({name for text in texts for name in REFERENCE.findall(text)})
