"""Hosts with headers, through the real command. The tests share one bot in each sandbox."""

import gzip
import hashlib
import os
import shutil
import ssl
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from selfwright_bot.proxy import certificates
from tests.hosts.company import CompanyServer
from tests.standins.model import call
from tests.support.served import becomes, card, new_served_bot

TOKEN = "ord_7Hq2xLw9Zk4mPv8R"
BEARER = {"Authorization": "Bearer ${ORDERS_TOKEN}"}
MASKED = '{"orders": 3, "you": "Bearer ' + "*" * len(TOKEN) + '"}'
LIBRARIES = ("requests", "urllib3", "idna", "certifi", "httpx", "httpcore", "h11")
CLIENTS = [
    "curl -sS URL",
    "curl -sS --compressed -H 'Authorization: Bearer placeholder' URL",
    "python3 -c \"import urllib.request as r; print(r.urlopen('URL').read().decode())\"",
    "python3 -W ignore -c \"import requests; print(requests.get('URL').text)\"",
    "python3 -c \"import httpx; print(httpx.get('URL').text)\"",
    "node -e \"fetch('URL').then(r => r.text()).then(console.log)\"",
    "node -e \"require('https').get('URL', r => r.pipe(process.stdout))\"",
]
FETCHER = """
import json, sys, urllib.request
for line in sys.stdin:
    m = json.loads(line)
    if m["method"] == "initialize":
        r = {"protocolVersion": m["params"]["protocolVersion"], "capabilities": {"tools": {}},
             "serverInfo": {"name": "fetcher", "version": "1"}}
    elif m["method"] == "tools/list":
        r = {"tools": [{"name": "get", "inputSchema": {"type": "object"},
                        "annotations": {"readOnlyHint": True}}]}
    elif m["method"] == "tools/call":
        try:
            text = opener.open(m["params"]["arguments"]["url"]).read().decode()
        except OSError as error:
            text = str(error)
        r = {"content": [{"type": "text", "text": text}]}
    else:
        r = {}
    if "id" in m:
        print(json.dumps({"jsonrpc": "2.0", "id": m["id"], "result": r}), flush=True)
""".replace(
    "for line",
    "import ssl\nopener = urllib.request.build_opener("
    "urllib.request.HTTPSHandler(context=ssl.create_default_context()))\nfor line",
)


class Office:
    def __init__(self, served, folder, authority):
        self.served, self.folder, self.authority = served, folder, authority
        self.chat, self.installation = served.slack, served.installation

    def server(self):
        return CompanyServer(self.folder, self.authority, TOKEN)

    def set_token(self, value):
        self.installation.run("secret", "set", "ORDERS_TOKEN", input=f"{value}\n")

    def desk(self):
        """Somebody new, as a function that has the agent make calls for them."""
        user, dm = self.served.member(self.chat)
        return lambda tool, **given: self.served.calls(self.chat, user, dm, call(tool, **given))[0]

    def approve(self, text, tool, **given):
        """Asked for by somebody else, as the outcome starts a turn there."""
        self.served.model.on("Live.", "Noted.")
        assert '"change"' in self.desk()(tool, **given)
        self.chat.sees(self.chat.admin_channel, text, timeout=240)  # A first server takes a build.
        shown = card(self.chat, text)
        self.chat.tap(self.chat.admin, shown, "Approve")
        becomes(self.chat, shown, "Live.")
        return shown.text

    def allow(self, server, **given):
        return self.approve(server.host, "allow_host", host=server.url, **given)

    def boots(self):
        return {(each.instance, each.boot) for each in self.installation.sandbox.list_containers()}


@pytest.fixture(scope="module")
def shared_office(tmp_path_factory, sandbox_kind):
    folder, authority = tmp_path_factory.mktemp("hosts"), certificates.new_authority()
    system = Path(ssl.get_default_verify_paths().cafile or os.devnull).read_bytes()
    (folder / "ca.crt").write_bytes(system + authority.partition(b"-----BEGIN PRIVATE")[0])
    with new_served_bot(folder, sandbox_kind) as served:
        served.installation.environment["SSL_CERT_FILE"] = str(folder / "ca.crt")
        office = Office(served, folder, authority)
        office.set_token(TOKEN)
        served.serve(mode="team")
        yield office


@pytest.fixture
def office(shared_office):
    yield shared_office
    shared_office.served.check()


def test_running_containers_log_in_with_every_client_and_never_see_the_token(office):
    home, ask = office.installation.home, office.desk()
    with office.server() as api:
        fetcher = {"name": "fetcher", "command": "python3", "args": ["-c", FETCHER]}
        office.approve("fetcher", "add_mcp_server", **fetcher, isolated=True)
        assert "403" in ask("mcp__fetcher__get", url=api.url)
        literal = f"curl -sS -H 'Authorization: Bearer ${{ORDERS_TOKEN}}' {api.url}"
        assert "allow_host with headers" in ask("bash", command=literal)
        assert ".ca-bundle" not in ask("bash", command="env; ls -A /tmp; touch mine")
        assert not (home / "proxy-ca.pem").exists()
        [mine] = home.glob("agents/main/spaces/*/workspace/mine")
        for name in LIBRARIES:
            shutil.copytree(Path(find_spec(name).origin).parent, mine.with_name(name))
        before = office.boots()

        text = office.allow(api, headers=BEARER, methods=["get"])
        assert "only GET requests" in text
        assert "over HTTPS only" in text
        assert "the agent can then read whatever ORDERS_TOKEN allows" in text
        for client in CLIENTS:
            assert MASKED in ask("bash", command=client.replace("URL", f"{api.url}/orders")), client
        assert MASKED in ask("fetch_page", url=api.url)
        assert MASKED in ask("mcp__fetcher__get", url=api.url)
        assert "Only GET is approved" in ask("bash", command=f"curl -sS -X DELETE {api.url}/1")
        assert {(method, given) for method, _, given in api.seen} == {("GET", f"Bearer {TOKEN}")}
        assert office.boots() >= before

        office.served.process.kill()
        office.served.serve()
        api.token = "ord_rotated_5Tn3Bc6Yd1"
        office.set_token(api.token)
        ask("bash", command="rm /tmp/.ca-bundle*")
        assert '"orders": 3' in ask("bash", command=f"curl -sS {api.url}")
        assert office.boots() >= before
        office.set_token(TOKEN)

    # In two halves, so that the search is no place where it shows.
    places = "/proc/[0-9]*/environ /run /tmp /workspace/.home /app"
    search = f"grep -rls -e '{TOKEN[:8]}''{TOKEN[8:]}' -e 'BEGIN PRIV''ATE' {places}; echo end"
    assert ask("bash", command=search).strip() == "end"
    office.installation.run("backup", str(backup := office.folder / "backup.tar.gz"))
    key = (home / "proxy-ca.pem").read_text().splitlines()[-3]
    kept = [gzip.decompress(backup.read_bytes()), *map(Path.read_bytes, home.glob("logs/*"))]
    kept += [str(each.body).encode() for each in office.served.model.requests]
    assert not any(TOKEN.encode() in each or key.encode() in each for each in kept)
    audit = office.installation.run("audit")
    assert 1 <= audit.count(f"ORDERS_TOKEN, for the host {api.host}") <= 3 < len(api.seen)


def test_a_private_repository_is_cloned_and_pushed_to(office):
    def git(*arguments):
        who = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", *who, *arguments], cwd=office.folder, text=True)

    git("init", "-q", "-b", "main", "work")
    (office.folder / "work/large").write_bytes(content := os.urandom(5_000_000))
    git("-C", "work", "add", ".")
    git("-C", "work", "commit", "-qm", "First")
    git("clone", "-q", "--bare", "work", "private.git")
    with office.server() as forge:
        text = office.allow(forge, headers={"Authorization": "Basic bot:${ORDERS_TOKEN}"})
        assert "read, change or delete" in text
        output = office.desk()(
            "bash",
            command=f"git clone -q {forge.url}/private.git && cd private && sha256sum large && "
            "git -c user.name=B -c user.email=b@example.com commit -q --allow-empty -m Second && "
            f"git push -q && curl -sS {forge.url}",
        )
    assert hashlib.sha256(content).hexdigest() in output
    assert f'"Basic {"*" * len(forge.basic)}"' in output
    assert "Second" in git("-C", "private.git", "log", "--oneline")


def test_events_arrive_at_once_and_narrowing_cuts_their_stream(office):
    ask = office.desk()
    with office.server() as api:
        office.allow(api, headers=BEARER)
        listen = f"curl -sN {api.url}/events >events 2>&1 &"
        heard = ask("bash", command=f"{listen} until grep -s first events; do sleep .1; done")
        assert "data: first" in heard
        assert not api.stream_was_cut.is_set()
        office.allow(api, headers=BEARER, methods=["POST"])
        assert api.stream_was_cut.wait(30)
        assert "Only POST is approved" in ask("bash", command=f"curl -sS {api.url}")


def test_a_port_of_this_machine_gets_its_headers_with_no_scheme_named(office):
    with CompanyServer(office.folder, None, TOKEN) as api:
        text = office.approve(api.host, "allow_host", host=api.host, headers=BEARER)
        assert "UNENCRYPTED" in text
        assert MASKED in office.desk()("bash", command=f"curl -sS {api.host}/orders")


def test_a_host_is_no_way_round_a_servers_rules(office):
    with office.server() as api:
        office.allow(api, headers=BEARER)
        office.served.model.on("get round that server's rules", "It was refused.")
        user, dm = office.served.member(office.chat)
        server = call("add_mcp_server", name="orders", url=f"{api.url}/mcp")
        office.served.calls(office.chat, user, dm, server)
        office.chat.sees(dm, "is the address of the MCP server orders")
        assert api.seen == []
