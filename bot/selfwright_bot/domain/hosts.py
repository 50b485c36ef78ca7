"""Hosts and ports, each in the one spelling that approvals and the proxy go by."""

import re
import socket
from dataclasses import dataclass
from ipaddress import IPv6Address
from urllib.parse import SplitResult, urlsplit

from selfwright_bot.base.errors import Refused
from selfwright_workers.revision import Host

PORTS = {"http": 80, "https": 443}
READING_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})


@dataclass(frozen=True)
class Endpoint:
    host: str  # In its one canonical spelling.
    port: int

    @classmethod
    def parse(cls, authority: str, default_port: int | None = None) -> "Endpoint":
        """Read `host` or `host:port`. Raises ValueError."""
        found = re.fullmatch(r"(\[[^\]]*\]|[^:\[\]]*)(?::([0-9]{1,5}))?", authority)
        if found is None:
            raise ValueError("not a host and port")
        port = int(found[2]) if found[2] else default_port
        if port is None or not 0 < port < 2**16:
            raise ValueError("no valid port")
        return cls(_canonical(found[1]), port)

    @classmethod
    def of(cls, url: SplitResult) -> "Endpoint":
        if url.scheme not in PORTS:
            raise ValueError("not an http or https URL")
        return cls.parse(url.netloc.rpartition("@")[2], PORTS[url.scheme])

    def is_named_by(self, entry: str) -> bool:
        """A bare host names all of its ports."""
        if entry.count(":") > 1 and "[" not in entry:
            entry = f"[{entry}]"
        try:
            return Endpoint.parse(entry, self.port) == self
        except ValueError:
            return False

    def authority(self, scheme: str) -> str:
        return str(self).removesuffix(f":{PORTS[scheme]}")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _canonical(host: str) -> str:
    if re.fullmatch(r"\[[0-9a-fA-F:.]+\]", host):
        return str(IPv6Address(host[1:-1]))
    host = host.encode("idna").decode().lower().removesuffix(".")
    if not re.fullmatch(r"([a-z0-9_-]+\.)*[a-z0-9_-]+", host) or len(host) > 253:
        raise ValueError("not a host name")
    if re.fullmatch(r"[0-9]+|0x[0-9a-f]*", host.rpartition(".")[2]):
        try:
            return socket.inet_ntoa(socket.inet_aton(host))  # Reads 127.1, 0x7f.1 and 2130706433.
        except OSError:
            raise ValueError("not an address") from None
    return host


def parse_host(text: str) -> Host:
    """From a host or a URL, as people type them."""
    text = text.strip()
    try:
        if "://" in text:
            return Host(name=str(Endpoint.of(urlsplit(text))))
        text = text.removesuffix("/")
        if text.count(":") > 1 and "[" not in text:
            text = f"[{text}]"
        name = str(Endpoint.parse(text, PORTS["https"]))
    except ValueError:
        raise Refused(
            f"{text[:80]!r} is not a host. Give one name or address, with no wildcard or "
            "path, and a port if one will do: wiki.example.com:443."
        ) from None
    return Host(name=name if has_port(text) else name.rpartition(":")[0])


def hostname(host: Host) -> str:
    """Without its port."""
    return Endpoint.parse(host.name, PORTS["https"]).host


def has_port(authority: str) -> bool:
    return ":" in authority.rpartition("]")[2]


def is_read_only(host: Host) -> bool:
    return bool(host.methods) and READING_METHODS.issuperset(host.methods)


def headers_endpoint(host: Host) -> Endpoint:
    """The one place that gets its headers."""
    return Endpoint.parse(host.name, PORTS["https"])
