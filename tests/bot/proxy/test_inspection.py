"""Hosts with headers or methods, at the proxy."""

import asyncio
import base64
import gzip
import ssl

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.asking.hosts import NewHost, wanted_host
from selfwright_bot.domain.gate_bypasses import refuse_new_bypasses, without_bypasses
from selfwright_bot.proxy.authority import Authority
from selfwright_bot.proxy.inspection import Inspection
from selfwright_bot.proxy.masking import StreamMask
from selfwright_bot.proxy.server import NetworkPolicy
from selfwright_workers.revision import Host, Revision, Server
from tests.bot.proxy.conftest import Answer

TOKEN = "s3cret/Token+0123456789"
STARS = b"*" * len(TOKEN)
HEADERS = {"X-Api-Key": "${TOKEN}"}


class Site:
    def __init__(self, network, authority, port):
        self.network, self.authority, self.port = network, authority, port
        self.name = f"site.test:{port}"
        self.allow(Host(name=self.name, headers=HEADERS, methods=("GET", "POST")))

    def allow(self, *hosts):
        inspection = Inspection(hosts, lambda host: {"TOKEN": TOKEN}, self.authority)
        self.network.policy = NetworkPolicy(frozenset({"site.test"}), inspection=inspection)

    def answers(self, **response):
        async def respond(request):
            return web.Response(**response)

        self.network.respond = respond

    async def ask(self, line="GET /", *headers, to=None, name="site.test"):
        reader, writer = await self.network.open(
            f"CONNECT {to or self.name} HTTP/1.1\r\nHost: x\r\n\r\n"
        )
        await reader.readuntil(b"\r\n\r\n")
        context = ssl.create_default_context(cadata=(await self.authority.certificate()).decode())
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.check_hostname = name == "site.test"
        await writer.start_tls(context, server_hostname=name)
        writer.write("\r\n".join([f"{line} HTTP/1.0", *headers, "\r\n"]).encode())
        return Answer(await reader.read())


@pytest.fixture
async def site(network, tmp_path):
    return Site(network, Authority(tmp_path), await network.web(tls=True))


async def test_the_secret_goes_to_that_host_alone_in_place_of_the_agents_header(site, network):
    own = ["x-api-key: mine", "X_Api_Key: mine", "Connection: x-api-key", "X-Note: ${TOKEN}"]
    answer = await site.ask("GET //other.test/a?b", "Host: other.test", *own, name="other.test")
    assert answer.body == b"hello"
    [seen] = network.seen
    assert (seen.host, seen.raw_path) == (site.name, "//other.test/a?b")
    assert [value for name, value in seen.headers.items() if "key" in name.lower()] == [TOKEN]
    assert seen.headers["X-Note"] == "${TOKEN}"

    await network.get(f"http://site.test:{await network.web()}/")
    assert "X-Api-Key" not in network.seen[1].headers


@pytest.mark.parametrize(
    ("line", "header", "status"),
    [
        ("DELETE /", "A: b", 403),
        ("TRACE /", "A: b", 403),
        ("CONNECT other.test:443", "A: b", 421),
        ("GET https://other.test/", "A: b", 421),
        ("POST /?_method=DELETE", "A: b", 403),
        ("POST /", "X-HTTP-Method-Override: DELETE", 403),
        ("POST /", "X_HTTP_METHOD: DELETE", 403),
        ("GET /", "X-Original-URL: /admin", 403),
        ("GET /", "X-Forwarded-Host: other.test", 403),
        ("GET /", "Upgrade: websocket", 403),
    ],
)
async def test_nothing_steers_it_or_gets_round_the_methods(site, network, line, header, status):
    assert (await site.ask(line, header)).status == status
    assert network.dialled == []


async def test_no_other_entry_spelling_or_tunnel_gets_round_the_methods(site, network):
    site.allow(Host(name="site.test", methods=("GET",)), Host(name=site.name, headers=HEADERS))
    assert (await site.ask("POST /", to=f"SITE.test.:{site.port}")).status == 403
    assert (await network.get(f"https://{site.name}/", method="POST")).status == 403
    raw = await network.send("CONNECT site.test:22 HTTP/1.1\r\nHost: x\r\n\r\nSSH-2.0-x\r\n")
    assert raw.body.startswith(b"HTTP/1.1 400")
    assert network.dialled == []
    assert (await site.ask("HEAD /")).status == 200


async def test_it_travels_unencrypted_only_if_that_was_approved(site, network):
    host = Host(name=f"site.test:{await network.web()}", headers=HEADERS)
    site.allow(host)
    assert "HTTPS only" in (await network.get(f"http://{host.name}/")).reason
    site.allow(host.model_copy(update={"plain_http": True}))
    await network.get(f"http://{host.name}/")
    tunnel = f"CONNECT {host.name} HTTP/1.1\r\nHost: x\r\n\r\n"
    await network.send(f"{tunnel}GET / HTTP/1.1\r\nHost: x\r\n\r\n")
    assert [each.headers["X-Api-Key"] for each in network.seen] == [TOKEN, TOKEN]


async def test_a_server_with_the_wrong_certificate_gets_nothing(site, network):
    name = f"intranet.test:{site.port}"
    network.names["intranet.test"] = [network.public]
    site.allow(Host(name=name, headers=HEADERS))
    assert "is not trusted" in (await site.ask(to=name, name="intranet.test")).reason
    assert network.seen == []


async def test_a_redirect_is_masked_and_left_to_the_client(site, network):
    location = "https://other.test/?k=s3cret%2FToken%2B0123456789"
    site.answers(status=302, reason=f"See {TOKEN}", headers={"Location": location}, text=TOKEN)
    answer = await site.ask()
    assert (answer.status, answer.body, len(network.seen)) == (302, STARS, 1)
    assert b"s3cret" not in answer.raw


async def test_neither_compression_nor_ranges_defeat_the_mask(site, network):
    text = b"x" * 65530 + TOKEN.encode() + b"y" * 300_000
    site.answers(body=gzip.compress(text) * 2, headers={"Content-Encoding": "gzip"})
    answer = await site.ask("GET /", "Accept-Encoding: br", "Range: bytes=0-5")
    assert answer.body == text.replace(TOKEN.encode(), STARS) * 2
    assert network.seen[0].headers["Accept-Encoding"] == "identity"
    assert "Range" not in network.seen[0].headers

    site.answers(body=b"?", headers={"Content-Encoding": "br"})
    assert (await site.ask()).status == 502
    site.answers(status=206, body=b"s3c", headers={"Content-Range": "bytes 0-2/23"})
    assert (await site.ask()).status == 502


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([TOKEN, TOKEN[:9], "\n", "s", "é"])), st.integers(1, 40))
def test_a_stream_is_masked_wherever_it_is_cut(parts, size):
    data, mask = "".join(parts).encode(), StreamMask([TOKEN])
    pieces = [mask.feed(data[at : at + size]) for at in range(0, len(data), size)]
    assert b"".join(pieces) + mask.rest() == data.replace(TOKEN.encode(), STARS)


@pytest.mark.parametrize("before", ["", "a", "ab"])
def test_a_secret_is_masked_inside_base64(before):
    assert b"*" * 24 in StreamMask([TOKEN]).whole(base64.b64encode(f"{before}{TOKEN}!".encode()))


async def test_the_authority_is_private_lasts_and_is_replaced_if_damaged(tmp_path):
    authority, file = Authority(tmp_path), tmp_path / "proxy-ca.pem"
    first, second = await asyncio.gather(authority.certificate(), authority.certificate())
    assert first == second == await Authority(tmp_path).certificate()
    assert b"PRIVATE" not in first
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_bytes(first[:100])
    assert await Authority(tmp_path).certificate() != first


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("site.test", False),
        ("site.test:443", False),
        ("https://site.test:8443", False),
        ("site.test:8443", False),
        ("site.test:8080", False),
        ("site.test:80", True),
        ("http://site.test", True),
    ],
)
async def test_a_public_host_with_headers_gets_a_card(network, typed, plain):
    host, _ = await wanted_host(NewHost(host=typed, headers=HEADERS), network.proxy)
    assert (host.private, host.plain_http) == (False, plain)


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("127.0.0.1:8080", "http://127.0.0.1:8080"),
        ("intranet.test:3000", "http://intranet.test:3000"),
        ("intranet.test:8443", "https://intranet.test:8443"),
        ("intranet.test", "https://intranet.test"),
        ("unknown.test:8080", "https://unknown.test:8080"),
    ],
)
async def test_the_model_is_told_the_url_that_gets_the_headers(network, typed, url):
    host, note = await wanted_host(NewHost(host=typed, headers=HEADERS), network.proxy)
    assert f"send requests to {url}" in note
    assert host.plain_http == url.startswith("http:")


async def test_headers_for_this_machine_need_a_port(network):
    with pytest.raises(Refused, match="localhost:8080"):
        await wanted_host(NewHost(host="localhost", headers=HEADERS), network.proxy)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"methods": ["GET"]}, "methods can't limit it"),
        ({"methods": ["TRACE"]}, "can't be allowed"),
        ({"headers": {"Host": "other.test"}}, "decides on Host itself"),
        ({"headers": {"A": "b\r\nC: d"}}, "one line"),
        ({"headers": {"A": "b", "a": "c"}}, "named twice"),
        ({"headers": {"Authorization": "Bearer $TOKEN"}}, "write a secret as"),
        ({"headers": {"Authorization": "Basic $(echo a:${T} | base64)"}}, "Basic user:"),
    ],
)
async def test_a_bad_request_says_what_to_do(network, more, words):
    with pytest.raises(Refused, match=words):
        await wanted_host(NewHost(host="site.test", **more), network.proxy)


@pytest.mark.parametrize(
    "server",
    [
        Server(name="crm", url="https://CRM.test/mcp"),
        Server(name="crm", command="crm", env={"KEY": "${TOKEN}"}),
    ],
)
def test_a_host_beside_a_gated_server_may_only_read(server):
    host = Host(name="crm.test", headers=HEADERS)
    both = Revision(files={}, hosts=(host,), servers=(server,))
    for first in ({"hosts": ()}, {"servers": ()}):
        with pytest.raises(Refused, match="get round"):
            refuse_new_bypasses(both.model_copy(update=first), both, team_mode=True)
    ruled = both.model_copy(
        update={"servers": (server.model_copy(update={"tools": {"a": "ask"}}),)}
    )
    with pytest.raises(Refused, match="get round"):
        refuse_new_bypasses(both, ruled, team_mode=False)

    assert without_bypasses(both, team_mode=False) == (host,)
    [reading] = without_bypasses(both, team_mode=True)
    assert reading.methods == ("GET", "HEAD", "OPTIONS")
    refuse_new_bypasses(both, both.model_copy(update={"hosts": (reading,)}), team_mode=True)
