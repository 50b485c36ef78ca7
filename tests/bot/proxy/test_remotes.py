import asyncio

import pytest
from aiohttp import web

from selfwright_bot.proxy.server import NetworkPolicy, RemoteServer

URL = "http://tracker.mcp.internal/"
SECRET = {"Authorization": "Bearer s3cret"}


def add(network, url, headers=SECRET, approved=True):
    network.policy = NetworkPolicy(frozenset(), {"tracker": RemoteServer(url, headers, approved)})


async def test_a_request_goes_to_that_url_whatever_the_container_sends(network):
    port = await network.web(tls=True)
    add(network, f"https://site.test:{port}/mcp/ü?team=1", {**SECRET, "Accept": "ours"})
    steering = ("X-Original-URL: /admin", "X-Forwarded-Host: x", "Connection: authorization")
    replaced = ("authorization: mine", "ACCEPT: mine")
    url = "http://me:pw@Tracker.mcp.internal:81/../admin?team=2"
    assert (await network.get(url, *steering, *replaced, "Mcp-Session-Id: 7")).body == b"hello"
    (seen,) = network.seen
    assert seen.raw_path == "/mcp/%C3%BC?team=1"
    assert sorted((name.lower(), value) for name, value in seen.headers.items()) == [
        ("accept", "ours"),
        ("authorization", "Bearer s3cret"),
        ("connection", "close"),
        ("host", f"site.test:{port}"),
        ("mcp-session-id", "7"),
    ]


async def test_asking_for_the_real_url_adds_no_secret(network):
    add(network, url := f"http://site.test:{await network.web()}/mcp")
    await network.get(url)
    assert "Authorization" not in network.seen[0].headers


async def test_a_certificate_for_another_name_gets_no_request(network):
    add(network, f"https://intranet.test:{await network.web(tls=True)}/")
    assert "certificate" in (await network.get(URL)).reason
    assert network.seen == []


async def test_a_private_remote_opens_only_once_approved_and_only_by_its_name(network):
    url = f"http://intranet.test:{await network.web()}/mcp"
    add(network, url, approved=False)
    assert (await network.get(URL)).status == 403
    add(network, url, approved=True)
    assert [(await network.get(URL)).status, (await network.get(url)).status] == [200, 403]


async def test_a_public_remote_can_be_tried(network):
    add(network, f"http://site.test:{await network.web()}/", approved=False)
    assert (await network.get(URL)).status == 200


async def test_other_names_and_methods_are_refused(network):
    add(network, f"http://site.test:{await network.web()}/")
    assert (await network.get("http://other.mcp.internal/")).status == 403
    assert (await network.get(URL, method="TRACE")).status == 403
    assert (await network.get("tracker.mcp.internal:80", method="CONNECT")).status == 403
    assert network.looked_up == []


async def test_a_redirect_is_neither_followed_nor_shown(network):
    async def redirect(request):
        return web.Response(status=307, headers={"Location": f"/mcp/?{request.query_string}"})

    network.respond = redirect
    add(network, f"http://site.test:{await network.web()}/mcp?key=s3cret")
    answer = await network.get(URL)
    assert "redirects" in answer.reason and b"s3cret" not in answer.raw
    assert len(network.seen) == 1


@pytest.mark.parametrize(
    "framed",
    [
        "Content-Length: 2\r\n\r\n{}",
        "Connection: content-length\r\nContent-Length: 2\r\n\r\n{}",
        "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nX-Original-URL: /second\r\n\r\n",
    ],
)
async def test_no_second_request_rides_along(network, framed):
    received = asyncio.Queue()

    async def record(reader, writer):
        received.put_nowait(await reader.read())
        writer.write(b"HTTP/1.1 204 Fine\r\n\r\n")

    add(network, f"http://site.test:{await network.tcp(record)}/mcp")
    second = f"GET {URL}second HTTP/1.1\r\nHost: x\r\n\r\n"
    _, writer = await network.open(f"POST {URL} HTTP/1.1\r\nHost: x\r\n{framed}{second}")
    writer.write_eof()
    sent = await received.get()
    assert b"{}" in sent and b"second" not in sent


async def test_bodies_stream_both_ways_at_once(network):
    async def converse(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        async for line in request.content:
            await response.write(b"data: " + line)
        return response

    network.respond = converse
    add(network, f"https://site.test:{await network.web(tls=True)}/")
    head = f"POST {URL} HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
    reader, writer = await network.open(head)
    for word in (b"one", b"two"):
        writer.write(b"4\r\n%s\n\r\n" % word)
        await reader.readuntil(b"data: " + word)
    writer.write(b"0\r\n\r\n")
    assert (await reader.read()).endswith(b"0\r\n\r\n")


async def test_a_bad_secret_or_url_is_reported_without_being_shown(network):
    port = await network.web()
    for url, headers in (
        (f"http://site.test:{port}/", {"X-Key": "s3cret\r\nX-More: 1"}),
        ("http://s3cret.test/", SECRET),
        ("ftp://site.test/s3cret", SECRET),
        ("http://site.test:s3cret/", SECRET),
    ):
        add(network, url, headers)
        answer = await network.get(URL)
        assert answer.status == 502 and b"s3cret" not in answer.raw
        assert "s3cret" not in repr(network.policy)
    assert network.seen == []


@pytest.mark.parametrize("challenge", ['Bearer resource_metadata="https://site.test/x"', "Bearer"])
async def test_a_trial_before_the_card_hears_that_a_server_wants_a_login(network, challenge):
    async def respond(request):
        return web.Response(status=401, headers={"WWW-Authenticate": challenge})

    network.respond = respond
    add(network, f"http://site.test:{await network.web()}/mcp", {}, approved=False)
    assert 'again with login "personal"' in (await network.get(URL)).reason
