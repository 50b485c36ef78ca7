"""Decides which hosts an agent may reach, and connects to them."""

import asyncio
import base64
import re
import socket
import ssl
import urllib.request
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from selfwright_bot.base.http import trusting
from selfwright_bot.domain.hosts import Endpoint

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[str]]]

SECONDS_PER_ADDRESS = 10.0
SECONDS_TO_CONNECT = 30.0
SECONDS_TO_KEEP_ALIVE = 60

_NAT64 = ip_network("64:ff9b::/96")
_IPV6_UNICAST = ip_network("2000::/3")
# Not every Python's `is_global` excludes these: protocol assignments, and Azure's host services.
_ALSO_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


class Denied(Exception):
    """Ends a request with this status. The agent reads the reason, so it holds no secret."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if inner := address.ipv4_mapped or address.sixtofour:
            return is_public(inner)
        return address in _IPV6_UNICAST and address.is_global
    private = address.is_multicast or any(address in network for network in _ALSO_PRIVATE)
    return address.is_global and not private


def basic_credentials(url: SplitResult) -> str | None:
    if url.username is None:
        return None
    pair = f"{unquote(url.username)}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


@dataclass(frozen=True)
class Upstream:
    """An open connection to a server, or to the company's proxy."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    # Set if the other end is the company's proxy, which takes whole URLs and these headers.
    proxy_headers: dict[str, str] | None = field(default=None, repr=False)


class Guard:
    def __init__(self, resolver: Resolver | None, ca_bundle: Path | None) -> None:
        self._resolver = resolver or self._ask_system
        self._ca_bundle = ca_bundle
        self._proxy_settings = urllib.request.getproxies()
        # An agent's slow look-ups must not fill the pool that the rest of the bot uses.
        self._lookups = ThreadPoolExecutor(8, "lookup")

    async def connect(self, endpoint: Endpoint, scheme: str | None, trusted: bool) -> Upstream:
        """With no scheme, open a bare tunnel. Only a trusted endpoint may be private."""
        upstream = None
        try:
            async with asyncio.timeout(SECONDS_TO_CONNECT):
                addresses = await self._resolve(endpoint.host)
                company = self._company_proxy(endpoint, scheme or "https", addresses)
                if not trusted and not all(map(is_public, addresses)):
                    raise _private_address_error(endpoint)
                if company is None:
                    upstream = await _dial(endpoint, addresses)
                    if not trusted and _is_this_machine(upstream):
                        raise _private_address_error(endpoint)
                else:
                    # Behind a company's proxy, public names often resolve only there.
                    if not trusted and not addresses and is_internal(endpoint.host):
                        raise _private_address_error(endpoint)
                    upstream = await self._dial_company_proxy(company)
                    if scheme != "http":
                        upstream = await _tunnel(upstream, endpoint)
                if scheme == "https":
                    await upstream.writer.start_tls(self._tls, server_hostname=endpoint.host)
                return upstream
        except BaseException as error:
            if upstream is not None:
                upstream.writer.transport.abort()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise Denied(502, f"The TLS certificate of {endpoint} is not trusted") from None
            if isinstance(error, TimeoutError):
                raise Denied(504, f"{endpoint} did not answer in time") from None
            if isinstance(error, OSError):
                raise Denied(502, f"The connection to {endpoint} failed") from None
            raise

    async def is_private(self, host: str) -> bool | None:
        """Goes by a look-up alone, and connects to nothing. None if it does not resolve."""
        addresses: list[Address] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS_PER_ADDRESS):
                addresses = await self._resolve(host)
        if not addresses:
            return None
        return any(not is_public(address) or _is_own_address(address) for address in addresses)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return trusting(self._ca_bundle)

    async def _ask_system(self, host: str) -> list[str]:
        found = await asyncio.get_running_loop().run_in_executor(
            self._lookups, socket.getaddrinfo, host, None, 0, socket.SOCK_STREAM
        )
        return list(dict.fromkeys(str(entry[4][0]) for entry in found))

    async def _resolve(self, host: str) -> list[Address]:
        with suppress(ValueError):
            return [ip_address(host)]
        try:
            return [ip_address(address) for address in await self._resolver(host)]
        except OSError:
            return []

    def _company_proxy(
        self, endpoint: Endpoint, scheme: str, addresses: list[Address]
    ) -> str | None:
        if any(address.is_loopback for address in addresses):
            return None
        for entry in self._proxy_settings.get("no", "").replace(",", " ").split():
            with suppress(ValueError):
                if any(address in ip_network(entry, strict=False) for address in addresses):
                    return None
            labels = endpoint.host.split(".")
            domains = (Endpoint(".".join(labels[i:]), endpoint.port) for i in range(len(labels)))
            if entry == "*" or any(domain.is_named_by(entry.lstrip("*.")) for domain in domains):
                return None
        return self._proxy_settings.get(scheme)

    async def _dial_company_proxy(self, setting: str) -> Upstream:
        try:
            url = urlsplit(setting if "://" in setting else f"http://{setting}")
            endpoint = Endpoint.of(url)
            upstream = await _dial(endpoint, await self._resolve(endpoint.host))
            if url.scheme == "https":
                await upstream.writer.start_tls(self._tls, server_hostname=endpoint.host)
        except (ValueError, OSError, Denied):
            raise company_proxy_error("cannot be reached") from None
        credentials = basic_credentials(url)
        headers = {"Proxy-Authorization": credentials} if credentials else {}
        return Upstream(upstream.reader, upstream.writer, headers)


def company_proxy_error(what: str) -> Denied:
    return Denied(
        502,
        f"The company proxy {what}; an admin can check HTTPS_PROXY and HTTP_PROXY",
    )


def _private_address_error(endpoint: Endpoint) -> Denied:
    return Denied(403, f"{endpoint} is a private or local address; ask for it with allow_host")


def is_internal(name: str) -> bool:
    return "." not in name or name.endswith((".localhost", ".local", ".internal", ".home.arpa"))


def _is_this_machine(upstream: Upstream) -> bool:
    """Its own public address would lead to services behind its firewall."""
    ours, theirs = (upstream.writer.get_extra_info(end) for end in ("sockname", "peername"))
    return not ours or not theirs or ours[0] == theirs[0]


def _is_own_address(address: Address) -> bool:
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((str(address), 0))
        return True
    return False


async def _dial(endpoint: Endpoint, addresses: list[Address]) -> Upstream:
    """Connect by address, so that no second look-up can give another answer."""
    if not addresses:
        raise Denied(502, f"There is no host named {endpoint.host}; check the spelling")
    why = ""
    for address in addresses:
        try:
            async with asyncio.timeout(SECONDS_PER_ADDRESS):
                reader, writer = await asyncio.open_connection(str(address), endpoint.port)
        except OSError as error:
            why = "connection refused" if isinstance(error, ConnectionRefusedError) else "no answer"
        else:
            # Firewalls forget a connection that is silent for minutes, as a database's often is.
            connection = writer.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, SECONDS_TO_KEEP_ALIVE)
            return Upstream(reader, writer)
    raise Denied(502, f"Cannot connect to {endpoint}: {why}")


async def _tunnel(company: Upstream, endpoint: Endpoint) -> Upstream:
    headers = {"Host": str(endpoint), **(company.proxy_headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    company.writer.write(f"CONNECT {endpoint} HTTP/1.1\r\n{lines}\r\n".encode())
    try:
        head = await company.reader.readuntil(b"\r\n\r\n")
    except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        head = b""
    found = re.match(rb"HTTP/1\.[01] ([0-9]{3})", head)
    if found is None:
        raise company_proxy_error("gave no answer")
    if not found[1].startswith(b"2"):
        raise company_proxy_error(f"answered {found[1].decode()} for {endpoint}")
    return Upstream(company.reader, company.writer)
