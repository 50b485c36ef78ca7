import asyncio
import base64
from ipaddress import ip_address

import pytest

from selfwright_bot.proxy import guard
from selfwright_bot.proxy.guard import is_public
from selfwright_bot.proxy.server import NetworkPolicy, Proxy, RemoteServer

CLOSED = """0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.127.255.254 127.0.0.1 127.9.9.9 169.254.1.1
172.16.0.1 172.31.255.255 192.168.1.1 192.0.0.192 198.18.0.1 224.0.0.1 239.1.1.1 240.0.0.1
255.255.255.255"""
CLOSED_V6 = ":: ::1 fe80::1 fec0::1 fd00::1 ff02::1 ff0e::1 64:ff9b:1::1 2001::1 2001:db8::1"


def wrapped(address):
    packed = ip_address(address).packed.hex()
    return [
        address,
        f"::ffff:{address}",
        f"64:ff9b::{address}",
        f"2002:{packed[:4]}:{packed[4:]}::",
    ]


def test_private_addresses_are_closed_in_every_wrapping():
    closed = [form for address in CLOSED.split() for form in wrapped(address)]
    closed += [*CLOSED_V6.split(), "::127.0.0.1", "::ffff:0:127.0.0.1"]
    assert [address for address in closed if is_public(ip_address(address))] == []


def test_public_addresses_are_open_in_every_wrapping():
    public = [*wrapped("93.184.215.14"), "100.128.0.1", "172.32.0.1", "2606:2800::1"]
    assert all(is_public(ip_address(address)) for address in public)


async def test_it_connects_to_the_address_that_it_checked(network):
    assert (await network.get(f"http://site.test:{await network.web()}/")).body == b"hello"
    assert (network.looked_up, network.dialled) == (["site.test"], [network.public])


async def test_a_dead_address_gives_way_to_the_next(network):
    network.names["site.test"] = ["2606:2800::1", network.public]
    assert (await network.get(f"http://site.test:{await network.web()}/")).status == 200


async def test_loopback_is_closed_however_it_is_spelt(network):
    port = await network.web()
    network.names["mixed.test"] = [network.public, "127.0.0.1"]
    spellings = """127.0.0.1 127.0.0.1. 127.1 2130706433 0x7f000001 0X7F.1 0177.0.0.1 0 [::1]
    [::ffff:127.0.0.1] [::FFFF:7f00:1] [64:ff9b::7f00:1] intranet.test INTRANET.test. mixed.test"""
    for host in spellings.split():
        for answer in (
            await network.get(f"http://{host}:{port}/"),
            await network.get(f"http://site.test@{host}:{port}/"),
            await network.get(f"{host}:{port}", method="CONNECT"),
        ):
            assert answer.status == 403, host
            assert "private" in answer.reason and answer.reason.encode() in answer.body
    assert network.dialled == []


async def test_the_systems_resolver_is_the_default(network):
    network.proxy = Proxy(lambda: asyncio.sleep(0, frozenset()))
    assert (await network.get(f"http://localhost:{await network.web()}/")).status == 403


async def test_the_machines_own_public_address_is_closed(network):
    network.wires[network.public] = "127.0.0.1"
    assert (await network.get(f"http://site.test:{await network.web()}/")).status == 403
    assert network.seen == []


@pytest.mark.parametrize(
    ("entry", "statuses"),
    [
        ("intranet.test", [200, 200]),
        ("Intranet.Test.:{port}", [200, 403]),
        ("test", [403, 403]),
        ("127.0.0.1", [403, 403]),
        ("not a host", [403, 403]),
    ],
)
async def test_an_approval_opens_just_what_it_names(network, entry, statuses):
    ports = [await network.web(), await network.web()]
    network.policy = NetworkPolicy(frozenset({entry.format(port=ports[0])}), {})
    assert [(await network.get(f"http://intranet.test:{p}/")).status for p in ports] == statuses


async def test_a_registry_passes_by_host_and_port(network):
    port, other = await network.web(), await network.web()
    network.registries = frozenset({("intranet.test", port)})
    assert (await network.get(f"http://intranet.test:{port}/")).status == 200
    assert (await network.get(f"http://intranet.test:{other}/")).status == 403
    assert (await network.get(f"http://127.0.0.1:{port}/")).status == 403


async def test_an_unknown_or_unreachable_host_is_named(network):
    assert "no host named nowhere.test" in (await network.get("http://nowhere.test/")).reason
    refused = await network.get("http://site.test/")
    assert refused.reason == "Cannot connect to site.test:80: connection refused"


async def test_a_server_that_never_shakes_hands_times_out(network, monkeypatch):
    monkeypatch.setattr(guard, "SECONDS_TO_CONNECT", 0.1)
    port = await network.tcp(lambda reader, _: reader.read())
    assert (await network.get(f"https://site.test:{port}/")).status == 504


class CompanyProxy:
    """A company's proxy. It answers plain requests itself, and tunnels to the tests' servers."""

    login = b"Basic " + base64.b64encode(b"bot:p@ss word")

    def __init__(self, network):
        self.network = network
        self.lines = []

    async def serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        self.lines.append(f"{method} {target}")
        if self.login not in head:
            writer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        elif method == "CONNECT":
            far_reader, far_writer = await self.network.dial("127.0.0.1", int(target.split(":")[1]))
            writer.write(b"HTTP/1.0 200 Fine\r\n\r\n")
            await asyncio.gather(self.copy(reader, far_writer), self.copy(far_reader, writer))
        else:
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\ncompany")

    async def copy(self, reader, writer):
        while data := await reader.read(4096):
            writer.write(data)
        writer.close()


@pytest.fixture
async def company_proxy(network, monkeypatch):
    company_proxy = CompanyProxy(network)
    port = await network.tcp(company_proxy.serve)

    def configure(password="p%40ss%20word", no_proxy="", scheme="http://"):
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"{scheme}bot:{password}@intranet.test:{port}")
        monkeypatch.setenv("NO_PROXY", no_proxy)
        network.start()

    company_proxy.configure = configure
    configure()
    return company_proxy


@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_a_company_proxy_gets_whole_urls_and_its_login(network, company_proxy, scheme):
    company_proxy.configure(scheme=scheme)
    assert (await network.get("http://known-only-there.test/a?b")).body == b"company"
    assert company_proxy.lines == ["GET http://known-only-there.test/a?b"]


async def test_a_tunnel_goes_through_the_company_proxy(network, company_proxy):
    port = await network.web()
    answer = await network.send(f"CONNECT site.test:{port} HTTP/1.0\r\n\r\nGET / HTTP/1.0\r\n\r\n")
    assert answer.body.endswith(b"hello") and company_proxy.lines == [f"CONNECT site.test:{port}"]


async def test_a_remote_and_the_company_proxy_never_see_each_others_secret(network, company_proxy):
    port = await network.web(tls=True)
    remote = RemoteServer(f"https://site.test:{port}/s3cret", {"X-Key": "s3cret"}, True)
    network.policy = NetworkPolicy(frozenset(), {"tracker": remote})
    assert (await network.get("http://tracker.mcp.internal/")).body == b"hello"
    assert company_proxy.lines == [f"CONNECT site.test:{port}"]
    assert "Proxy-Authorization" not in network.seen[0].headers


async def test_the_guard_holds_behind_a_company_proxy(network, company_proxy):
    for host in ("intranet.test", "0x7f.1", "localhost", "wiki", "db.internal"):
        assert (await network.get(f"http://{host}/")).status == 403
    assert company_proxy.lines == []


@pytest.mark.parametrize(
    ("no_proxy", "body"),
    [
        *((entry, b"hello") for entry in ("*", "a, .test", "*.test", "SITE.test:{port}")),
        ("93.184.0.0/16", b"hello"),
        *((entry, b"company") for entry in ("ite.test", "site.test:1", "10.0.0.0/8,::1")),
    ],
)
async def test_no_proxy_is_honoured(network, company_proxy, no_proxy, body):
    port = await network.web()
    company_proxy.configure(no_proxy=no_proxy.format(port=port))
    assert (await network.get(f"http://site.test:{port}/")).body == body


@pytest.mark.parametrize("scheme", ["http://", "socks5://"])
async def test_trouble_with_the_company_proxy_names_the_setting_only(
    network, company_proxy, scheme
):
    company_proxy.configure(password="hunter2", scheme=scheme)
    for target, method in (("http://site.test/", "GET"), ("site.test:443", "CONNECT")):
        answer = await network.get(target, method=method)
        assert answer.status == 502 and "HTTPS_PROXY" in answer.reason
        assert b"hunter2" not in answer.raw
