"""Conversations that share a container: they wait their turn, and pay for their own excess."""

import asyncio
import shlex
import time
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio

from selfwright_bot.containers import lanes
from selfwright_workers.sandboxes.layout import MEMORY_BYTES, PROCESSES
from tests.support.in_process import bot_in_process, settings_for

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Counts what can start, a little past the limit at most, and takes it all down again.
PROBE = f"""
import threading
end, started = threading.Event(), 0
threading.stack_size(65536)
try:
    while started < {PROCESSES + 30}:
        threading.Thread(target=end.wait, daemon=True).start()
        started += 1
finally:
    print("started", started)"""


def python(source):
    return f"python3 -c {shlex.quote(source)}"


async def bash(link, who, command, **more):
    return await link.call("bash", {"command": command, **more}, who)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def link(tmp_path_factory, sandbox_kind):
    """No load is put on a container that has not shown its limits."""
    async with bot_in_process(settings_for(tmp_path_factory.mktemp("s"), sandbox_kind)) as bot:
        link = await bot.wake()
        if sandbox_kind == "docker":
            files = "pids.max pids/pids.max memory.max memory/memory.limit_in_bytes"
            limits = f"cd /sys/fs/cgroup; cat {files} 2>&-; :"
        else:
            limits = "ulimit -u; echo $(($(ulimit -d) * 1024))"
        assert (await bash(link, "0", limits)).text.split() == [str(PROCESSES), str(MEMORY_BYTES)]
        # With the runner stopped, only the kernel can refuse.
        probe = await bash(link, "0", f"kill -STOP $PPID; {python(PROBE)}; kill -CONT $PPID")
        assert int(probe.text.partition("started ")[2].split()[0]) < PROCESSES
        yield link


@asynccontextmanager
async def bystander(link, megabytes=1):
    """Its command runs throughout, and so does one that it left behind."""
    await bash(link, "b", "rm -f up gate; mkfifo up gate; sleep 600 & echo $! > left")
    holds = f"x = b'x' * {megabytes} * 2**20; open('up', 'w'); open('gate').read(); print('whole')"
    running = asyncio.create_task(bash(link, "b", python(holds)))
    await bash(link, "b", "cat up")
    yield
    after = await bash(link, "c", "kill $(cat left) && : > gate && echo next")
    assert (after.text, (await running).text) == ("next\n", "whole\n")


async def test_two_hundred_commands_wait_their_turn_and_all_succeed(link):
    async def last_in_line():
        """It waits for longer than its timeout, and then still gets all of that."""
        times, endless = [], {"command": "sleep 600", "timeout": 2}
        result = await link.call("bash", endless, "z", lambda _: times.append(time.monotonic()))
        queued, began = times
        assert began - queued > 2 and time.monotonic() - began >= 2
        assert "Timed out after 2 s" in result.text

    waits = []
    given = [{"command": f"sleep 1; echo {number}"} for number in range(200)]
    *results, _ = await asyncio.gather(
        *(link.call("bash", each, str(who), waits.append) for who, each in enumerate(given)),
        last_in_line(),
    )
    assert [each.text for each in results] == [f"{number}\n" for number in range(200)]
    assert waits.count(True) == waits.count(False) == 200 - lanes.MOST_COMMANDS


async def test_long_commands_hold_up_no_short_ones_and_no_command_holds_up_a_file(link):
    def sleepers(timeout):
        return [
            asyncio.create_task(bash(link, "s", "sleep 600", timeout=timeout)) for _ in range(60)
        ]

    long = sleepers(3600)
    await asyncio.sleep(0)
    assert (await bash(link, "a", "echo quick | tee note")).text == "quick\n"
    short = sleepers(120)
    await asyncio.sleep(0)
    assert "quick" in (await link.call("read_file", {"path": "note"}, "a")).text
    assert not any(each.done() for each in long + short)
    for each in long + short:
        each.cancel()
    assert (await bash(link, "a", "while pgrep -x sleep; do :; done >&-; echo free")).text


async def test_commands_yield_to_the_runner_but_not_to_the_rest_of_the_machine(link, sandbox_kind):
    shown = await bash(link, "a", "nice; cut -d ' ' -f 19 /proc/$PPID/stat")
    command, runner = map(int, shown.text.split())
    assert command == (19 if sandbox_kind == "docker" else runner) and runner < 19


FLOODS = {
    "plain": "for i in $(seq 600); do sleep 600 & done; wait",
    "hidden": "for i in $(seq 600); do (env -i setsid sleep 600 &); done; sleep 600",
    "bomb": "f() { f | f & }; f 2>&-; read -t 600 <> <(:)",
    "spinning bomb": python("import os\nwhile True:\n  try: os.fork()\n  except OSError: pass"),
    "threads": python(
        "import threading, time\nthreading.stack_size(65536)\nfor _ in range(600):\n"
        "  try: threading.Thread(target=time.sleep, args=[600]).start()\n"
        "  except RuntimeError: pass"
    ),
}


@pytest.mark.parametrize("flood", FLOODS)
async def test_too_many_processes_cost_their_own_conversation_alone(link, flood):
    async with bystander(link):
        result = await bash(link, flood, FLOODS[flood])
        assert result.is_error and "This conversation had the most" in result.text
        assert "limit on processes" in result.text and "memory" not in result.text
    gone = "until (($(echo /proc/[0-9]*/task/* | wc -w) < 50)); do sleep 0.05; done; echo gone"
    assert (await bash(link, "c", gone)).text == "gone\n"


async def test_a_flood_that_was_left_running_is_ended_and_told_at_the_next_command(link):
    async with bystander(link):
        flood = "read < go; for i in $(seq 600); do sleep 600 & done; wait"
        await bash(link, "a", f"mkfifo go alive; ({flood}) 3> alive &")
        assert not (await bash(link, "c", "exec 3< alive; echo > go; cat <&3")).is_error
    assert "Earlier: The container reached" in (await bash(link, "a", "echo again")).text
    assert (await bash(link, "a", "echo again")).text == "again\n"


async def test_one_process_that_takes_all_memory_is_told_so(link):
    async with bystander(link):
        result = await bash(link, "a", python(f"b'x' * {MEMORY_BYTES + 2**26}"))
        assert "limit on memory" in result.text or "running out of memory" in result.text


async def test_many_small_hogs_and_full_scratch_spare_a_larger_process(link, sandbox_kind):
    if sandbox_kind == "local":
        pytest.skip("the local sandbox limits memory for each process")
    hog = python("import time; x = b'x' * 60 * 2**20; time.sleep(600)")
    hogs = f"for i in $(seq 35); do (env -i setsid {hog} &); done; sleep 600"
    async with bystander(link, megabytes=300):
        result = await bash(link, "a", f"head -c 400M /dev/zero > /tmp/large; {hogs}")
        assert "limit on memory" in result.text and "shared memory took 400" in result.text
    await bash(link, "a", "rm /tmp/large")
