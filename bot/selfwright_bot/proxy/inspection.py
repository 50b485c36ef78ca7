"""Hosts with headers or methods. The proxy reads each request to them, and tunnels none."""

import base64
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, urlsplit

import h11

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.hosts import Endpoint, has_port, headers_endpoint
from selfwright_bot.domain.secrets import REFERENCE
from selfwright_bot.proxy.authority import Authority
from selfwright_bot.proxy.guard import Denied
from selfwright_bot.proxy.masking import AnswerMask
from selfwright_bot.proxy.relay import AgentConnection, Headers
from selfwright_workers.revision import Host

Secrets = Callable[[Host], dict[str, str]]  # The values of those that it names, as they are now.

# With these, some servers take a request for one with another method, path or host.
_STEERING = re.compile(
    rb"(x-)?(http-)?method(-override)?|forwarded|x-(http-)?host(-override)?|x-url-scheme"
    rb"|x-(forwarded|original|rewrite|override|envoy)-.*|x-http-destinationurl"
)
_ECHOING = (b"TRACE", b"TRACK", b"CONNECT")


@dataclass(frozen=True)
class HostLogin:
    """What one request is given, and its answer must not show."""

    headers: dict[str, str] = field(repr=False)
    secrets: list[str] = field(repr=False)

    def added(self) -> dict[str, str]:
        return self.headers | ({"accept-encoding": "identity"} if self.secrets else {})

    def kept(self, given: Headers) -> Headers:
        """Without what would bring a secret back in pieces, or in another encoding."""

        def is_dropped(name: bytes, value: bytes) -> bool:
            is_range = name.endswith(b"range") and name != b"content-range" and b"bytes" in value
            defeats_mask = is_range or name in (b"if-range", b"accept-charset")
            return name in ours or (defeats_mask and bool(self.secrets))

        ours = {_plain(name.encode()) for name in self.added()}
        return [each for each in given if not is_dropped(_plain(each[0]), each[1].lower())]

    def mask(self) -> AnswerMask | None:
        return AnswerMask(self.secrets) if self.secrets else None


@dataclass(frozen=True)
class Inspection:
    hosts: Collection[Host]
    secrets: Secrets
    authority: Authority

    def entries(self, endpoint: Endpoint) -> list[Host]:
        """Those that have a say there, the one that names the port first."""
        found = [
            host
            for host in self.hosts
            if (host.methods and endpoint.is_named_by(host.name))
            or _has_headers_for(endpoint, host)
        ]
        return sorted(found, key=lambda host: not has_port(host.name))

    async def admit(
        self, client: AgentConnection, request: h11.Request, endpoint: Endpoint
    ) -> tuple[h11.Request, SplitResult, HostLogin]:
        """The request to send, which may be inside a tunnel. Every entry must allow it."""
        if request.method == b"CONNECT":
            context = await self.authority.context(endpoint.host)
            request, scheme = await client.request_in_tunnel(context)
            url = _url_in_tunnel(request, scheme, endpoint)
        else:
            url = urlsplit(request.target.decode())
        return request, url, self.login(request, url)

    def login(self, request: h11.Request, url: SplitResult) -> HostLogin:
        endpoint = Endpoint.of(url)
        if not (entries := self.entries(endpoint)):
            return HostLogin({}, [])
        for host in entries:
            _check_method(request, url, host)
        _check_headers(request, endpoint)
        giver = next((host for host in entries if _has_headers_for(endpoint, host)), None)
        if giver is None:
            return HostLogin({}, [])
        if url.scheme == "http" and not giver.plain_http:
            raise Denied(
                403,
                f"{endpoint} was approved for HTTPS only; use https://, or if it has no TLS, ask "
                f"for http://{endpoint} with allow_host",
            )
        try:
            return _login(giver, self.secrets(giver))
        except Refused as unset:  # Its words go in a status line.
            raise Denied(502, " ".join(str(unset).split()).removesuffix(".")) from None


def _url_in_tunnel(request: h11.Request, scheme: str, endpoint: Endpoint) -> SplitResult:
    """The tunnel alone says where it goes, whatever its target or its Host header says."""
    target = request.target.decode()
    if target.startswith("/"):
        path, _, query = target.partition("?")
        return SplitResult(scheme, str(endpoint), path, query, "")
    try:
        if (url := urlsplit(target)).scheme == scheme and Endpoint.of(url) == endpoint:
            return url
    except ValueError:
        pass
    raise Denied(421, f"This connection is for {endpoint} alone")


def _check_headers(request: h11.Request, endpoint: Endpoint) -> None:
    for name, value in request.headers:
        if _STEERING.fullmatch(_plain(name)):
            raise Denied(403, f"{name.decode()[:60]} can't be sent to {endpoint}; leave it out")
        if name == b"upgrade" and value != b"h2c":  # That one is an offer, which is dropped.
            raise Denied(403, f"{endpoint} takes plain requests only, and no WebSocket")


def _check_method(request: h11.Request, url: SplitResult, host: Host) -> None:
    method = request.method.decode()
    if request.method in _ECHOING:
        raise Denied(403, f"{method} can't be sent to {host.name}")
    if not host.methods:
        return
    if method not in host.methods and not (method == "HEAD" and "GET" in host.methods):
        for_git = ", and git needs GET and POST even to clone" if "/git-" in url.path else ""
        raise Denied(
            403,
            f"Only {', '.join(host.methods)} is approved for {host.name}{for_git}; "
            "an admin can approve more, through allow_host",
        )
    # PHP reads a dot in a name as an underscore.
    names = (name for name, _ in parse_qsl(url.query.replace(";", "&")))
    if any(re.match(r"\s*[_.]method\b|\$httpmethod|x-http-method", name, re.I) for name in names):
        raise Denied(403, f"The query can't name another method for {host.name}; leave that out")


def _login(host: Host, values: dict[str, str]) -> HostLogin:
    values = {name: value.strip() for name, value in values.items()}
    headers, secrets = {}, list(values.values())
    for name, written in host.headers.items():
        value = REFERENCE.sub(lambda reference: values[reference[1]], written)
        if pair := re.fullmatch(r"(?i)basic +(.*:.*)", value):  # base64 has no colon.
            secrets += [pair[1].partition(":")[2]] if ":" not in written else []
            encoded = base64.b64encode(pair[1].encode()).decode()
            value = f"Basic {encoded}"
            secrets += [encoded, encoded.rstrip("=")] if values else []
        headers[name.lower()] = value
    return HostLogin(headers, secrets)


def _has_headers_for(endpoint: Endpoint, host: Host) -> bool:
    return bool(host.headers) and headers_endpoint(host) == endpoint


def _plain(name: bytes) -> bytes:
    """Many servers don't tell an underscore from a hyphen."""
    return name.lower().replace(b"_", b"-")
