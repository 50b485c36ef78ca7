"""HTTP GET through the bot's proxy, bounded in size and time."""

import codecs
import http.client
import os
import re
import socket
import ssl
import threading
import zlib
from contextlib import closing, suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urljoin, urlsplit

import files
from calls import ToolError, this_call
from html_text import html_to_text

MAX_BYTES = 5_000_000
SECONDS = 30
_REDIRECTS = 10
_URL_PUNCTUATION = "%/:=&?~+!$,;'@()*[]"
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Selfwright)",
    "Accept": "text/html, text/*;q=0.9, */*;q=0.8",
    "Accept-Encoding": "gzip",
    "Connection": "close",
}


class Page(NamedTuple):
    url: str
    status: int
    reason: str
    headers: http.client.HTTPMessage
    body: bytes
    cut: bool
    redirected: bool = False

    @property
    def media_type(self) -> str:
        return self.headers.get_content_type()

    def text(self) -> str:
        mark, encoding = files.encoding_of(self.body)
        if mark:
            return self.body[len(mark) :].decode(encoding, "replace")
        tag = re.search(rb"""<(?:meta|\?xml)[^>]*(?:charset|encoding)=["']?([\w-]+)""", self.head)
        for name in (self.headers.get_content_charset(), tag and tag[1].decode()):
            with suppress(LookupError, ValueError):
                # Pages that claim Latin-1 are written in its Windows superset.
                name = codecs.lookup(name or "").name
                return self.body.decode("cp1252" if name == "iso8859-1" else name, "replace")
        return self.body.decode(encoding, "replace")

    @property
    def head(self) -> bytes:
        return self.body[:4096]

    def readable(self) -> str | None:
        """The text without its markup, or None if this is not text."""
        text = self.text()
        if "\0" in text[:4096] or text.startswith("%PDF-"):
            return None
        untyped_html = "Content-Type" not in self.headers and b"<html" in self.head.lower()
        return html_to_text(text, self.url) if "html" in self.media_type or untyped_html else text


def get(url: str) -> Page:
    """Follows redirects. Raises ToolError, in words for the model, unless it ends in success."""
    with closing(_Watchdog()) as watchdog:
        for hop in range(_REDIRECTS + 1):
            page = _request(url.strip(), watchdog)
            if 300 <= page.status < 400 and (location := page.headers["Location"]):
                # http.client reads headers as Latin-1, whatever bytes they hold.
                url = urljoin(page.url, quote(location, _URL_PUNCTUATION + "#", "latin-1"))
            elif page.status >= 300:
                explanation = (page.readable() or "")[:2000]
                raise ToolError(f"{page.url}: {page.status} {page.reason}\n{explanation}".strip())
            else:
                return page._replace(redirected=hop > 0)
    raise ToolError(f"Gave up after {_REDIRECTS} redirects, at {url}.")


class _Watchdog:
    """Cuts the connection when time is up. A socket's timeout alone lets a server drip forever."""

    def __init__(self) -> None:
        self.fired = False
        self._sockets: list[socket.socket] = []
        self._timer = threading.Timer(SECONDS, self._fire)
        self._timer.daemon = True
        self._timer.start()

    def watch(self, connection: socket.socket) -> None:
        self._sockets.append(connection.dup())  # TLS takes the original over.
        if self.fired or this_call.cancelled.is_set():
            raise TimeoutError

    def _fire(self) -> None:
        self.fired = True
        for connection in self._sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._timer.cancel()
        for connection in self._sockets:
            connection.close()


def _request(url: str, watchdog: _Watchdog) -> Page:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ToolError(f"Can't fetch {url}. Give a URL that starts with https:// or http://.")
        if parts.username is not None:
            raise ToolError("This URL holds a user name or password. Use curl for it.")
        proxy = urlsplit(os.environ["http_proxy"])
        with closing(http.client.HTTPConnection(proxy.netloc, timeout=SECONDS)) as connection:
            connection.connect()
            watchdog.watch(connection.sock)
            with _send(connection, parts) as response:
                page = _receive(url, response)
        if watchdog.fired:
            raise TimeoutError
        return page
    except (OSError, ValueError, http.client.HTTPException, zlib.error) as error:
        slow = watchdog.fired or isinstance(error, TimeoutError)
        why = f"it took more than {SECONDS} s" if slow else error
        raise ToolError(f"Could not fetch {url}: {why}") from None


def _send(connection: http.client.HTTPConnection, url: SplitResult) -> http.client.HTTPResponse:
    name = (url.hostname or "").encode("idna").decode()
    host = f"[{name}]" if ":" in name else name
    authority = f"{host}:{url.port}" if url.port else host
    target = quote((url.path or "/") + (url.query and f"?{url.query}"), _URL_PUNCTUATION)
    if url.scheme == "http":
        target = f"http://{authority}{target}"
    else:
        # By hand, because http.client's own tunnel drops the body that explains a refusal.
        tunnel = f"{host}:{url.port or 443}"
        connection.sock.sendall(f"CONNECT {tunnel} HTTP/1.1\r\nHost: {tunnel}\r\n\r\n".encode())
        answer = http.client.HTTPResponse(connection.sock)
        answer.begin()
        if answer.status != 200:
            return answer
        answer.close()
        tls = _tls(os.environ.get("SSL_CERT_FILE"))
        connection.sock = tls.wrap_socket(connection.sock, server_hostname=name)
    connection.request("GET", target, headers={"Host": authority, **_HEADERS})
    return connection.getresponse()


def _receive(url: str, response: http.client.HTTPResponse) -> Page:
    body = response.read(MAX_BYTES + 1)
    cut = len(body) > MAX_BYTES
    if response.length and not cut:
        raise ConnectionError("the connection closed before the page's end")
    if response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip", "deflate"):
        body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_BYTES + 1)
    cut = cut or len(body) > MAX_BYTES
    return Page(url, response.status, response.reason, response.headers, body[:MAX_BYTES], cut)


@cache
def _tls(bundle: str | None = None) -> ssl.SSLContext:
    """`ssl` finds the bundle by itself. It is named so that a new one makes a new context."""
    context = ssl.create_default_context()
    # Python 3.13 turns this on, and it refuses many company CAs that curl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
