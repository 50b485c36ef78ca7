"""A host's headers must not let the shell do what a server's rules would ask about."""

from urllib.parse import urlsplit

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.hosts import READING_METHODS, Endpoint, is_read_only
from selfwright_bot.domain.secrets import secrets_of
from selfwright_workers.revision import Host, Revision, Server


def refuse_new_bypasses(old: Revision, new: Revision, *, team_mode: bool) -> None:
    known = _bypasses(old, team_mode)
    for host, server, how in _bypasses(new, team_mode):
        if (host, server, how) not in known:
            raise Refused(
                f"The host {host.name} {how} the MCP server {server.name}, so with its headers "
                "the shell could get round that server's rules. Give the host only the methods "
                "GET and HEAD, or do without one of the two."
            )


def without_bypasses(revision: Revision, *, team_mode: bool) -> tuple[Host, ...]:
    """Its hosts. A change of mode can put a gate beside one, which then only reads."""
    bypassing = [host for host, _, _ in _bypasses(revision, team_mode)]
    hosts = []
    for host in revision.hosts:
        if host not in bypassing:
            hosts.append(host)
        elif reading := READING_METHODS.intersection(host.methods or READING_METHODS):
            hosts.append(host.model_copy(update={"methods": tuple(sorted(reading))}))
    return tuple(hosts)


def _bypasses(revision: Revision, team_mode: bool) -> list[tuple[Host, Server, str]]:
    return [
        (host, server, how)
        for host in revision.hosts
        if host.headers and not is_read_only(host)
        for server in revision.servers
        if team_mode or any(rule != "allow" for rule in server.tools.values())
        if (how := _overlap(host, server))
    ]


def _overlap(host: Host, server: Server) -> str:
    if shared := sorted(set(secrets_of(host)) & set(secrets_of(server))):
        return f"shares the secret {shared[0]} with"
    try:
        is_there = Endpoint.of(urlsplit(server.url or "")).is_named_by(host.name)
    except ValueError:
        return ""
    return "is the address of" if is_there else ""
