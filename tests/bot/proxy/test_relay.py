import asyncio
import os
import random
import sys

import pytest
from aiohttp import web

from selfwright_bot.proxy import relay
from selfwright_bot.proxy.server import NetworkPolicy, RemoteServer

FETCH = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture
async def run(network, tmp_path):
    """Run a real client with the proxy variables that a container has."""
    server = await asyncio.start_server(network.accept, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "http_proxy": url, "https_proxy": url}
    env |= dict.fromkeys(("SSL_CERT_FILE", "CURL_CA_BUNDLE"), str(network.certificate))

    async def run(*command):
        process = await asyncio.create_subprocess_exec(
            *command, env=env, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
        )
        return (await process.communicate())[0].decode()

    yield run
    server.close()


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_real_client_gets_the_page_or_the_reason(network, run, scheme):
    port = await network.web(tls=scheme == "https")
    assert await run(sys.executable, "-c", FETCH, f"{scheme}://site.test:{port}/") == "hello\n"
    refused = await run(sys.executable, "-c", FETCH, f"{scheme}://intranet.test:{port}/")
    assert "is a private or local address" in refused


async def test_headers_for_the_proxy_stop_there(network):
    port = await network.web()
    hop = ("Proxy-Authorization: a", "Proxy-Connection: b", "Connection: X-Hop", "X-Hop: c")
    await network.get(f"http://site.test:{port}/a%2Fb/../c?d=e", "X-Kept: yes", *hop)
    assert network.seen[0].raw_path == "/a%2Fb/../c?d=e"
    expected = {"Host": f"site.test:{port}", "X-Kept": "yes", "Connection": "close"}
    assert dict(network.seen[0].headers) == expected


async def test_a_large_body_goes_both_ways_after_100_continue(network):
    body = random.Random(0).randbytes(8_000_000)
    reader, writer = await network.open(
        f"PUT http://site.test:{await network.web()}/ HTTP/1.1\r\nHost: x\r\n"
        f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 100")
    writer.write(body)
    assert (await reader.read()).partition(b"\r\n\r\n")[2] == body


async def test_a_refusal_arrives_though_a_body_is_on_its_way(network, monkeypatch):
    monkeypatch.setattr(relay, "SECONDS_TO_CLOSE", 60)  # All of the body has to pass within it.
    head = b"PUT http://intranet.test/ HTTP/1.1\r\nHost: x\r\nContent-Length: 4000000\r\n\r\n"
    reader, writer = await network.open(head + bytes(4_000_000))
    await writer.drain()
    assert (await reader.read()).startswith(b"HTTP/1.1 403")


async def test_head_has_no_body(network):
    answer = await network.get(f"http://site.test:{await network.web()}/", method="HEAD")
    assert (answer.status, answer.body) == (200, b"") and b"Content-Length: 5" in answer.raw


@pytest.mark.parametrize(
    ("sent", "status", "ending"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\nto the end", 200, b"to the end\r\n0\r\n\r\n"),
        (b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 Fine\r\n\r\n", 204, b"\r\n\r\n"),
        (b"HTTP/1.1 302 Found\r\nLocation: /x\r\nContent-Length: 1\r\n\r\n!", 302, b"!"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ncut\r\n", 200, b"cut\r\n"),
        (b"SSH-2.0\r\n\r\n", 502, b"not valid HTTP.\n"),
        (b"", 502, b"not valid HTTP.\n"),
    ],
)
async def test_odd_answers_come_through_and_broken_ones_look_broken(network, sent, status, ending):
    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(sent)

    answer = await network.get(f"http://site.test:{await network.tcp(serve)}/")
    assert answer.status == status and answer.raw.endswith(ending)


async def tunnel(network, serve, early=""):
    port = await network.tcp(serve)
    reader, writer = await network.open(f"CONNECT site.test:{port} HTTP/1.0\r\n\r\n{early}")
    assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
    return reader, writer


async def test_a_client_that_half_closes_still_gets_the_answer(network):
    async def serve(reader, writer):
        writer.write((await reader.read()) * 300_000)

    reader, writer = await tunnel(network, serve, early="early ")
    writer.write(b"late")
    writer.write_eof()
    assert await reader.read() == b"early late" * 300_000


async def test_a_server_that_half_closes_still_gets_the_rest(network):
    received = asyncio.Queue()

    async def serve(reader, writer):
        writer.write(b"all from me")
        writer.write_eof()
        received.put_nowait(len(await reader.read()))

    reader, writer = await tunnel(network, serve)
    assert await reader.read() == b"all from me"
    writer.write(bytes(3_000_000))
    writer.write_eof()
    assert await received.get() == 3_000_000


async def test_a_silent_half_closed_tunnel_ends(network, monkeypatch):
    monkeypatch.setattr(relay, "SECONDS_HALF_CLOSED", 0.05)
    over = asyncio.Event()
    reader, writer = await tunnel(network, lambda *_: over.wait())
    writer.write_eof()
    assert await reader.read() == b""
    over.set()


@pytest.mark.parametrize("tls", [False, True])
async def test_leaving_a_stream_closes_it_at_the_server(network, monkeypatch, tls):
    monkeypatch.setattr(relay, "SECONDS_TO_CLOSE", 0.05)
    ended = asyncio.Event()

    async def endless(request):
        await web.StreamResponse().prepare(request)
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    network.respond = endless
    url = f"{'https' if tls else 'http'}://site.test:{await network.web(tls)}/"
    reader, writer = await network.open(f"GET {url} HTTP/1.1\r\nHost: x\r\n\r\n")
    await reader.readuntil(b"\r\n\r\n")
    writer.close()
    await asyncio.wait_for(ended.wait(), 20)


async def test_cancelling_closes_both_ends(network):
    ended = asyncio.Queue()

    async def serve(reader, _):
        ended.put_nowait(await reader.read())

    reader, _ = await tunnel(network, serve)
    network.handlers.pop().cancel()
    assert (await reader.read(), await ended.get()) == (b"", b"")


async def test_connections_are_limited_for_each_agent(network, monkeypatch):
    monkeypatch.setattr("selfwright_bot.proxy.server.MAX_CONNECTIONS", 1)
    url = f"http://site.test:{await network.web()}/"
    _, writer = await tunnel(network, lambda reader, _: reader.read())
    reader, _ = await network.open()
    assert (await reader.read()).startswith(b"HTTP/1.1 503")
    first, network.path = network.path, f"{network.path}2"
    await network.listen()
    assert (await network.get(url)).status == 200
    writer.close()
    await network.handlers[0]
    network.path = first
    assert (await network.get(url)).status == 200


@pytest.mark.parametrize(
    "sent",
    [
        b"\x16\x03\x01\x02\x00",
        b"hello\n",
        b"PING\r\n",
        b"PRI * HTTP/2.0\r\n",
        b"GET / HTTP/1.0\r\n\r\n",
        b"GET ftp://site.test/ HTTP/1.0\r\n\r\n",
        b"GET http://[::1/ HTTP/1.0\r\n\r\n",
        b"GET http://[fe80::1%25lo]/ HTTP/1.0\r\n\r\n",
        b"GET http://1.2.3.4.5/ HTTP/1.0\r\n\r\n",
        b"GET http://site.test/ HTTP/1.0\r\nno colon\r\n\r\n",
        b"PUT http://a.test/ HTTP/1.0\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"CONNECT site.test HTTP/1.0\r\n\r\n",
        b"CONNECT site.test:0 HTTP/1.0\r\n\r\n",
        b"CONNECT site.test:65536 HTTP/1.0\r\n\r\n",
        b"CONNECT a..b:80 HTTP/1.0\r\n\r\n",
    ],
)
async def test_garbage_gets_a_400_without_waiting_for_more(network, sent):
    assert (await network.send(sent)).status == 400


async def test_a_request_may_arrive_a_byte_at_a_time(network):
    reader, writer = await network.open()
    for letter in f"GET http://site.test:{await network.web()}/ HTTP/1.0\r\n\r\n":
        writer.write(letter.encode())
        await asyncio.sleep(0)
    assert (await reader.read()).endswith(b"hello")


async def test_headers_are_bounded_in_size_and_time(network, monkeypatch):
    url = f"http://site.test:{await network.web()}/"
    assert (await network.get(url, "X: " + "a" * relay.MAX_HEAD_BYTES)).status == 431
    monkeypatch.setattr(relay, "SECONDS_FOR_HEAD", 0.05)
    assert (await network.send(f"GET {url} HTTP/1.1\r\n")).status == 408


def mutate(chance, sample):
    data = bytearray(sample)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        odd = chance.choice([*b"\r\n \0 : @ [ ] % . # \xff -1 0x".split(b" "), b" ", b"9" * 80])
        data[at : at + chance.randrange(4)] = chance.choice([odd, b"", chance.randbytes(1)])
    return bytes(data)


@pytest.mark.slow
async def test_mangled_requests_and_answers_end_in_an_answer(network):
    chance = random.Random(1)
    answers = [
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: a\r\n\r\nhi",
        b"HTTP/1.1 100 Go\r\n\r\n"
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
    ]

    async def serve(reader, writer):
        await reader.read()
        writer.write(mutate(chance, chance.choice(answers)))

    port = await network.tcp(serve)
    remote = RemoteServer(f"http://site.test:{port}/", {"X-Key": "s3cret"}, True)
    network.policy = NetworkPolicy(frozenset(), {"a": remote})
    requests = [
        b"CONNECT site.test:%d HTTP/1.1\r\nHost: x\r\n\r\nhi" % port,
        b"GET http://me:pw@[::1]:%d/a?b HTTP/1.0\r\n\r\n" % port,
        b"PUT http://site.test:%d/ HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nhi"
        % port,
        b"POST http://a.mcp.internal/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"2\r\nhi\r\n0\r\n\r\n",
    ]
    statuses = set()
    for _ in range(1500):
        sent = mutate(chance, chance.choice(requests))
        reader, writer = await network.open(sent)
        writer.write_eof()
        answer = await reader.read()
        writer.close()
        await network.handlers.pop()
        assert answer.startswith(b"HTTP/1.1 ") and b"s3cret" not in answer, sent
        statuses.add(answer[9:12])
    assert statuses >= {b"200", b"400", b"403", b"502"}
