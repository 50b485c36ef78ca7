import asyncio
from pathlib import Path
from types import SimpleNamespace

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.asking.hosts import NewHost, wanted_host
from selfwright_bot.containers.container import Container
from selfwright_bot.domain.descriptions import describe
from selfwright_bot.domain.edits import Edit
from selfwright_bot.domain.hosts import parse_host
from selfwright_bot.proxy.server import NetworkPolicy, RemoteServer
from selfwright_workers.folders import Folders
from selfwright_workers.revision import Host, Server


def policy(*hosts, servers=(), approved=True):
    vault, folders = SimpleNamespace(fill=str), Folders(Path("/nowhere"))
    unused = dict.fromkeys(("audit", "authority", "proxy", "activity"))
    runtime = SimpleNamespace(vault=vault, folders=folders, **unused)
    container = Container(runtime, "main")
    container.expect("1.1", servers, hosts, approved=approved)
    return container.network.policy


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" Site.Test. ", "site.test"),
        ("site.test:8080/", "site.test:8080"),
        ("https://user:word@site.test/page?x", "site.test:443"),
        ("b\u00fccher.test", "xn--bcher-kva.test"),
        ("0x7f.1", "127.0.0.1"),
        ("::1", "[::1]"),
        ("[0::1]:80", "[::1]:80"),
    ],
)
def test_a_host_has_one_spelling(typed, name):
    assert parse_host(typed).name == name


@pytest.mark.parametrize(
    "typed", ["", "*.test", "10.0.0.0/8", "a.test\n+ apt jq", "a.test (private)", "a:0", "ftp://a"]
)
def test_what_is_not_one_host_is_refused(typed):
    with pytest.raises(Refused, match="is not a host"):
        parse_host(typed)


def test_a_card_says_how_much_opens():
    def card(host):
        return " ".join(describe(Edit(key=host.key, before=None, after=host)))

    assert "every port" in card(Host(name="[::1]")) and "private" not in card(Host(name="a.test"))
    assert "that port" in card(Host(name="a.test:1"))
    assert "It is private: " in card(Host(name="10.0.0.1:80", private=True))
    assert "It is private, or does not resolve" in card(Host(name="a.test", private=True))


async def test_a_private_host_is_told_by_its_addresses_with_no_connection(network):
    network.names["mixed.test"] = [network.public, "127.0.0.1"]
    hosts = ["site.test", "unknown.test", "intranet.test", "mixed.test", "wiki", "127.0.0.2"]
    assert [await network.proxy.is_private_host(host) for host in hosts] == [False] * 2 + [True] * 4
    assert not network.dialled


async def test_ask_refuses_a_public_host_without_even_a_look_up(network):
    network.proxy.approved_hosts_only, port = True, await network.web()
    network.policy = NetworkPolicy(remotes={"far": RemoteServer(f"http://site.test:{port}/", {})})
    for answer in (
        await network.get(f"http://site.test:{port}/"),
        await network.get(f"site.test:{port}", method="CONNECT"),
        await network.get("http://far.mcp.internal/"),
    ):
        assert answer.status == 403 and "allow_host" in answer.reason
    assert await network.proxy.needs_approval(f"http://site.test:{port}/")
    assert network.looked_up == network.dialled == []


async def test_ask_opens_registries_directories_and_what_was_approved(network, monkeypatch):
    network.proxy.approved_hosts_only, port = True, await network.web()
    for name in ("registry", "directory", "remote"):
        network.names[f"{name}.test"] = [network.public]
    monkeypatch.setattr("selfwright_bot.proxy.server.DIRECTORIES", (f"directory.test:{port}",))
    network.registries = frozenset({("registry.test", port)})
    remote = RemoteServer(f"http://remote.test:{port}/", {}, approved=True)
    network.policy = NetworkPolicy(remotes={"far": remote}, public_hosts=frozenset({"site.test"}))
    hosts = [f"{name}.test:{port}" for name in ("registry", "directory", "site", "remote")]
    answers = await asyncio.gather(
        *(network.get(f"http://{h}/") for h in ["far.mcp.internal", *hosts])
    )
    assert [answer.status for answer in answers] == [200, 200, 200, 200, 403]


async def test_a_host_approved_as_public_cannot_be_pointed_inwards(network):
    network.proxy.approved_hosts_only, url = True, f"http://site.test:{await network.web()}/"
    network.policy = policy(Host(name="site.test"))
    assert (await network.get(url)).status == 200
    network.names["site.test"] = ["127.0.0.1"]
    assert (await network.get(url)).status == 403
    network.policy = policy(Host(name="site.test", private=True))
    assert (await network.get(url)).status == 200


@pytest.mark.parametrize(
    ("private", "approved", "status"), [(False, True, 403), (True, False, 403), (True, True, 200)]
)
async def test_a_server_is_private_only_if_approved_as_such(network, private, approved, status):
    server = Server(name="far", url=f"http://intranet.test:{await network.web()}/", private=private)
    network.policy = policy(servers=[server], approved=approved)
    assert (await network.get("http://far.mcp.internal/")).status == status


async def test_a_trial_before_approval_gets_no_host(network):
    network.policy = policy(Host(name="intranet.test", private=True), approved=False)
    assert (await network.get(f"http://intranet.test:{await network.web()}/")).status == 403


async def test_a_public_host_can_be_asked_for_only_with_its_port(network):
    host, note = await wanted_host(NewHost(host="site.test:5432"), network.proxy)
    assert host == Host(name="site.test:5432", private=False) and "Any program" in note
    for typed in ("site.test", "https://site.test/page"):
        with pytest.raises(Refused, match=r"needs no approval.*give host:port"):
            await wanted_host(NewHost(host=typed), network.proxy)
