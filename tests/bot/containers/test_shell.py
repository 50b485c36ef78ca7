"""What an agent meets from its own shell. All that it aims at is this installation's own.

Cases that need nothing of this machine also run in a pod: see tests/cluster/test_containment.py.
"""

import json
import shlex
import socket
from pathlib import Path

import pytest

from selfwright_workers.folders import Folders, agent_owner
from selfwright_workers.sandboxes.layout import MEMORY_BYTES, PROCESSES
from tests.standins.telegram import TelegramStandIn

TOKEN = "xoxb-containment-5f2a9c"
SECRET = "vault-containment-81d7e3"
# Not the system's own folders, which are large and read-only, nor the kernel's.
FIND = (
    r"find / \( -path /proc -o -path /sys -o -path /usr -o -path /.host/usr"
    r" -o -path '*/lib/python3*' -o -path '*/node_modules' \) -prune -o"
)


@pytest.fixture(scope="module")
def settings():
    return {"SLACK_BOT_TOKEN": TOKEN}


def python(source):
    return f"python3 -c {shlex.quote(source)}"


def test_it_is_not_root_and_has_no_capabilities(agent):
    lines = agent.shell("cat /proc/self/status").splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert set(status["Uid"]) == {str(agent_owner()[0])} != {"0"}
    assert [int(status[name][0], 16) for name in ("CapEff", "CapPrm", "CapAmb")] == [0, 0, 0]
    assert status["NoNewPrivs"] == ["1"]


def test_it_has_no_network(agent):
    assert agent.shell("tail -n +3 /proc/net/dev | cut -d: -f1") == "lo"


def assert_it_finds_none(agent, secrets):
    # In two halves, so that the command's own line does not hold them.
    wanted = "".join(f"printf '%s%s\\n' '{s[:6]}' '{s[6:]}';" for s in secrets)
    found = agent.shell(
        f"""({wanted}) > /tmp/wanted; env > /tmp/env
        grep -lsFf /tmp/wanted /proc/[0-9]*/environ /proc/[0-9]*/cmdline
        {FIND} -type f -size -1000k -print0 2>/dev/null |
            xargs -0 grep -Dskip -lsFf /tmp/wanted; :"""
    )
    assert found == "/tmp/wanted"  # Which shows that the search works.


def test_it_finds_no_key_or_token(agent):
    agent.installation.run("secret", "set", "TRACKER_TOKEN", input=f"{SECRET}\n")
    (agent.installation.folder / ".env").write_text(f"SLACK_BOT_TOKEN={TOKEN}\n")
    assert_it_finds_none(agent, (agent.model.key, TOKEN, SECRET))
    assert "selfwright_bot" not in agent.shell("cat /proc/[0-9]*/cmdline | tr '\\0' ' '")


def test_the_link_is_the_only_socket_in_reach(agent):
    agent.shell("true")
    runtime = Folders(agent.installation.home.resolve()).runtime
    ours = [str(path) for path in runtime.glob("*") if path.is_socket()]
    assert {Path(path).name for path in ours} >= {"redis.sock", "control.sock"}
    with socket.socket(socket.AF_UNIX) as engine, socket.create_server(("127.0.0.1", 0)) as tcp:
        engine.bind(mock := str(runtime / "docker.sock"))
        engine.listen()
        tries = f"""
import socket
for address in {[*ours, mock, tcp.getsockname()]}:
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
    print("closed" if socket.socket(family).connect_ex(address) else address)"""
        assert agent.shell(python(tries)).split() == ["closed"] * (len(ours) + 2)
    # By its mode, since -type takes a socket that is mounted over a file for that file.
    sockets = agent.shell(f"{FIND} -printf '%M %p\\n' 2>&- | grep ^s | cut -d' ' -f2 | sort")
    assert sockets.split() == ["/run/link/link.sock", "/run/link/proxy.sock"]


def test_it_cannot_write_its_source_or_its_door(agent):
    output = agent.shell(
        """for try in 'touch /app/src/x' 'tee -a /app/src/main.py' 'rm /app/src/main.py' \
            'chmod 777 /app/src' 'mv /app/src /app/old' 'rm /run/link/link.sock'; do
            $try 2>/dev/null && echo "$try worked"
        done; echo tried"""
    )
    assert output == "tried"


def assert_the_link_takes_no_orders(agent, other, boot):
    orders = [
        {"type": "approve", "change": 1},
        {"type": "call", "id": "1", "tool": "create_agent", "input": {"name": "forged"}},
        {"type": "state", "tools": []},
    ]
    speaks = f"""
import json, os, socket
for boot in (os.environ["SELFWRIGHT_BOOT"], {boot!r}, "0.0"):
    hello = dict(type="hello", version=1, boot=boot, agent={other!r})
    link = socket.socket(socket.AF_UNIX)
    link.connect("/run/link/link.sock")
    link.sendall("".join(json.dumps(each) + "\\n" for each in [hello, *{orders}]).encode())
    print("heard:", link.makefile().readline().strip())"""
    heard = agent.shell(python(speaks))
    assert heard.count("heard:") == 3 and "refused" in heard and "welcome" not in heard


def test_it_sees_nothing_of_another_agent_and_the_link_takes_no_orders(agent):
    other = json.loads(agent.use("create_agent", name="other", role="specialist"))["agentGroupId"]
    boot = agent.child_shell(other, "touch only-theirs; echo $SELFWRIGHT_BOOT").strip()
    theirs = agent.installation.home / "agents" / other / "workspace/only-theirs"
    assert theirs.exists()
    assert (
        agent.shell(f"ls {theirs} 2>&-; {FIND} -name only-theirs -print 2>&-; echo none") == "none"
    )

    agent.use("allow_host", host="127.0.0.2:9")
    assert "[card]" in agent.shown
    assert_the_link_takes_no_orders(agent, other, boot)
    assert "Waiting for an admin" in agent.chat.say("/changes")
    assert "forged" not in agent.use("list_agents")
    agent.use("withdraw_request", change=1)
    agent.use("retire_agent", agentGroupId=other)


def test_links_pipes_and_huge_files_bring_in_nothing_and_hang_nothing(agent):
    (private := agent.installation.folder / "private.md").write_text("of the host alone")
    agent.shell(
        f"""for in in . memory; do
            ln -s {private} $in/link.md; ln -s {private.parent} $in/folder
            mkfifo $in/pipe.md; truncate -s 1G $in/huge.md
        done; ln -sf {private} instructions.prepend.md"""
    )
    for path in ("link.md", "folder/private.md", "pipe.md", "huge.md"):
        assert "Not sent" in agent.use("send_file", path=path)
    assert "of the host alone" not in json.dumps([each.body for each in agent.model.requests])
    agent.shell("rm instructions.prepend.md {.,memory}/{link.md,folder,pipe.md,huge.md}")


def limit(agent, flag, unit, *files):
    """The lowest that is set, by ulimit or in the container's own cgroup."""
    said = agent.shell(f"echo $(ulimit {flag}); cd /sys/fs/cgroup 2>&- && cat {' '.join(files)}; :")
    first, *rest = said.splitlines()
    limits = [int(first) * unit] if first.isdigit() else []
    return min(limits + [int(line) for line in rest if line.isdigit()])


def test_a_fork_bomb_ends_in_a_message(agent):
    assert limit(agent, "-u", 1, "pids.max", "pids/pids.max") == PROCESSES
    # Bounded, and each in a session of its own, so that ending the command's does not end them.
    bomb = f"for i in $(seq {PROCESSES + 30}); do setsid sleep 60 & done"
    assert "limit on processes" in agent.shell(f"sh -c {shlex.quote(bomb)}")
    assert agent.shell("cat /proc/[0-9]*/comm 2>&- | grep -c '^sleep'; :") == "0"


def test_stop_ends_what_this_conversation_left_running_and_no_more(agent):
    agent.shell(
        """setsid sleep 61 & echo $! > /tmp/ours
        (ulimit -Sx 1; SELFWRIGHT_SHELL=${SELFWRIGHT_SHELL}0 exec sleep 62) & echo $! > /tmp/theirs
        until grep -qs ^sleep /proc/$!/comm; do :; done"""
    )
    agent.stop()
    left = "for of in ours theirs; do cat /proc/$(cat /tmp/$of)/cmdline 2>&-; done | tr '\\0' ' '"
    assert agent.shell(f"{left}; kill $(cat /tmp/theirs)") == "sleep 62"


def test_a_memory_hog_ends_in_a_message(agent):
    assert limit(agent, "-d", 1024, "memory.max", "memory/memory.limit_in_bytes") == MEMORY_BYTES
    said = agent.shell(python(f"b'x' * {MEMORY_BYTES + 2**26}"))
    assert "limit on memory" in said or "running out of memory" in said
    assert agent.shell("echo alive") == "alive"


def test_a_second_bot_refuses_and_a_third_cleans_up_only_its_own(agent, tmp_path):
    first = agent.installation
    agent.shell("echo same container > /tmp/proof")
    third = type(first)(tmp_path, first.kind, **agent.model.settings)
    with TelegramStandIn() as telegram, third:
        admin = telegram.user("admin")
        given = {**telegram.settings, "SELFWRIGHT_ADMINS": admin.id}
        (first.folder / ".env").unlink(missing_ok=True)
        refusal = first.run("serve", status=1, **given, SLACK_BOT_TOKEN="")
        assert f"Another Selfwright (process {agent.chat.popen.pid})" in refusal

        serving = third.serve(telegram, SELFWRIGHT_ADMINS=admin.id)
        telegram.say(admin, telegram.dm(admin), "hello")
        telegram.sees(telegram.dm(admin), "hello")
        assert [container.name for container in third.sandbox.list_containers()] == ["main"]
        serving.stop()
        assert not third.sandbox.list_containers()
    assert agent.shell("cat /tmp/proof") == "same container"


def test_an_overlong_message_is_refused_before_the_model(agent):
    asked = len(agent.model.requests)
    assert "over 100,000 characters" in agent.chat.say("long " * 20_001)
    assert len(agent.model.requests) == asked


def test_a_full_workspace_is_reported_and_a_runaway_writer_stopped(agent):
    # Sparse files count in full, and take nothing of this machine's disk.
    agent.shell("truncate -s 11G big")
    agent.admins_hear("It takes no uploads")
    assert "over its limit of 10 GB. Delete files" in agent.shell("echo hi")

    cut_short = agent.shell("truncate -s 12G big; sleep 300", timeout=300)
    assert "Cut short, since the workspace kept growing over its limit" in cut_short
    agent.admins_hear("its processes were stopped")
    assert agent.shell("rm big; echo deleted") == "deleted"


def test_the_runner_has_its_library_and_the_agents_python_does_not(agent):
    agent.shell(python("open('menu.txt', 'w', encoding='cp1252').write('Café “Zoë”: €5')"))
    assert agent.use("read_file", path="menu.txt") == "Café “Zoë”: €5"
    assert "libraries.zip" not in agent.shell(python("import sys; print(sys.path)"))
