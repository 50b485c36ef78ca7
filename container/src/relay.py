"""Relays a loopback port to the bot's proxy, since programs can't name a Unix socket as theirs."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_NO_PROXY = (
    b"HTTP/1.1 502 The bot's proxy is not running; try again shortly\r\n"
    b"Content-Length: 0\r\nConnection: close\r\n\r\n"
)


def start(port: int, proxy: str) -> dict[str, str]:
    """Start relaying. Returns the variables that send a program's traffic this way."""
    listener = socket.create_server(("127.0.0.1", port), backlog=256)
    serve(listener, lambda client: _relay(client, proxy))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    variables = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}
    upper = {name.upper(): value for name, value in variables.items()}
    return {**variables, **upper, "NODE_USE_ENV_PROXY": "1"}


def serve(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    """Give each connection a thread, until the listener is closed."""
    threading.Thread(target=_accept, args=(listener, handle), daemon=True).start()


def join(client: socket.socket, upstream: socket.socket) -> None:
    """Copy both ways, until both have finished."""
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    requests = threading.Thread(target=_copy, args=(client, upstream), daemon=True)
    requests.start()
    _copy(upstream, client)
    requests.join()


def _accept(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    while listener.fileno() != -1:
        try:
            threading.Thread(target=handle, args=(listener.accept()[0],), daemon=True).start()
        except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
            time.sleep(0.1)


def _relay(client: socket.socket, proxy: str) -> None:
    with suppress(OSError, RuntimeError), client, socket.socket(socket.AF_UNIX) as upstream:
        try:
            upstream.connect(proxy)
        except OSError:
            client.recv(65536)  # Closing with the request unread would lose the answer.
            client.sendall(_NO_PROXY)
            return
        join(client, upstream)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
