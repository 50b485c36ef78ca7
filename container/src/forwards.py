"""Listens at each approved host and port, and carries what connects there through the proxy.

The bot says where to listen. It opens nothing: the proxy judges every connection.
"""

import errno
import socket
import time
from contextlib import suppress
from typing import Any

import relay

_IP_FREEBIND = 15  # An IPv6 address that only a route makes local can't be bound without it.

Place = tuple[str, int, str]  # An address, a port, and the host:port that they stand for.


class Forwards:
    def __init__(self, proxy: str) -> None:
        self._problems: dict[str, str] = {}  # The hosts that nothing listens for, and why.
        self._proxy = proxy
        self._specs: list[dict[str, Any]] = []
        self._listeners: dict[Place, socket.socket] = {}
        self._failures: dict[str, tuple[float, str]] = {}  # The last failed connection to each.
        self._told: dict[str, set[str]] = {}  # The conversations that know of each problem.

    def follow(self, specs: list[dict[str, Any]]) -> None:
        self._specs = specs
        for place in self._listeners.keys() - set(map(_place, specs)):
            with suppress(OSError), self._listeners.pop(place) as listener:
                listener.shutdown(socket.SHUT_RDWR)  # Closing alone would not wake its thread.
        self.listen()

    def listen(self) -> None:
        """Can be repeated, for a port that was in use."""
        problems = {}
        for spec in self._specs:
            place = _place(spec)
            if spec.get("problem"):
                problems[spec["target"]] = spec["problem"]
            elif place not in self._listeners:
                try:
                    self._open(place)
                except (OSError, RuntimeError) as error:
                    if getattr(error, "errno", None) == errno.EADDRINUSE:
                        problems[spec["target"]] = (
                            f"A program in this container uses port {spec['port']}, and gets its "
                            "connections. End it or move it to another port"
                        )
                    elif not spec.get("optional"):
                        problems[spec["target"]] = f"This container can't listen there: {error}"
        self._told = {target: self._told.get(target, set()) for target in problems}
        self._problems = problems

    def news(self, conversation: str, since: float) -> list[str]:
        """For a call that began then. A program that is hung up on can't tell the model why."""
        lines = [
            f"[A connection to {target} failed. {why}.]"
            for target, (at, why) in list(self._failures.items())
            if at >= since
        ]
        for target, why in self._problems.items():
            if conversation not in (told := self._told.get(target, set())):
                told.add(conversation)
                lines.append(f"[{target} is approved, but works only through the proxy. {why}.]")
        return lines

    def _open(self, place: Place) -> None:
        address, port, target = place
        listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, address != "::1")
            listener.bind((address, port))
            listener.listen(256)
            relay.serve(listener, lambda client: self._carry(client, target))
        except BaseException:
            listener.close()
            raise
        self._listeners[place] = listener

    def _carry(self, client: socket.socket, target: str) -> None:
        with suppress(OSError, RuntimeError), client, socket.socket(socket.AF_UNIX) as upstream:
            if refusal := self._connect(upstream, target):
                self._failures[target] = time.monotonic(), refusal
            else:
                relay.join(client, upstream)

    def _connect(self, upstream: socket.socket, target: str) -> str:
        """Returns the reason, if there is no tunnel."""
        head = b""
        with suppress(OSError):
            upstream.connect(self._proxy)
            upstream.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
            # A byte at a time, since a server that speaks first follows right behind.
            while not head.endswith(b"\r\n\r\n") and (byte := upstream.recv(1)):
                head += byte
        match head.decode(errors="replace").partition("\r\n")[0].split(" ", 2):
            case [_, "200", _]:
                return ""
            case [_, _, reason]:
                return reason
        return "The bot's proxy gave no answer; try again shortly"


def _place(spec: dict[str, Any]) -> Place:
    return spec["address"], spec["port"], spec["target"]
