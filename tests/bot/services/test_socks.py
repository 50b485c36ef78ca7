"""Behind a SOCKS proxy: a real one, microsocks, which asks for a login and logs where it leads."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from ipaddress import ip_address
from types import SimpleNamespace

import pytest

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings
from selfwright_bot.domain.hosts import Endpoint
from selfwright_bot.platforms.telegram.client import Client
from selfwright_bot.proxy.guard import Guard
from selfwright_bot.services import network
from selfwright_bot.services.child import inherited_environment
from selfwright_workers.jobs import JobFailed
from selfwright_workers.sandboxes.docker_images import DockerImages
from selfwright_workers.sandboxes.network import proxies
from selfwright_workers.socks import bridge_to
from tests.bot.containers.test_network import web_server
from tests.standins.model import call
from tests.support.real_servers import free_port
from tests.support.served import exchange, ids, new_served_bot
from tests.workers.sandboxes.conftest import driver as driver


@pytest.fixture
def socks(tmp_path):
    if not (shutil.which("microsocks") or os.environ.get("REQUIRE_DOCKER")):  # .ci/run sets that.
        pytest.skip("it needs a SOCKS server: apt-get install microsocks")
    port = free_port()
    log = tmp_path / "socks.log"
    command = ["microsocks", "-i", "127.0.0.1", "-p", str(port), "-u", "ana", "-P", "p#ss"]
    with log.open("w") as file, subprocess.Popen(command, stderr=file) as server:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.01)
        yield SimpleNamespace(
            url=f"socks5://ana:p%23ss@127.0.0.1:{port}",
            reached=lambda: re.findall(r"connected to (\S+)", log.read_text()),
        )
        server.terminate()


@pytest.fixture
def environ(monkeypatch):
    """With no proxy variable, and put back afterwards."""
    clean = {name: v for name, v in os.environ.items() if not name.lower().endswith("_proxy")}
    monkeypatch.setattr(os, "environ", clean)
    monkeypatch.setattr(network, "_replaced", {})
    return clean


def get(url, proxy):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({"http": proxy}))
    try:
        return opener.open(url).read().decode()
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.reason}"


def test_the_model_both_chats_and_doctor_go_through_it(socks, tmp_path):
    with new_served_bot(tmp_path) as served:
        served.installation.environment["ALL_PROXY"] = socks.url
        given = served.model.settings | served.slack.settings | served.telegram.settings
        places = {url.split("/")[2] for name, url in given.items() if name.endswith("_URL")}
        admins = ids(chat.admin for chat in served.chats)
        served.installation.run("doctor", **given, SELFWRIGHT_ADMINS=admins)
        assert set(socks.reached()) == places and len(places) == 3

        before = len(socks.reached())
        served.serve()
        for chat in served.chats:
            user, dm = served.member(chat)
            served.model.on(word := f"mail {chat.platform}", call("bash", command="echo"), "Here.")
            exchange(chat, user, dm, word, "Here.")
        assert set(socks.reached()[before:]) == places
        served.check()


async def test_the_agents_proxy_goes_through_it(socks, environ):
    environ["ALL_PROXY"] = socks.url
    network.prepare_network(Settings())

    with web_server() as site:
        guard = Guard(None, None)
        # Loopback is never sent to a proxy, so the site poses as a name that resolves only there.
        guard._resolve = lambda host: asyncio.sleep(0, [ip_address(host)] * (host == "127.0.0.1"))
        upstream = await guard.connect(Endpoint.parse(site.host), None, trusted=True)
        upstream.writer.write(b"GET /curl HTTP/1.0\r\n\r\n")
        assert (await upstream.reader.read()).endswith(b"reached")
        upstream.writer.close()
    assert socks.reached() == [site.host]


def test_pip_and_npm_go_through_it_in_a_build(socks, driver, monkeypatch):
    bare = driver.build()
    monkeypatch.setenv("ALL_PROXY", socks.url)
    with web_server() as registry:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://{registry.host}/pip")
        monkeypatch.setenv("npm_config_registry", f"http://{registry.host}/npm")
        for manager in ("pip", "npm"):
            before = socks.reached().count(registry.host)
            with pytest.raises(JobFailed) as failure:
                driver.build(f"{manager} no-such-package-here", on=bare)
            assert any(path.startswith(f"/{manager}/") for path in registry.seen), failure.value
            assert socks.reached().count(registry.host) > before


@pytest.mark.parametrize("sandbox_kind", ["docker"], indirect=True)
def test_with_no_bridge_pip_and_npm_say_what_to_do(socks, driver, monkeypatch):
    bare = driver.build()
    monkeypatch.setenv("ALL_PROXY", socks.url)
    monkeypatch.setattr(DockerImages, "proxies", lambda _: proxies(shares_loopback=False))
    with web_server() as registry:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://{registry.host}/pip")
        monkeypatch.setenv("npm_config_registry", f"http://{registry.host}/npm")
        for manager in ("pip", "npm"):
            with pytest.raises(JobFailed, match="SELFWRIGHT_BUILD_NETWORK=host"):
                driver.build(f"{manager} no-such-package-here", on=bare)


def test_the_bridge_is_ours_alone_and_says_why_it_fails(socks, environ):
    with web_server() as site:
        url, bridge = f"http://{site.host}/curl", bridge_to(socks.url)
        assert get(url, bridge) == "reached" and socks.reached() == [site.host]
        assert get(url, re.sub(r"//.*@", "//", bridge)).startswith("407")
        refused = get(url, bridge_to(socks.url.replace("ana", "bob")))
        assert refused.startswith("502") and "ALL_PROXY" in refused and "p%23ss" not in refused
        assert site.seen == ["/curl"]


@pytest.mark.parametrize("name", ["ALL_PROXY", "all_proxy", "HTTPS_PROXY"])
@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_our_clients_get_the_bridge_and_the_workers_what_was_set(environ, name, scheme):
    environ[name] = url = f"{scheme}://127.0.0.1:1"
    assert proxies(shares_loopback=True)["https_proxy"] == bridge_to(url)
    assert proxies(shares_loopback=False)["https_proxy"] == "socks5h://127.0.0.1:1"
    before = inherited_environment()
    network.prepare_network(Settings())
    assert environ["https_proxy"] == bridge_to(url) and url not in environ.values()
    assert inherited_environment() == before


def test_an_http_proxy_wins_over_all_proxy(environ):
    environ |= {"https_proxy": "proxy.test:3128", "all_proxy": "socks5://127.0.0.1:1"}
    network.prepare_network(Settings())
    assert environ["https_proxy"] == "http://proxy.test:3128" and "all_proxy" not in environ


@pytest.mark.parametrize("name", ["ALL_PROXY", "https_proxy"])
@pytest.mark.parametrize(
    "url", ["socks5://", "ftp://a:1", "http://a:b", "http://[a", "a b", "socks5://u:hid#den@a:1"]
)
def test_a_malformed_variable_is_named_and_not_repeated(environ, name, url):
    environ[name] = url
    with pytest.raises(CannotStart, match=f"^{name} is not a proxy's address") as caught:
        network.prepare_network(Settings())
    assert "hid" not in str(caught.value)


@pytest.mark.parametrize("entry", ["[::1]", "[::1]:80", "[oops", "fe80::/10", "host:abc"])
async def test_no_exception_stops_telegrams_client_and_the_others_still_hold(environ, entry):
    given = f"localhost, ::1,10.0.0.0/8,*.a.test,b.test:80,http://c.test,{entry},127.0.0.2"
    environ |= {"NO_PROXY": given, "HTTP_PROXY": "http://127.0.0.1:1"}
    network.prepare_network(Settings(telegram_bot_token="1:a"))
    with web_server() as site:
        request = Client("1:a", f"http://{site.host}").request
        assert await request.retrieve(f"http://{site.host}/curl") == b"reached"
        await request.shutdown()
    assert urllib.request.getproxies_environment()["no"] == given
