"""The HTTP proxy that is an agent's only way out. A connection carries one request or tunnel."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import SplitResult, quote, urlsplit

import h11

from selfwright_bot.domain.activity import Outcome
from selfwright_bot.domain.hosts import Endpoint
from selfwright_bot.proxy.bearer import Bearer, vet
from selfwright_bot.proxy.guard import (
    Denied,
    Guard,
    Resolver,
    Upstream,
    basic_credentials,
    is_internal,
)
from selfwright_bot.proxy.inspection import HostLogin, Inspection
from selfwright_bot.proxy.relay import FRAMING, HOP_BY_HOP, AgentConnection, end_to_end_headers
from selfwright_workers.revision import Host

REMOTE_SUFFIX = ".mcp.internal"
DIRECTORIES = ("registry.modelcontextprotocol.io:443", "mcp.so:443", "www.mcp.so:443")
MAX_CONNECTIONS = 200  # For each agent, so that none can use up the bot's file descriptors.

# What MCP needs. Others, such as X-Original-URL, can steer a request and its secret elsewhere.
_REMOTE_HEADERS = re.compile(
    rb"accept.*|content-.*|mcp-.*|last-event-id|user-agent|cookie|expect|transfer-encoding"
)


@dataclass(frozen=True)
class RemoteServer:
    """An MCP server that the container knows only as http://NAME.mcp.internal/."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    trusted: bool = False  # It was approved at a private address, and so may be at one.
    approved: bool = False  # Until then, the rules for any other host apply.
    bearer: Bearer | None = field(default=None, compare=False)  # If it takes a login.


@dataclass(frozen=True)
class NetworkPolicy:
    hosts: frozenset[str] = frozenset()  # "host" or "host:port". Open even if private.
    remotes: Mapping[str, RemoteServer] = field(default_factory=dict)
    public_hosts: frozenset[str] = frozenset()  # Open only for as long as they are public.
    inspection: Inspection | None = None  # If any host has headers or methods.

    def inspected_for(self, endpoint: Endpoint) -> list[Host]:
        return self.inspection.entries(endpoint) if self.inspection else []

    def grants(self, endpoint: Endpoint) -> frozenset[str]:
        """The entries that open the way there."""
        remotes = (f"{name.lower()}{REMOTE_SUFFIX}" for name in self.remotes)
        public = (f"public {host}" for host in self.public_hosts if endpoint.is_named_by(host))
        return frozenset({*filter(endpoint.is_named_by, (*self.hosts, *remotes)), *public})


@dataclass(frozen=True)
class Lookup:
    resolves: bool
    private: bool  # By its addresses or, if it has none, by its name.


class Proxy:
    def __init__(
        self,
        registries: Callable[[], Awaitable[frozenset[tuple[str, int]]]],
        resolver: Resolver | None = None,
        ca_bundle: Path | None = None,
        *,
        approved_hosts_only: bool = False,
    ) -> None:
        self.approved_hosts_only = approved_hosts_only  # Public hosts need an approval too.
        self._registries = registries
        self._guard = Guard(resolver, ca_bundle)
        self._open: Counter[str] = Counter()

    async def handle(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        policy: NetworkPolicy,
        on_request: Callable[[Endpoint], None] = lambda endpoint: None,
        on_outcome: Callable[[Outcome], None] = lambda outcome: None,
    ) -> None:
        """Serve one connection to its end, and close it.

        `on_request` hears where it is to go, and then `on_outcome` whether it got there.
        """
        agent = str(writer.get_extra_info("sockname"))
        self._open[agent] += 1
        client = AgentConnection(reader, writer)
        try:
            if self._open[agent] > MAX_CONNECTIONS:
                client.refuse(Denied(503, f"Over {MAX_CONNECTIONS} connections; close some first"))
                return
            try:
                await self._serve(client, policy, on_request, on_outcome)
            except Denied as denial:
                on_outcome(Outcome.REFUSED if denial.status < 500 else Outcome.FAILED)
                client.refuse(denial)
            await client.close_gracefully()
        except OSError:
            pass  # One side went away, and closing tells the other.
        finally:
            self._open[agent] -= 1
            writer.transport.abort()

    async def is_private_host(self, host: str) -> bool:
        return (await self.look_up(host)).private

    async def look_up(self, host: str) -> Lookup:
        private = await self._guard.is_private(host)
        return Lookup(False, is_internal(host)) if private is None else Lookup(True, private)

    async def needs_approval(self, url: str) -> bool:
        """Whether a remote server there stays closed until it is approved. Sends it nothing."""
        if self.approved_hosts_only:
            return True  # Otherwise a request for a server would send data out, in its URL.
        try:
            parts = urlsplit(url)
            upstream = await self._guard.connect(Endpoint.of(parts), parts.scheme, trusted=False)
        except ValueError:
            return False
        except Denied as denial:
            return denial.status == 403
        upstream.writer.transport.abort()
        return False

    async def connect(self, hosts: Collection[Host], url: SplitResult) -> Upstream:
        """For a request of the bot's own, to a place that a server has named."""
        endpoint = Endpoint.of(url)
        approved = [host for host in hosts if endpoint.is_named_by(host.name)]
        if self.approved_hosts_only and not approved:
            raise Denied(403, f"{endpoint} is not an approved host; ask for it with allow_host")
        trusted = any(host.private for host in approved)
        return await self._guard.connect(endpoint, url.scheme, trusted)

    async def _serve(
        self,
        client: AgentConnection,
        policy: NetworkPolicy,
        on_request: Callable[[Endpoint], None],
        on_outcome: Callable[[Outcome], None],
    ) -> None:
        request = await client.request()
        target = request.target.decode()
        try:
            url = None if request.method == b"CONNECT" else urlsplit(target)
            endpoint = Endpoint.of(url) if url else Endpoint.parse(target)
        except ValueError:
            raise Denied(400, "Send a whole http:// URL, or CONNECT host:port") from None

        on_request(endpoint)
        asked, remote = endpoint, None
        if endpoint.host.endswith(REMOTE_SUFFIX):
            remote, url, endpoint = _find_remote(
                endpoint.host.removesuffix(REMOTE_SUFFIX), request, policy
            )
        trusted = (remote is not None and remote.trusted) or await self._trusts(endpoint, policy)
        listed = any(map(endpoint.is_named_by, (*DIRECTORIES, *policy.public_hosts)))
        listed |= remote is not None and remote.approved
        # Before the look-up, which would leak the name.
        if self.approved_hosts_only and not (trusted or listed):
            raise Denied(403, f"{asked} is not an approved host; ask for it with allow_host")
        login, vet_answer = None, None
        if remote:
            token = await remote.bearer.token() if remote.bearer else ""
            has_key = bool(remote.headers or (url and url.query))
            vet_answer = partial(vet, remote.bearer, token, has_key)
            if token:
                headers = {**remote.headers, "Authorization": f"Bearer {token}"}
                remote = replace(remote, headers=headers)
        if policy.inspection and policy.inspected_for(endpoint) and remote is None:
            request, url, login = await policy.inspection.admit(client, request, endpoint)
        try:
            upstream = await self._guard.connect(endpoint, url.scheme if url else None, trusted)
        except Denied as denial:  # Even the host in a remote's URL may come from a secret.
            raise Denied(denial.status, str(denial).replace(endpoint.host, asked.host)) from None
        try:
            on_outcome(Outcome.OK)
            if url is None:
                await client.tunnel(upstream)
            elif not client.is_cut_off:  # As by an undo while we were connecting.
                sent = _upstream_request(request, url, upstream, remote, login)
                await client.forward(sent, upstream, vet_answer, login.mask() if login else None)
        finally:
            upstream.writer.transport.abort()

    async def _trusts(self, endpoint: Endpoint, policy: NetworkPolicy) -> bool:
        if any(map(endpoint.is_named_by, policy.hosts)):
            return True
        registries = await self._registries()
        return any(
            port == endpoint.port and endpoint.is_named_by(host) for host, port in registries
        )


def _find_remote(
    name: str, request: h11.Request, policy: NetworkPolicy
) -> tuple[RemoteServer, SplitResult, Endpoint]:
    # An exact match comes first, but clients put host names in lower case.
    found = policy.remotes.get(name) or {k.lower(): v for k, v in policy.remotes.items()}.get(name)
    if found is None:
        raise Denied(403, f"This agent has no remote MCP server named {name}")
    if request.method not in (b"GET", b"POST", b"DELETE"):  # TRACE would echo the secret.
        raise Denied(403, f"Use GET, POST or DELETE on http://{name}{REMOTE_SUFFIX}/")
    try:
        url = urlsplit(found.url)
        return found, url, Endpoint.of(url)
    except ValueError:
        raise Denied(502, f"The URL of {name} is not a valid http or https URL") from None


def _upstream_request(
    request: h11.Request,
    url: SplitResult,
    upstream: Upstream,
    remote: RemoteServer | None,
    login: HostLogin | None,
) -> h11.Request:
    host = Endpoint.of(url).authority(url.scheme)
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    headers = end_to_end_headers(request)
    added = {"authorization": basic} if (basic := basic_credentials(url)) else {}
    if login:
        headers, added = login.kept(headers), added | login.added()
    if remote:
        headers = [header for header in headers if _REMOTE_HEADERS.fullmatch(header[0].lower())]
        added |= {name.lower(): value.strip() for name, value in remote.headers.items()}
        target = quote(target, safe="%/?:@!$&'()*+,;=[]")
    if upstream.proxy_headers is not None:
        target = f"http://{host}{target}"
        added |= upstream.proxy_headers
    try:
        ours = {name.encode(): value.encode() for name, value in added.items()}
        ours = {name: value for name, value in ours.items() if name not in FRAMING | HOP_BY_HOP}
        headers = [header for header in headers if header[0].lower() not in ours]
        return h11.Request(
            method=request.method,
            target=target,
            headers=[(b"Host", host.encode()), *headers, *ours.items(), (b"Connection", b"close")],
        )
    except (h11.LocalProtocolError, UnicodeError):  # Their messages quote the value.
        raise Denied(502, "A header of this server, or a secret in it, is not valid") from None
