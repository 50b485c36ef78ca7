"""From a model's arguments to a host that can go on a card."""

import re

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.change import AlreadyThere
from selfwright_bot.domain.forwards import LOOPBACK, why_not_forwarded
from selfwright_bot.domain.hosts import (
    PORTS,
    Endpoint,
    has_port,
    headers_endpoint,
    hostname,
    parse_host,
)
from selfwright_bot.domain.secrets import REFERENCE
from selfwright_bot.domain.tools import Arguments
from selfwright_bot.proxy.relay import FRAMING, HOP_BY_HOP
from selfwright_bot.proxy.server import REMOTE_SUFFIX, Proxy
from selfwright_workers.revision import Host

_LARGEST_HOST = 4000
_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "PROPFIND", "REPORT")
_PROXYS_OWN = {name.decode() for name in FRAMING | HOP_BY_HOP} | {"accept-encoding", "range"}


class NewHost(Arguments):
    host: str
    headers: dict[str, str] = {}
    methods: list[str] = []


async def wanted_host(given: NewHost, proxy: Proxy) -> tuple[Host, str]:
    """With a note for the model, if there is something that it should know."""
    if len(given.model_dump_json(include=set(NewHost.model_fields))) > _LARGEST_HOST:
        raise Refused(f"That is over {_LARGEST_HOST:,} characters, too much to review. Shorten it.")
    host = parse_host(given.host)
    if hostname(host).endswith(REMOTE_SUFFIX):
        raise Refused("That name stands for an MCP server. Use add_mcp_server.")
    if given.headers and hostname(host) in LOOPBACK and not has_port(host.name):
        raise Refused(f"Headers go to one port, so name it, as in {host.name}:8080.")
    found = await proxy.look_up(hostname(host))
    # A name may resolve only later, as on a VPN. Where public hosts are open anyway, all that
    # an approval can add is its private addresses.
    private = found.private or not (found.resolves or proxy.approved_hosts_only)
    host = Host(
        name=host.name,
        private=private,
        headers=_headers(given.headers),
        methods=_methods(given.methods),
        plain_http=bool(given.headers) and _may_be_plain(given.host, host, found.private),
    )
    if not (host.private or host.headers or proxy.approved_hosts_only):
        is_open = f"{host.name} has no private address, so it needs no approval"
        if host.methods:
            raise Refused(f"{is_open}, and methods can't limit it. To log in there, give headers.")
        if not has_port(host.name) or "://" in given.host:
            raise AlreadyThere(
                f"{is_open}. If you can't reach it, check its spelling. To log in there, give "
                "headers. For a program that ignores proxies, such as psql or ssh, give host:port."
            )
    return host, f"{_reaching_note(host, found.resolves)} {_login_note(host)}".strip()


def _reaching_note(host: Host, resolves: bool) -> str:
    if not resolves:
        return (
            f"{hostname(host)} does not resolve on the bot's machine, and an approval won't "
            "change that. Say so. If it is misspelt, withdraw this request."
        )
    if not has_port(host.name):
        why = "" if host.headers else "it has no port. For psql or ssh, ask for host:port"
    elif not (why := why_not_forwarded(Endpoint.parse(host.name))):
        return "" if host.headers else "Any program will reach it at that name and port."
    notes = [f"Only programs that use the proxy will reach it, since {why}."] if why else []
    if hostname(host) in LOOPBACK:
        notes.append("Unset no_proxy and NO_PROXY to use it, or it means your container.")
    return " ".join(notes)


def _login_note(host: Host) -> str:
    if not host.headers:
        return ""
    endpoint = headers_endpoint(host)
    place = f"https://{endpoint.authority('https')}"
    if host.plain_http:
        place = f"http://{endpoint.authority('http')} (or https://, if that port speaks it)"
    note = (
        f"Once it is live, send requests to {place}, with no login: the proxy adds the "
        "headers there alone, and shows stars where an answer repeats a secret. If a client "
        "won't start without a token, as gh won't, set its variable to any placeholder."
    )
    if not has_port(host.name):
        note += " If it is at another port, or has no TLS, withdraw this and give its URL as host."
    if host.methods and not {"GET", "POST"} <= set(host.methods):
        note += " git needs GET and POST, even to clone."
    return note


def _may_be_plain(typed: str, host: Host, is_private: bool) -> bool:
    """With no scheme: on port 80, and inside the company on a port that doesn't suggest TLS."""
    scheme, named, _ = typed.strip().lower().partition("://")
    if named:
        return scheme == "http"
    port = headers_endpoint(host).port
    return port == PORTS["http"] or (is_private and port % 1000 != PORTS["https"])


def require_header_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise Refused(f"{name!r} can't name a header. Use letters, digits and hyphens.")


def _headers(given: dict[str, str]) -> dict[str, str]:
    if len({name.lower() for name in given}) < len(given):
        raise Refused("A header is named twice. Name it once.")
    for name, value in given.items():
        require_header_name(name)
        if name.lower() in _PROXYS_OWN or name.lower().startswith("proxy-"):
            raise Refused(f"The proxy decides on {name} itself. Leave it out.")
        if not re.fullmatch(r"[ -~]+", value.strip()):
            raise Refused(f"Give {name} a value of one line, in ASCII.")
        if re.search(r"\$[{(A-Z]|\{\{", REFERENCE.sub("", value)):
            raise Refused(
                f"In {name}, write a secret as ${{NAME}}, with nothing to work out. For a Basic "
                "login write `Basic user:${NAME}`, which the proxy encodes."
            )
    return {name: value.strip() for name, value in given.items()}


def _methods(given: list[str]) -> tuple[str, ...]:
    wanted = {method.strip().upper() for method in given}
    if unknown := sorted(wanted - set(_METHODS)):
        raise Refused(f"{unknown[0][:20]!r} can't be allowed. Choose from {', '.join(_METHODS)}.")
    return tuple(method for method in _METHODS if method in wanted)
