"""A switch disturbs nobody, and what it takes away is gone at once."""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from selfwright_bot.containers import pool
from selfwright_bot.containers.frames import CutShort, Interrupted
from selfwright_bot.containers.waking import MOST_CRASHES
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.domain.change import State
from selfwright_workers.folders import Folders
from selfwright_workers.revision import Host, Server
from tests.installation import Installation
from tests.support.data_folder import prune
from tests.support.in_process import bot_in_process, settings_for
from tests.support.processes import until

TEAM, PRIVATE = Space(MAIN), Space(MAIN, "telegram:2")
SERVER = (Path(__file__).parents[1] / "changes/little_server.py").read_text()


async def run(bot, space, command, **more):
    async with bot.bot.supervisor.link(space) as link:
        return await link.call("bash", {"command": command, **more}, "1")


@asynccontextmanager
async def long_command(bot, home, space, before=""):
    """It runs until the block ends."""
    await run(bot, space, "rm -f gate; mkfifo gate")
    command = asyncio.create_task(
        run(bot, space, f"{before}\ncat gate; echo finished", timeout=600)
    )
    gate = Folders(home).workspace(MAIN, space.folder) / "gate"
    writer = await asyncio.to_thread(os.open, gate, os.O_WRONLY)
    try:
        yield command
    finally:
        os.close(writer)


async def live(bot, id):
    await bot.bot.tasks.wait(("change", id))
    if bot.change(id).state is State.AWAITING:
        bot.tap(id)
    await until(lambda: bot.change(id).state is not State.APPLYING)
    assert bot.change(id).state is State.LIVE, bot.change(id).outcome


async def change(bot, wanted):
    await live(bot, bot.bot.changes.requests.ask(MAIN, bot.asker, wanted, "").id)


async def test_commands_outlive_five_changes_and_their_containers_then_stop(tmp_path, sandbox_kind):
    installation = Installation(tmp_path, sandbox_kind)
    home = installation.home
    async with bot_in_process(settings_for(home, sandbox_kind)) as bot:
        async with long_command(bot, home, TEAM) as one, long_command(bot, home, PRIVATE) as other:
            for version in range(5):
                await live(bot, bot.install(npm=[f"isarray@2.0.{version}"]))
            await bot.settled()  # The old image has met a clean-up.
            version = "node -p 'require(\"isarray/package.json\").version'"
            assert [(await run(bot, each, version)).text for each in (TEAM, PRIVATE)] == [
                "2.0.4\n"
            ] * 2
            assert len(installation.sandbox.list_containers()) == 4
        assert [(await each).text for each in (one, other)] == ["finished\n"] * 2
        await bot.settled()
        assert len(installation.sandbox.list_containers()) == 2
    prune(installation)


async def test_an_undo_is_live_at_once_and_tells_what_it_cuts_short_why(tmp_path, monkeypatch):
    async with bot_in_process(settings_for(tmp_path, "local")) as bot:
        async with long_command(bot, tmp_path, PRIVATE) as earlier:
            await live(bot, bot.install(npm=["ms@2.1.3"]))
            async with long_command(bot, tmp_path, TEAM) as with_it:
                monkeypatch.setattr(pool, "_GRACE_SECONDS", 0.5)
                await live(bot, bot.undo())
                assert isinstance(result := await with_it, CutShort)
                assert "since an admin's change took away npm ms" in result.text
        assert (await earlier).text == "finished\n"  # It never had the package.


@pytest.fixture
async def echoes():
    async def echo(reader, writer):
        while line := await reader.readline():
            writer.write(line)
        writer.close()

    servers = [await asyncio.start_server(echo, "127.0.0.2") for _ in range(2)]
    yield [Host(name=f"127.0.0.2:{s.sockets[0].getsockname()[1]}", private=True) for s in servers]
    for server in servers:
        server.close()


async def test_a_host_restarts_nothing_and_its_removal_closes_its_connections_only(
    tmp_path, echoes
):
    async def tunnel(host):
        name = bot.bot.supervisor.pool.current[PRIVATE].container.instance
        reader, writer = await asyncio.open_unix_connection(
            Folders(tmp_path).link(name) / "proxy.sock"
        )
        writer.write(f"CONNECT {host.name} HTTP/1.1\r\nHost: {host.name}\r\n\r\n".encode())
        return (await reader.readuntil(b"\r\n\r\n")).split()[1], reader, writer

    kept, removed = echoes
    async with bot_in_process(settings_for(tmp_path, "local")) as bot:
        await run(bot, PRIVATE, "touch /tmp/same")
        assert (await tunnel(kept))[0] == b"403"
        await change(bot, {host.key: host for host in echoes})
        (status, reader, writer), (_, closed, _) = await tunnel(kept), await tunnel(removed)
        assert status == b"200"

        await change(bot, {removed.key: None})
        assert await closed.read() == b""
        writer.write(b"still here\n")
        assert await reader.readline() == b"still here\n"
        assert (await tunnel(removed))[0] == b"403"
        assert (await run(bot, PRIVATE, "ls /tmp")).text == "same\n"
        assert list(bot.bot.supervisor.pool.current) == [PRIVATE]


async def test_a_removed_server_stops_at_once_in_a_container_that_is_still_at_work(tmp_path):
    server = Server(name="crm", command="python3", args=("-c", SERVER, "crm"))
    async with bot_in_process(settings_for(tmp_path, "local")) as bot:
        Installation.sdk_shelf.lend(tmp_path / "cache/local")
        await change(bot, {server.key: server})
        async with long_command(bot, tmp_path, PRIVATE) as command:
            async with bot.bot.supervisor.link(PRIVATE) as old:
                assert [each.status for each in await old.started(["crm"])] == ["connected"]
            await change(bot, {server.key: None})
            await until(lambda: not old.state.servers)
            assert "no tool named" in (await old.call("mcp__crm__env", {}, "1")).text
        assert (await command).text == "finished\n"


async def test_one_persons_crashes_roll_back_nothing_for_the_others(tmp_path):
    async def crash(space):
        assert isinstance(await run(bot, space, "kill -SEGV $PPID; sleep 60"), Interrupted)
        await bot.settled()

    async with bot_in_process(settings_for(tmp_path, "local")) as bot:
        await live(bot, id := bot.install(npm=["ms@2.1.3"]))
        await run(bot, other := Space(MAIN, "telegram:3"), "true")
        for _ in range(MOST_CRASHES):
            await crash(PRIVATE)
        assert bot.change(id).state is State.LIVE

        await crash(other)
        await crash(PRIVATE)
        assert bot.change(id).state is State.ROLLED_BACK
