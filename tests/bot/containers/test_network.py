"""The way out, with SELFWRIGHT_NETWORK=ask. The only servers are the test's own, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@contextmanager
def web_server():
    """Not on 127.0.0.1, which a container keeps for itself."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.path)
            self.send_response(200 if self.path == "/curl" else 404)
            self.end_headers()
            self.wfile.write(b"reached")

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.2", 0), Handler) as server:
        server.seen, server.host = [], f"127.0.0.2:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def registry():
    with web_server() as server:
        yield server


@pytest.fixture(scope="module")
def settings(registry):
    return {"SELFWRIGHT_NETWORK": "ask", "PIP_EXTRA_INDEX_URL": f"http://{registry.host}/"}


@pytest.fixture
def site():
    with web_server() as server:
        yield server


def test_a_host_is_closed_until_approved_and_again_once_removed_or_undone(agent, site, registry):
    url = f"http://{site.host}"
    curl = f"curl -s {url}/curl"
    clients = f"""{curl}; git ls-remote {url}/git
        PIP_EXTRA_INDEX_URL= PIP_FIND_LINKS= python3 -m pip download -d /tmp --retries 0 \
            --disable-pip-version-check --trusted-host {site.host} -i {url}/pip thing
        npm view --no-update-notifier --fetch-retries 0 --registry {url}/npm thing"""
    assert agent.shell(f"curl -s http://{registry.host}/curl") == "reached"
    assert "ask for it with allow_host" in agent.shell(clients)

    agent.use("allow_host", host=f"{url}/page", reason="The wiki")
    assert f"+ host {site.host} (private)" in agent.shown and "It is private" in agent.shown
    assert "allow_host" in agent.shell(curl)
    assert site.seen == []

    assert "Live." in agent.chat.say("/approve")
    agent.shell(clients)
    assert {path.split("/")[1] for path in site.seen} == {"curl", "git", "pip", "npm"}
    assert "open to you already" in agent.use("allow_host", host=site.host)
    assert f"host {site.host}" in agent.use("list_environment")

    site.seen.clear()
    child = json.loads(agent.use("create_agent", name="child", role="specialist"))["agentGroupId"]
    assert "allow_host" in agent.child_shell(child, curl)

    agent.use("remove_from_environment", hosts=[site.host])
    assert f"- host {site.host}" in agent.shown
    agent.chat.say("/approve")
    assert "allow_host" in agent.shell(curl)
    assert site.seen == []
    agent.chat.say("/undo")
    assert agent.shell(curl) == "reached"
