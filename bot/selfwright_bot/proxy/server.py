"""The HTTP proxy that is an agent's only way out. A connection carries one request or tunnel."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, quote, urlsplit

import h11

from selfwright_bot.domain.hosts import Endpoint
from selfwright_bot.proxy.guard import Connection, Denied, Guard, Resolver, basic_credentials
from selfwright_bot.proxy.relay import FRAMING, PER_HOP, Client, end_to_end

REMOTES = ".mcp.internal"
DIRECTORIES = ("registry.modelcontextprotocol.io:443", "mcp.so:443", "www.mcp.so:443")
MAX_CONNECTIONS = 200  # For each agent, so that none can use up the bot's file descriptors.

# What MCP needs. Others, such as X-Original-URL, can steer a request and its secret elsewhere.
_FOR_REMOTES = re.compile(
    rb"accept.*|content-.*|mcp-.*|last-event-id|user-agent|cookie|expect|transfer-encoding"
)


@dataclass(frozen=True)
class Remote:
    """An MCP server that the container knows only as http://NAME.mcp.internal/."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    trusted: bool = False  # It was approved at a private address. No other may move to one.
    approved: bool = False  # Until it is, it is a host like any other.


@dataclass(frozen=True)
class NetworkPolicy:
    hosts: frozenset[str] = frozenset()  # "host" or "host:port". Open even if private.
    remotes: Mapping[str, Remote] = field(default_factory=dict)
    public_hosts: frozenset[str] = frozenset()  # Open only for as long as they are public.


class Proxy:
    def __init__(
        self,
        registries: Callable[[], Awaitable[frozenset[tuple[str, int]]]],
        resolver: Resolver | None = None,
        ca_bundle: Path | None = None,
        *,
        asks: bool = False,
    ) -> None:
        self.asks = asks  # Public hosts too need an approval.
        self._registries = registries
        self._guard = Guard(resolver, ca_bundle)
        self._open: Counter[str] = Counter()

    async def handle(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, policy: NetworkPolicy
    ) -> None:
        """Serve one connection to its end, and close it."""
        agent = str(writer.get_extra_info("sockname"))
        self._open[agent] += 1
        client = Client(reader, writer)
        try:
            if self._open[agent] > MAX_CONNECTIONS:
                client.refuse(Denied(503, f"Over {MAX_CONNECTIONS} connections; close some first"))
                return
            try:
                await self._serve(client, policy)
            except Denied as denial:
                client.refuse(denial)
            await client.part()
        except OSError:
            pass  # One side went away, and closing tells the other.
        finally:
            self._open[agent] -= 1
            writer.transport.abort()

    async def leads_inside(self, host: str) -> bool:
        return await self._guard.is_private(host)

    async def is_private(self, url: str) -> bool:
        """Whether a remote server there stays closed until it is approved. Sends it nothing."""
        if self.asks:
            return True  # Or asking for a server would carry its URL out, with no admin's word.
        try:
            parts = urlsplit(url)
            line = await self._guard.connect(Endpoint.of(parts), parts.scheme, trusted=False)
        except ValueError:
            return False
        except Denied as denial:
            return denial.status == 403
        line.writer.transport.abort()
        return False

    async def _serve(self, client: Client, policy: NetworkPolicy) -> None:
        request = await client.request()
        target = request.target.decode()
        try:
            url = None if request.method == b"CONNECT" else urlsplit(target)
            endpoint = Endpoint.of(url) if url else Endpoint.parse(target)
        except ValueError:
            raise Denied(400, "Send a whole http:// URL, or CONNECT host:port") from None

        asked, remote = endpoint, None
        if endpoint.host.endswith(REMOTES):
            remote, url, endpoint = _remote(endpoint.host.removesuffix(REMOTES), request, policy)
        trusted = (remote is not None and remote.trusted) or await self._trusts(endpoint, policy)
        listed = any(map(endpoint.is_named_by, (*DIRECTORIES, *policy.public_hosts)))
        listed |= remote is not None and remote.approved
        if self.asks and not (trusted or listed):  # Before the look-up, which would carry the name.
            raise Denied(403, f"{asked} is not an approved host; ask for it with allow_host")
        try:
            line = await self._guard.connect(endpoint, url.scheme if url else None, trusted)
        except Denied as denial:  # Even the host in a remote's URL may come from a secret.
            raise Denied(denial.status, str(denial).replace(endpoint.host, asked.host)) from None
        try:
            if url is None:
                await client.tunnel(line)
            else:
                await client.forward(_onward(request, url, line, remote), line, remote is not None)
        finally:
            line.writer.transport.abort()

    async def _trusts(self, endpoint: Endpoint, policy: NetworkPolicy) -> bool:
        if any(map(endpoint.is_named_by, policy.hosts)):
            return True
        registries = await self._registries()
        return any(
            port == endpoint.port and endpoint.is_named_by(host) for host, port in registries
        )


def _remote(
    name: str, request: h11.Request, policy: NetworkPolicy
) -> tuple[Remote, SplitResult, Endpoint]:
    # An exact match comes first, but clients put host names in lower case.
    found = policy.remotes.get(name) or {k.lower(): v for k, v in policy.remotes.items()}.get(name)
    if found is None:
        raise Denied(403, f"This agent has no remote MCP server named {name}")
    if request.method not in (b"GET", b"POST", b"DELETE"):  # TRACE would echo the secret.
        raise Denied(403, f"Use GET, POST or DELETE on http://{name}{REMOTES}/")
    try:
        url = urlsplit(found.url)
        return found, url, Endpoint.of(url)
    except ValueError:
        raise Denied(502, f"The URL of {name} is not a valid http or https URL") from None


def _onward(
    request: h11.Request, url: SplitResult, line: Connection, remote: Remote | None
) -> h11.Request:
    host = Endpoint.of(url).authority(url.scheme)
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    headers = end_to_end(request)
    added = {"authorization": login} if (login := basic_credentials(url)) else {}
    if remote:
        headers = [header for header in headers if _FOR_REMOTES.fullmatch(header[0].lower())]
        added |= {name.lower(): value.strip() for name, value in remote.headers.items()}
        target = quote(target, safe="%/?:@!$&'()*+,;=[]")
    if line.proxy_headers is not None:
        target = f"http://{host}{target}"
        added |= line.proxy_headers
    try:
        ours = {name.encode(): value.encode() for name, value in added.items()}
        ours = {name: value for name, value in ours.items() if name not in FRAMING | PER_HOP}
        headers = [header for header in headers if header[0].lower() not in ours]
        return h11.Request(
            method=request.method,
            target=target,
            headers=[(b"Host", host.encode()), *headers, *ours.items(), (b"Connection", b"close")],
        )
    except (h11.LocalProtocolError, UnicodeError):  # Their messages quote the value.
        raise Denied(502, "A header of this server, or a secret in it, is not valid") from None
