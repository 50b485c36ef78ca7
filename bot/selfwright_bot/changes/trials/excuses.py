"""Servers that fail their first trial for lack of something that only approval gives them."""

import re
from collections.abc import Collection

from selfwright_bot.containers.container import ServerFailed, Unhealthy
from selfwright_bot.domain.forwards import LOOPBACK
from selfwright_bot.domain.hosts import hostname
from selfwright_workers.jobs import Built
from selfwright_workers.revision import Host, Server

_NO_CONNECTION = re.compile(
    r"ECONNREFUSED|ENOTFOUND|EAI_AGAIN|Connection refused|Network is unreachable|name resolution"
)
_ASK_FOR_IT = "If it needs a database or the like, first ask for its host:port with allow_host."


def excused(failure: Unhealthy, servers: Collection[Server], built: Built) -> dict[str, str]:
    """Those that are tried again after approval, and why. Raises the failure if there are none."""
    excuses = {
        server.name: "did not start without its install scripts"
        for server in servers
        if _has_scripts(server, built.skipped)
    }
    name = failure.server if isinstance(failure, ServerFailed) else None
    if failed := next((s for s in servers if s.name == name and not s.url), None):
        if hosts := named_hosts(failed, failure.lines, built.revision.hosts):
            why = f"did not start without {', '.join(hosts)}: no trial has hosts until approval"
            return {failed.name: why}
        if not excuses and _NO_CONNECTION.search(failure.lines):
            raise Unhealthy(failure.summary, f"{failure.lines}\n{_ASK_FOR_IT}")
    if not excuses:
        raise failure
    return excuses


def named_hosts(server: Server, error: str, hosts: Collection[Host]) -> list[str]:
    """The hosts that its arguments, its variables or its error speak of."""
    text = " ".join([*server.args, *server.env.values(), error]).lower()

    def is_named(host: Host) -> bool:
        names = LOOPBACK if hostname(host) in LOOPBACK else (hostname(host),)
        return any(re.search(rf"(?<![\w.-]){re.escape(n)}(?![\w-]|\.\w)", text) for n in names)

    return [host.name for host in hosts if is_named(host)]


def _has_scripts(server: Server, skipped: tuple[str, ...]) -> bool:
    packages = [server.package, *server.dependencies] if server.package else []
    return any(line.startswith(f"npm {each.spec} ") for each in packages for line in skipped)
