"""A proxy on a Unix socket, where only the tests' own servers can be reached."""

import asyncio
import datetime
import errno
import os
import socket
import ssl
import tempfile
from dataclasses import dataclass

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from selfwright_bot.proxy.server import NetworkPolicy, Proxy

# Never dialled: `World.dial` leads it to the tests' servers.
PUBLIC = "93.184.215.14"


@dataclass
class Answer:
    raw: bytes

    def __post_init__(self):
        head, _, self.body = self.raw.partition(b"\r\n\r\n")
        _, status, self.reason = head.decode().split("\r\n")[0].split(" ", 2)
        self.status = int(status)


class FakeNetwork:
    def __init__(self, folder, certificate):
        self.path = f"{folder}/proxy.sock"
        self.certificate = certificate
        self.public = PUBLIC
        self.policy = NetworkPolicy()
        self.registries = frozenset()
        self.names = {"site.test": [PUBLIC], "intranet.test": ["127.0.0.1"]}
        # From the address that is asked for to the one that is dialled.
        self.wires = {PUBLIC: "127.0.0.2", "127.0.0.1": "127.0.0.1"}
        self.looked_up, self.dialled, self.seen, self.handlers = [], [], [], []
        self.respond = self.echo
        self._ports, self._servers, self._runners, self._writers = set(), [], [], []
        self._open_connection = asyncio.open_connection

    def start(self):
        """Make the proxy, which reads the environment."""

        async def registries():
            return self.registries

        self.proxy = Proxy(registries, self.resolve, self.certificate)

    async def resolve(self, name):
        self.looked_up.append(name)
        if name not in self.names:
            raise socket.gaierror
        return self.names[name]

    async def dial(self, address, port):
        self.dialled.append(address)
        if address not in self.wires or port not in self._ports:
            raise ConnectionRefusedError
        return await self._open_connection(self.wires[address], port)

    async def echo(self, request):
        return web.Response(body=await request.read() or b"hello")

    async def web(self, tls=False):
        """Start a web server that answers with `respond`, and return its port."""

        async def handle(request):
            self.seen.append(request)
            return await self.respond(request)

        context = None
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate)
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", handle)
        runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        self._runners.append(runner)
        port, sockets = self._bind()
        for sock in sockets:
            await web.SockSite(runner, sock, ssl_context=context).start()
        return port

    async def tcp(self, serve):
        """Start a server that runs `serve(reader, writer)` and hangs up, and return its port."""

        async def handle(reader, writer):
            self._writers.append(writer)
            await serve(reader, writer)
            writer.close()

        port, sockets = self._bind()
        for sock in sockets:
            self._servers.append(await asyncio.start_server(handle, sock=sock))
        return port

    def _bind(self):
        # A connection to 127.0.0.2 comes from 127.0.0.1, so it looks like another machine.
        first = socket.create_server(("127.0.0.1", 0))
        port = first.getsockname()[1]
        try:
            second = socket.create_server(("127.0.0.2", port))
        except OSError as error:
            with first:
                if error.errno != errno.EADDRINUSE:
                    raise
                return self._bind()  # The port is free at the first address only.
        self._ports.add(port)
        return port, [first, second]

    def accept(self, reader, writer):
        self.handlers.append(asyncio.create_task(self.proxy.handle(reader, writer, self.policy)))

    async def listen(self):
        self._servers.append(await asyncio.start_unix_server(self.accept, self.path))

    async def open(self, data=b""):
        reader, writer = await asyncio.open_unix_connection(self.path)
        self._writers.append(writer)
        writer.write(data.encode() if isinstance(data, str) else data)
        return reader, writer

    async def send(self, data):
        reader, writer = await self.open(data)
        answer = Answer(await reader.read())
        writer.close()
        return answer

    async def get(self, url, *headers, method="GET"):
        return await self.send(
            "\r\n".join([f"{method} {url} HTTP/1.1", "Host: x", *headers, "\r\n"])
        )

    async def close(self):
        for closable in self._writers + self._servers:
            closable.close()
        for runner in self._runners:
            await runner.cleanup()
        # Every connection must end by itself, and without an exception.
        await asyncio.wait_for(asyncio.gather(*self.handlers), 20)


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for site.test, with its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=site.test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("site.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path = tmp_path_factory.mktemp("tls") / "site.pem"
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


@pytest.fixture
async def network(monkeypatch, certificate):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with tempfile.TemporaryDirectory() as folder:  # Short enough for a socket's path.
        network = FakeNetwork(folder, certificate)
        monkeypatch.setattr(asyncio, "open_connection", network.dial)
        network.start()
        await network.listen()
        yield network
        await network.close()
