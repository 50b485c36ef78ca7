"""Where in a container an approved `host:port` answers, for programs that know of no proxy."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from selfwright_bot.domain.hosts import Endpoint, has_port
from selfwright_workers.revision import Host

RELAY = ("127.0.0.1", 3128)  # Where the runner offers the proxy itself.
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_FIRST_FOR_NAMES = IPv4Address("127.128.0.0")
_ADDRESSES_FOR_NAMES = 2**23 - 1


@dataclass(frozen=True)
class Forward:
    target: Endpoint
    address: str
    optional: bool = False  # The second address of localhost, which a container may lack.

    @property
    def is_foreign(self) -> bool:
        """The container has to be told that this address is its own."""
        return not ip_address(self.address).is_loopback

    @property
    def needs_route(self) -> bool:
        """The runner has no right to listen there until the sandbox has prepared for it."""
        return self.is_foreign or self.target.port < 1024


def forwards_of(hosts: Iterable[Host]) -> list[Forward]:
    targets = [Endpoint.parse(name) for name in sorted(h.name for h in hosts) if has_port(name)]
    targets = [target for target in targets if not why_not_forwarded(target)]
    addresses = {target.host: target.host for target in targets if _address(target.host)}
    addresses["localhost"] = "127.0.0.1"
    for target in targets:
        if target.host not in addresses:
            addresses[target.host] = _address_for(target.host, set(addresses.values()))
    wanted = [Forward(target, addresses[target.host]) for target in targets]
    wanted += [Forward(each, "::1", optional=True) for each in targets if each.host == "localhost"]
    # Where localhost and one of its addresses are both approved, the address means itself.
    wanted.sort(key=lambda forward: forward.target.host != "localhost")
    return list({(each.address, each.target.port): each for each in wanted}.values())


def why_not_forwarded(target: Endpoint) -> str:
    """Empty if it can be."""
    if target.host in ("localhost", RELAY[0]) and target.port == RELAY[1]:
        return f"in a container, the proxy itself is at port {RELAY[1]} of that address"
    address = _address(target.host)
    is_odd = isinstance(address, IPv6Address) and (address.is_link_local or address.ipv4_mapped)
    if address and (is_odd or address.is_unspecified or address.is_multicast):
        return "a container can't listen at that kind of address"
    return ""


def hosts_file(forwards: Iterable[Forward]) -> str:
    named = {
        f"{each.address} {each.target.host}\n"
        for each in forwards
        if each.target.host not in ("localhost", each.address)
    }
    return "".join([*sorted(named), "127.0.0.1 localhost selfwright\n::1 localhost\n"])


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None


def _address_for(name: str, taken: set[str]) -> str:
    """It follows from the name, so that one which a program has kept outlasts other changes."""
    number = zlib.crc32(name.encode())
    while (address := str(_FIRST_FOR_NAMES + number % _ADDRESSES_FOR_NAMES)) in taken:
        number += 1
    return address
