"""A company's server over TLS: an API and `git http-backend`, each behind a token."""

import base64
import json
import os
import ssl
import subprocess
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from selfwright_bot.proxy import certificates

ADDRESS = "127.0.0.2"  # To a container, 127.0.0.1 is itself.


class CompanyServer(ThreadingHTTPServer):
    def __init__(self, folder, authority, token):
        """With no authority, it is a plain one at localhost."""
        super().__init__((ADDRESS if authority else "127.0.0.1", 0), _Handler)
        self.folder, self.token, self.seen = folder, token, []
        self.host = f"{ADDRESS if authority else 'localhost'}:{self.server_port}"
        self.url = f"{'https' if authority else 'http'}://{self.host}"
        self.streaming, self.stream_was_cut = threading.Event(), threading.Event()
        if authority:
            pem = folder / f"{self.server_port}.pem"
            pem.write_bytes(certificates.issue(authority, ADDRESS, datetime.now(UTC).date()))
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def basic(self):
        return base64.b64encode(f"bot:{self.token}".encode()).decode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, given = self.server, self.headers["Authorization"]
        server.seen.append((self.command, self.path, given))
        if given not in (f"Bearer {server.token}", f"Basic {server.basic}"):
            self._answer(401, b"Who are you?")
        elif ".git/" in self.path:
            self._git()
        elif self.path == "/events":
            self._answer(200, b"data: first\n\n", sized=False)
            server.streaming.set()
            try:
                self.rfile.read(1)
            finally:
                server.stream_was_cut.set()
        else:
            self._answer(200, json.dumps({"orders": 3, "you": given}).encode())

    do_POST = do_DELETE = do_GET

    def _git(self):
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        output = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        head, _, content = output.partition(b"\r\n\r\n")
        self._answer(200, content, [line.split(": ", 1) for line in head.decode().splitlines()])

    def _answer(self, status, body, headers=(), sized=True):
        self.send_response(status)
        for name, value in [*headers, *[("Content-Length", len(body))] * sized]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
