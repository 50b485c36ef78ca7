"""An approved host:port, for programs that know of no proxy. All servers are the test's own."""

import json
import random
import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.support.real_servers import (
    free_port,
    lacking,
    own_address,
    postgres_server,
    program,
    redis_server,
    ssh_server,
)

TALK = """python3 - <<'END'
import socket
with socket.create_connection(({host!r}, {port}), 20) as connection:
    lines = connection.makefile("rb")
    print(lines.readline().decode().strip())
    connection.sendall(b"x" * 3_000_000)
    connection.shutdown(socket.SHUT_WR)
    print(lines.read().decode())
END"""
TALKED = "speaks first\ngot 3000000"


@contextmanager
def talker(address, port=0):
    """It speaks first, and answers only when the client has finished."""

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client, client.makefile("rb") as sent:
                    client.sendall(b"speaks first\n")
                    client.sendall(b"got %d" % len(sent.read()))

    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.create_server((address, port), family=family) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def approve(agent, host):
    answer = json.loads(agent.use("allow_host", host=host))
    assert "Nothing was restarted." in agent.chat.say("/approve")
    return answer


@pytest.fixture(scope="module")
def settings():
    return {"SELFWRIGHT_NETWORK": "open"}


@pytest.fixture(scope="module")
def clients(agent, sandbox_kind):
    """The local sandbox has this machine's."""
    packages = {"psql": "postgresql-client", "redis-cli": "redis-tools", "ssh": "openssh-client"}
    if sandbox_kind == "docker":
        agent.use("install_packages", apt=list(packages.values()))
        assert "Live." in agent.chat.say("/approve")
    for name, package in packages.items():
        program(name, package)


def _private_address():
    """Not seeded, since another run on this machine must get another."""
    return f"10.213.{random.randrange(256)}.{random.randrange(1, 255)}"


@pytest.fixture
def private():
    with own_address(_private_address()) as address:
        yield address


def test_psql_reaches_this_machine_and_an_undo_cuts_it_off(agent, clients):
    with postgres_server() as port:
        psql = f"psql -h 127.0.0.1 -p {port} -U postgres -Atc"
        assert "Connection refused" in agent.shell(f"{psql} 'select 1'")
        sleeper = agent.shell("sleep 600 >/dev/null 2>&1 & echo $!")
        change = approve(agent, f"127.0.0.1:{port}")["change"]
        assert agent.shell(f"{psql} 'select 6 * 7'") == "42"

        asleep = "select count(*) from pg_stat_activity where wait_event = \\$\\$PgSleep\\$\\$"
        agent.shell(
            f"""({psql} 'select pg_sleep(600)'; touch /tmp/cut) >/tmp/psql 2>&1 &
            until [ "$({psql} "{asleep}")" = 1 ]; do sleep 0.05; done"""
        )
        assert "Live." in agent.chat.say(f"/undo {change}")
        cut = agent.shell("until [ -e /tmp/cut ]; do sleep 0.05; done; cat /tmp/psql")
        assert "server closed the connection" in cut
        assert "Connection refused" in agent.shell(f"{psql} 'select 1'")
        assert agent.shell(f"kill {sleeper} && echo still running") == "still running"


def test_ssh_reaches_port_22_of_a_private_address_also_after_a_restart(
    agent, clients, private, tmp_path
):
    with socket.socket() as probe:
        try:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((private, 22))
            port = 22
        except OSError:  # This machine's own sshd has it on every address.
            port = 922
    with ssh_server(tmp_path, private, port) as (user, key):
        agent.shell(f"mkdir -p ~/.ssh; umask 77; echo '{key}' > ~/.ssh/id_ed25519")
        ssh = f"echo input | ssh -qo StrictHostKeyChecking=no -p {port} {user}@{private} uptime"
        approve(agent, f"{private}:{port}")
        assert agent.shell(ssh) == "asked: uptime\ninput"
        assert agent.shell("grep CapEff /proc/self/status").split()[1] == "0" * 16

        sandbox = agent.installation.sandbox
        sandbox.stop("main")
        agent.shell("true")  # It may be interrupted.
        assert agent.shell(ssh) == "asked: uptime\ninput"


def test_redis_answers_at_localhost(agent, clients):
    with redis_server() as port:
        approve(agent, f"localhost:{port}")
        assert agent.shell(f"redis-cli -h localhost -p {port} set a 1") == "OK"
        assert agent.shell(f"redis-cli -p {port} incr a") == "2"
        node = f"""node -e 'const s = net.connect({port}, "localhost").end("incr a\\r\\n");
            s.pipe(process.stdout)'"""
        assert agent.shell(node) == ":3"


def test_two_names_share_a_port_and_a_failure_is_explained(agent):
    name = socket.gethostname().lower()  # Only this machine resolves it.
    try:
        address = socket.gethostbyname(name)
    except OSError:
        lacking("a host name that resolves")
    with talker(address) as port:
        approve(agent, f"{name}:{port}")
        approve(agent, f"gone.invalid:{port}")
        assert agent.shell(TALK.format(host=name, port=port)) == TALKED
        unknown = agent.shell(TALK.format(host="gone.invalid", port=port))
        assert f"gone.invalid:{port} failed. There is no host named gone.invalid" in unknown
    assert f"Cannot connect to {name}:{port}" in agent.shell(TALK.format(host=name, port=port))
    assert agent.shell("echo quiet") == "quiet"


def test_ipv6(agent):
    unique = f"fd5e:1f::{random.randrange(1, 2**16):x}"
    with own_address(unique), talker(unique) as port, talker("::1") as other:
        approve(agent, f"[{unique}]:{port}")
        approve(agent, f"[::1]:{other}")
        assert agent.shell(TALK.format(host=unique, port=port)) == TALKED
        assert agent.shell(TALK.format(host="::1", port=other)) == TALKED


def test_a_port_that_the_agent_uses_is_reported_and_taken_over_when_free(agent):
    with talker("127.0.0.1", free_port()) as port:
        own = agent.shell(
            f"""python3 -m http.server {port} >/dev/null 2>&1 & echo $!
            until curl -so /dev/null 127.0.0.1:{port}; do sleep 0.05; done"""
        )
        approve(agent, f"127.0.0.1:{port}")
        # Asked while it runs: once it has ended, any ping has the runner take the port.
        assert f"A program in this container uses port {port}" in agent.shell("true")
        agent.shell(f"kill {own}; while kill -0 {own} 2>&-; do sleep 0.05; done")
        assert agent.shell(TALK.format(host="127.0.0.1", port=port)) == TALKED


SERVER = """
import json, socket, sys
redis = socket.create_connection(sys.argv[1:3]).makefile("rw")  # It can't start without.
for line in sys.stdin:
    asked = json.loads(line)
    result = {"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]}
    if asked["method"] == "initialize":
        result = {"protocolVersion": asked["params"]["protocolVersion"],
            "capabilities": {"tools": {}}, "serverInfo": {"name": "cache", "version": "1"}}
    if asked["method"] == "tools/call":
        print("ping", file=redis, flush=True)
        result = {"content": [{"type": "text", "text": redis.readline().strip()}]}
    answer = {"result": result}
    if asked["method"] not in ("initialize", "tools/list", "tools/call"):
        answer = {"error": {"code": -32601, "message": "No such method"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


def test_a_server_that_needs_a_host_to_start_goes_live(agent, private):
    with redis_server(private) as port:
        server = {"name": "cache", "command": "python3", "args": ["-c", SERVER, private, str(port)]}
        agent.use("add_mcp_server", **server)
        assert "first ask for its host:port with allow_host" in agent.model.requests[-1].text

        approve(agent, f"{private}:{port}")
        agent.use("add_mcp_server", **server)
        assert "Not tried yet" in agent.shown
        assert f"Starting cache, which did not start without {private}:{port}" in agent.shown
        assert "Live." in agent.chat.say("/approve")
        assert agent.use("mcp__cache__ping") == "+PONG"


@pytest.mark.parametrize(
    ("host", "note", "card"),
    [
        ("127.0.0.3", "ask for host:port", "every port"),
        ("127.0.0.1:3128", "the proxy itself is at port 3128", "Only programs that use a proxy"),
    ],
)
def test_the_model_and_the_admin_hear_what_will_not_work(agent, host, note, card):
    answer = json.loads(agent.use("allow_host", host=host))
    assert note in answer["note"] and card in agent.shown
    agent.use("withdraw_request", change=answer["change"])
