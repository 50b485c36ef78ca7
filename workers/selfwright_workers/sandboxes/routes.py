"""Lets a container's runner listen at further addresses, and at ports below 1024.

This is a program, run beside the container with the right to configure its network, which nothing
inside has. It needs the standard library alone, as `ip` may be missing.

    routes.py PID ADDRESS...
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

_NS_GET_USERNS = 0xB701
_NEW_ROUTE, _REQUEST_ACK_REPLACE_CREATE = 24, 0x505
_TABLE_LOCAL, _PROTOCOL_STATIC, _SCOPE_HOST, _TYPE_LOCAL = 255, 4, 254, 2
_DESTINATION, _INTERFACE = 1, 4
_LOOPBACK = 1  # Its number in every network namespace.
# As `make_local`, for Debian's bare image, which has Perl and no Python.
_PERL = """
socket(KERNEL, 16, 3, 0) or die "$!\\n";
for (@ARGV) {
    send(KERNEL, pack("H*", $_), 0) && defined recv(KERNEL, $answer, 4096, 0) or die "$!\\n";
    if ($error = unpack("x16 i", $answer)) { $! = -$error; die "$!\\n" }
}
"""


def enter_network_of(pid: str) -> None:
    """Whoever made a user namespace has every right in it, so this needs no root."""
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    if os.path.samestat(os.fstat(network), Path("/proc/self/ns/net").stat()):
        raise OSError("that is this machine's own network")
    owner = fcntl.ioctl(network, _NS_GET_USERNS)
    is_ours = os.path.samestat(os.fstat(owner), Path("/proc/self/ns/user").stat())
    for namespace in (network,) if is_ours else (owner, network):
        if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def make_local(address: str) -> None:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(_request(address))
        [error] = struct.unpack_from("i", kernel.recv(4096), 16)
    if error:
        raise OSError(-error, os.strerror(-error), address)


def command_for_debian(addresses: list[str]) -> list[str]:
    """Makes them local in the network that it runs in."""
    return ["perl", "-e", _PERL, *(_request(address).hex() for address in addresses)]


def _request(address: str) -> bytes:
    """As `ip route replace local ADDRESS dev lo`.

    An address on the interface would do too, but with one of IPv6 alone, getaddrinfo would hide
    all of IPv4 from many programs.
    """
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    packed = socket.inet_pton(family, address)
    kind = _TABLE_LOCAL, _PROTOCOL_STATIC, _SCOPE_HOST, _TYPE_LOCAL
    route = struct.pack("8BI", family, 8 * len(packed), 0, 0, *kind, 0)
    route += struct.pack("HH", 4 + len(packed), _DESTINATION) + packed
    route += struct.pack("HHI", 8, _INTERFACE, _LOOPBACK)
    head = struct.pack("IHHII", 16 + len(route), _NEW_ROUTE, _REQUEST_ACK_REPLACE_CREATE, 1, 0)
    return head + route


def main(pid: str, *addresses: str) -> None:
    enter_network_of(pid)
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    for address in addresses:
        make_local(address)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
