import asyncio
import base64
from ipaddress import ip_address

import pytest

from selfwright_bot.proxy import guard
from selfwright_bot.proxy.guard import is_public
from selfwright_bot.proxy.server import NetworkPolicy, Proxy, Remote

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


async def test_it_connects_to_the_address_that_it_checked(world):
    assert (await world.get(f"http://site.test:{await world.web()}/")).body == b"hello"
    assert (world.looked_up, world.dialled) == (["site.test"], [world.public])


async def test_a_dead_address_gives_way_to_the_next(world):
    world.names["site.test"] = ["2606:2800::1", world.public]
    assert (await world.get(f"http://site.test:{await world.web()}/")).status == 200


async def test_loopback_is_closed_however_it_is_spelt(world):
    port = await world.web()
    world.names["mixed.test"] = [world.public, "127.0.0.1"]
    spellings = """127.0.0.1 127.0.0.1. 127.1 2130706433 0x7f000001 0X7F.1 0177.0.0.1 0 [::1]
    [::ffff:127.0.0.1] [::FFFF:7f00:1] [64:ff9b::7f00:1] intranet.test INTRANET.test. mixed.test"""
    for host in spellings.split():
        for answer in (
            await world.get(f"http://{host}:{port}/"),
            await world.get(f"http://site.test@{host}:{port}/"),
            await world.get(f"{host}:{port}", method="CONNECT"),
        ):
            assert answer.status == 403, host
            assert "private" in answer.reason and answer.reason.encode() in answer.body
    assert world.dialled == []


async def test_the_systems_resolver_is_the_default(world):
    world.proxy = Proxy(lambda: asyncio.sleep(0, frozenset()))
    assert (await world.get(f"http://localhost:{await world.web()}/")).status == 403


async def test_the_machines_own_public_address_is_closed(world):
    world.wires[world.public] = "127.0.0.1"
    assert (await world.get(f"http://site.test:{await world.web()}/")).status == 403
    assert world.seen == []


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
async def test_an_approval_opens_just_what_it_names(world, entry, statuses):
    ports = [await world.web(), await world.web()]
    world.policy = NetworkPolicy(frozenset({entry.format(port=ports[0])}), {})
    assert [(await world.get(f"http://intranet.test:{p}/")).status for p in ports] == statuses


async def test_a_registry_passes_by_host_and_port(world):
    port, other = await world.web(), await world.web()
    world.registries = frozenset({("intranet.test", port)})
    assert (await world.get(f"http://intranet.test:{port}/")).status == 200
    assert (await world.get(f"http://intranet.test:{other}/")).status == 403
    assert (await world.get(f"http://127.0.0.1:{port}/")).status == 403


async def test_an_unknown_or_unreachable_host_is_named(world):
    assert "no host named nowhere.test" in (await world.get("http://nowhere.test/")).reason
    assert (await world.get("http://site.test/")).reason == "Cannot connect to site.test:80"


async def test_a_server_that_never_shakes_hands_times_out(world, monkeypatch):
    monkeypatch.setattr(guard, "SECONDS_TO_CONNECT", 0.1)
    port = await world.tcp(lambda reader, _: reader.read())
    assert (await world.get(f"https://site.test:{port}/")).status == 504


class Company:
    """A company's proxy. It answers plain requests itself, and tunnels to the tests' servers."""

    login = b"Basic " + base64.b64encode(b"bot:p@ss word")

    def __init__(self, world):
        self.world = world
        self.lines = []

    async def serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        self.lines.append(f"{method} {target}")
        if self.login not in head:
            writer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        elif method == "CONNECT":
            far_reader, far_writer = await self.world.dial("127.0.0.1", int(target.split(":")[1]))
            writer.write(b"HTTP/1.0 200 Fine\r\n\r\n")
            await asyncio.gather(self.copy(reader, far_writer), self.copy(far_reader, writer))
        else:
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\ncompany")

    async def copy(self, reader, writer):
        while data := await reader.read(4096):
            writer.write(data)
        writer.close()


@pytest.fixture
async def company(world, monkeypatch):
    company = Company(world)
    port = await world.tcp(company.serve)

    def configure(password="p%40ss%20word", no_proxy="", scheme="http://"):
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"{scheme}bot:{password}@intranet.test:{port}")
        monkeypatch.setenv("NO_PROXY", no_proxy)
        world.start()

    company.configure = configure
    configure()
    return company


@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_a_company_proxy_gets_whole_urls_and_its_login(world, company, scheme):
    company.configure(scheme=scheme)
    assert (await world.get("http://known-only-there.test/a?b")).body == b"company"
    assert company.lines == ["GET http://known-only-there.test/a?b"]


async def test_a_tunnel_goes_through_the_company_proxy(world, company):
    port = await world.web()
    answer = await world.send(f"CONNECT site.test:{port} HTTP/1.0\r\n\r\nGET / HTTP/1.0\r\n\r\n")
    assert answer.body.endswith(b"hello") and company.lines == [f"CONNECT site.test:{port}"]


async def test_a_remote_and_the_company_proxy_never_see_each_others_secret(world, company):
    port = await world.web(tls=True)
    remote = Remote(f"https://site.test:{port}/s3cret", {"X-Key": "s3cret"}, True)
    world.policy = NetworkPolicy(frozenset(), {"tracker": remote})
    assert (await world.get("http://tracker.mcp.internal/")).body == b"hello"
    assert company.lines == [f"CONNECT site.test:{port}"]
    assert "Proxy-Authorization" not in world.seen[0].headers


async def test_the_guard_holds_behind_a_company_proxy(world, company):
    for host in ("intranet.test", "0x7f.1", "localhost", "wiki", "db.internal"):
        assert (await world.get(f"http://{host}/")).status == 403
    assert company.lines == []


@pytest.mark.parametrize(
    ("no_proxy", "body"),
    [
        *((entry, b"hello") for entry in ("*", "a, .test", "*.test", "SITE.test:{port}")),
        ("93.184.0.0/16", b"hello"),
        *((entry, b"company") for entry in ("ite.test", "site.test:1", "10.0.0.0/8,::1")),
    ],
)
async def test_no_proxy_is_honoured(world, company, no_proxy, body):
    port = await world.web()
    company.configure(no_proxy=no_proxy.format(port=port))
    assert (await world.get(f"http://site.test:{port}/")).body == body


@pytest.mark.parametrize("scheme", ["http://", "socks5://"])
async def test_trouble_with_the_company_proxy_names_the_setting_only(world, company, scheme):
    company.configure(password="hunter2", scheme=scheme)
    for target, method in (("http://site.test/", "GET"), ("site.test:443", "CONNECT")):
        answer = await world.get(target, method=method)
        assert answer.status == 502 and "HTTPS_PROXY" in answer.reason
        assert b"hunter2" not in answer.raw
