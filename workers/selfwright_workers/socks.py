"""An HTTP proxy on loopback that leads into a SOCKS proxy.

Every client that we use can talk to an HTTP proxy, and few to a SOCKS one. So they are given this.
"""

import base64
import functools
import secrets
import socket
import socketserver
import threading
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote, urlsplit

_CHUNK = 64 * 1024
_MOST_HEADERS = 200
_SECONDS_TO_CONNECT = 20


def socks_settings() -> dict[str, str]:
    """The SOCKS proxy for "http" and for "https", where this process's variables name one."""
    given = urllib.request.getproxies_environment()
    chosen = {scheme: given.get(scheme) or given.get("all", "") for scheme in ("http", "https")}
    return {scheme: url for scheme, url in chosen.items() if is_socks(url)}


def is_socks(url: str) -> bool:
    scheme, found, _ = url.partition("://")
    return bool(found) and scheme.lower().startswith("socks")


@functools.cache
def bridge_to(socks_url: str) -> str:
    """The URL of an HTTP proxy that leads there. It lasts as long as this process."""
    bridge = _Bridge(socks_url)
    threading.Thread(target=bridge.serve_forever, args=(None,), daemon=True).start()
    return f"http://{bridge.login}@127.0.0.1:{bridge.server_address[1]}"


class _Bridge(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, socks_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Request)
        self.login = f"selfwright:{secrets.token_hex(16)}"  # Other users can reach the port.
        self._url = urlsplit(socks_url)

    def dial(self, host: str, port: int) -> socket.socket:
        from python_socks import ProxyError, ProxyType
        from python_socks.sync import Proxy

        if urllib.request.proxy_bypass(f"{host}:{port}"):  # Not every client reads NO_PROXY.
            return socket.create_connection((host, port), _SECONDS_TO_CONNECT)
        url = self._url
        proxy = Proxy(
            ProxyType.SOCKS4 if url.scheme.startswith("socks4") else ProxyType.SOCKS5,
            url.hostname or "",
            url.port or 1080,
            url.username and unquote(url.username),
            url.password and unquote(url.password),
            rdns=url.scheme != "socks4",  # Behind a proxy, names often resolve only there.
        )
        try:
            connection: socket.socket = proxy.connect(host, port, _SECONDS_TO_CONNECT)
        except ProxyError as error:
            raise OSError(str(error)) from None
        return connection


class _Request(socketserver.StreamRequestHandler):
    server: _Bridge
    timeout = _SECONDS_TO_CONNECT
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError, ValueError):  # It went away, or spoke no HTTP.
            self._serve()

    def _serve(self) -> None:
        method, target, version = self.rfile.readline(_CHUNK).decode("latin-1").split()
        lines: list[bytes] = []
        while (line := self.rfile.readline(_CHUNK)).strip() and len(lines) < _MOST_HEADERS:
            lines.append(line)
        headers = {line.partition(b":")[0].lower(): line.split()[-1] for line in lines}
        login = base64.b64encode(self.server.login.encode())
        if not secrets.compare_digest(headers.get(b"proxy-authorization", b""), login):
            self._answer("407 Proxy Authentication Required\r\nProxy-Authenticate: Basic")
            return
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        try:
            server = self.server.dial(url.hostname or "", url.port or 80)
        except OSError as error:
            why = ascii(error.strerror or str(error))[1:-1]
            self._answer(f"502 The SOCKS proxy made no connection ({why}); check ALL_PROXY")
            return
        with server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.settimeout(None)
            self.connection.settimeout(None)
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                path = (url.path or "/") + (f"?{url.query}" if url.query else "")
                # The client's next request could be for another host, so this is its last.
                ending = b"Upgrade" if b"upgrade" in headers else b"close"
                ours = (b"proxy-", b"connection:")
                server.sendall(
                    f"{method} {path} {version}\r\n".encode("latin-1")
                    + b"".join(line for line in lines if not line.lower().startswith(ours))
                    + b"Connection: %s\r\n\r\n" % ending
                )
            up = threading.Thread(target=_copy, args=(self.rfile.read1, server), daemon=True)
            up.start()
            _copy(server.recv, self.connection)
            up.join()

    def _answer(self, status: str) -> None:
        head = f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        self.wfile.write(head.encode())


def _copy(read: Callable[[int], bytes], sink: socket.socket) -> None:
    """When one side ends, both do: HTTP clients never half close, and no thread is left waiting."""
    with suppress(OSError):
        while data := read(_CHUNK):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
