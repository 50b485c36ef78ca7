"""Troubles that the fault run leaves out: a shutdown, a full disk, a freeze, a long outage."""

import asyncio
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress

import pytest

from selfwright_bot.containers.waking import MOST_CRASHES
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.domain.change import State
from selfwright_bot.jobs import client as jobs
from selfwright_bot.platforms.slack.adapter import Slack
from selfwright_bot.store.store import FILE_NAME
from selfwright_bot.turns.turn import MOST_INTERRUPTIONS
from selfwright_workers.jobs import Build, Start
from selfwright_workers.revision import Package
from selfwright_workers.wire import JobUpdate
from tests.standins.model import Held, call
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support.in_process import bot_in_process, settings_for
from tests.support.machine import Machine, eventually
from tests.support.processes import until


@pytest.fixture
def telegram():
    with TelegramStandIn() as stand_in:
        stand_in.admin, stand_in.member = stand_in.user("admin"), stand_in.user("member")
        yield stand_in


def serve(installation, telegram):
    people = {"SELFWRIGHT_ADMINS": telegram.admin.id, "SELFWRIGHT_USERS": telegram.member.id}
    machine = Machine(installation, [telegram])
    machine.bots.append(installation.serve(telegram, **people))
    return machine


def with_a_long_drain(installation):
    """The usual few seconds are too few for a turn on a busy machine."""
    code = "from selfwright_bot import cli; from selfwright_bot.app import bot; "
    code += "bot._DRAIN_SECONDS *= 15; cli.main()"
    python = installation.folder / "python"
    python.write_text(f'#!/bin/sh\nshift 2; exec "{sys.executable}" -c "{code}" "$@"\n')
    python.chmod(0o755)
    installation.python = python
    return installation


def texts(telegram, user):
    return [each.text for each in telegram.shown(telegram.dm(user))]


def test_a_frozen_container_is_replaced_a_slow_turn_finishes_and_sigterm_drains(
    sandboxed, model, telegram
):
    admin, member = telegram.admin, telegram.member
    machine = serve(with_a_long_drain(sandboxed), telegram)
    model.on("think hard", slow := Held(call("bash", command="echo thawed")))
    telegram.say(admin, telegram.dm(admin), "think hard")
    assert slow.reached.wait(420)
    [frozen] = sandboxed.sandbox.list_containers()
    assert machine.signal_containers(signal.SIGSTOP)

    model.on("try it", call("bash", command="echo ran"))
    telegram.say(member, telegram.dm(member), "try it")
    telegram.sees(telegram.dm(member), "Interrupted, outcome unknown", 120)
    telegram.say(member, telegram.dm(member), "try it again")
    telegram.sees(telegram.dm(member), "Result: ran")
    [fresh] = sandboxed.sandbox.list_containers()
    assert fresh.boot != frozen.boot

    machine.family()
    machine.bot.popen.send_signal(signal.SIGTERM)
    assert eventually(lambda: not telegram.polling)
    slow.release()
    assert machine.bot.finish() == 0
    assert "Result: thawed" in texts(telegram, admin)[-1]
    assert eventually(lambda: not machine.survivors()) and not machine.containers()


@pytest.fixture
def small_home(tmp_path):
    """Whether the data folder is a file system of its own, which takes root to mount."""
    (home := tmp_path / "home").mkdir(mode=0o700)
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m,mode=700", "tmpfs", home]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    yield mounted
    if mounted:
        subprocess.run(["umount", "--lazy", home], check=True)


@contextmanager
def full_disk(machine, is_small):
    home, bot = machine.folders.home, machine.bot.popen.pid
    if not is_small:
        limits = resource.prlimit(bot, resource.RLIMIT_FSIZE)
        resource.prlimit(bot, resource.RLIMIT_FSIZE, (0, limits[1]))
        yield
        resource.prlimit(bot, resource.RLIMIT_FSIZE, limits)
        return
    with closing(sqlite3.connect(home / FILE_NAME)) as store:
        store.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # Or its log has room to write over.
    with (home / "filler").open("wb", buffering=0) as filler, suppress(OSError):
        while True:
            filler.write(bytes(2**20))
    yield
    (home / "filler").unlink()


def test_a_full_disk_is_reported_loses_nothing_and_work_goes_on(
    small_home, selfwright, model, telegram
):
    admin, member = telegram.admin, telegram.member
    machine = serve(selfwright, telegram)
    telegram.say(admin, telegram.dm(admin), "/install npm ms@2.1.3")
    card = telegram.sees(telegram.dm(admin), "Waiting for an admin")

    # The disk fills with a reply unsent, a model call open, and a change waiting for a worker.
    model.on("think hard", slow := Held("Thought."))
    telegram.say(admin, telegram.dm(admin), "think hard")
    assert slow.reached.wait(60)
    workers = machine.workers()[1]
    for worker in workers:
        worker.signal(signal.SIGSTOP)
    assert telegram.tap(admin, card, "Approve") == "Approved."
    telegram.sees(telegram.dm(admin), "Applying")
    telegram.fail("outage", 1000)
    telegram.say(member, telegram.dm(member), "/help")
    assert eventually(lambda: stored(selfwright, "SELECT 1 FROM posts WHERE body LIKE '%/undo%'"))
    with full_disk(machine, small_home):
        telegram.fail("outage", 0)
        for worker in workers:
            worker.signal(signal.SIGCONT)
        slow.release()
        telegram.sees(telegram.dm(admin), "The disk is full")
        machine.bot.prints("The disk is full")
        telegram.sees(telegram.dm(member), "/undo")
        asked = len(model.requests)
        telegram.say(member, telegram.dm(member), "anyone there")
        for _ in range(3):  # The bot waits longer after each, so this spans several of its checks.
            telegram.fail("poll")
            telegram.wait_for(lambda: not telegram.failures["poll"])
        assert len(model.requests) == asked

    telegram.sees(telegram.dm(member), "anyone there")
    telegram.sees(telegram.dm(admin), "Thought.")
    telegram.sees(telegram.dm(admin), "Live.")
    assert machine.bot.stop() == 0
    assert sum("/undo" in text for text in texts(telegram, member)) == 1
    assert sum("The disk is full" in text for text in texts(telegram, admin)) == 1
    assert "Traceback" not in machine.bot.output
    assert stored(selfwright, "PRAGMA integrity_check") == [("ok",)]
    assert "intact" in selfwright.run("audit", "verify")


def stored(installation, sql):
    with closing(sqlite3.connect(installation.home / FILE_NAME)) as store, store:
        return store.execute(sql).fetchall()


async def test_no_outage_or_kill_from_outside_is_held_against_a_change(selfwright, monkeypatch):
    send, faults = jobs.JobClient._send, {}

    async def send_with_faults(self, job, progress):
        if faults.get(type(job)):
            return JobUpdate(kind=faults[type(job)].pop(), text="Made to fail.")
        return await send(self, job, progress)

    async def at_rest():
        await bot.settled()
        bot.bot.reconcile()
        await bot.settled()
        return bot.change(id).state

    monkeypatch.setattr(jobs.JobClient, "_send", send_with_faults)
    monkeypatch.setattr(jobs, "ENGINE_SECONDS", 0)
    async with bot_in_process(settings_for(selfwright.home, "local")) as bot:
        faults[Build] = ["no engine"]
        id = bot.install(npm=["ms@2.1.3"])
        assert await at_rest() is State.AWAITING

        faults[Start] = ["no engine"] * 8
        bot.tap(id)
        while faults[Start]:
            await at_rest()
        assert await at_rest() is State.LIVE

        def link():
            running = bot.bot.supervisor.pool.current.get(Space(MAIN))
            return running and running.container.link

        machine = Machine(selfwright, [])
        for _ in range(MOST_CRASHES):
            old = link()
            assert await asyncio.to_thread(machine.signal_containers)
            await until(lambda old=old: link() not in (None, old))
        assert await at_rest() is State.LIVE

        faults[Start] = ["failed"]
        bot.undo()
        assert await at_rest() is State.UNDONE


async def test_a_version_that_nobody_approved_is_on_record(selfwright):
    """The store is edited so that a rebuild, and then an undo, end at another version."""
    async with bot_in_process(settings_for(selfwright.home, "local")) as bot:
        content = bot.live.content.model_copy(update={"packages": (Package.parse("npm", "ms"),)})
        bot.store.agents.make_live(MAIN, bot.store.agents.add_revision(content, None).id)
        await bot.bot.images.built(MAIN, print)
        assert [entry.action for entry in bot.store.audit.entries()] == ["rebuilt"]

        id = bot.install(npm=["ms@2.1.2"])
        await bot.settled()
        bot.tap(id)
        await bot.settled()
        change = bot.change(id)
        applied = [
            edit.model_copy(update={"before": Package.parse("npm", "ms@2.1.1")})
            for edit in change.applied
        ]
        bot.store.changes.save(change.model_copy(update={"applied": applied}))
        bot.undo()
        await bot.settled()
        assert bot.change(id).outcome.endswith("New in it: npm ms@2.1.1.")


def test_what_could_not_be_done_is_never_passed_over_in_silence(selfwright, model, telegram):
    admin, member = telegram.admin, telegram.member
    dm = telegram.dm(member)
    admin_chat = telegram.chats[admin.id.removeprefix("telegram:")]
    admin_chat.removed = True
    telegram.fail("poll", 2)  # The start outlasts this.
    bot = serve(selfwright, telegram).bot
    telegram.say(member, dm, "/install npm ms@2.1.3")
    bot.prints("Could not post in")
    admin_chat.removed = False
    telegram.say(admin, telegram.dm(admin), "/start")
    assert telegram.sees(telegram.dm(admin), "The assistant wants npm ms").buttons

    telegram.say(member, dm, "hello")
    telegram.sees(dm, "You said")
    assert eventually(
        lambda: not stored(selfwright, "SELECT 1 FROM conversations WHERE cause > ''")
    )
    (selfwright.workspace / "instructions.prepend.md").write_text("Speak in rhyme.\n")
    stored(selfwright, f"UPDATE conversations SET interruptions = {MOST_INTERRUPTIONS}")
    telegram.say(member, dm, "read this", files=[("heavy.txt", b"heavy")])
    assert "Speak in rhyme." in telegram.sees(dm, "or a background process").text
    telegram.sees(dm, "so they are set aside")
    telegram.sees(dm, "read this")
    assert not list(selfwright.workspace.rglob("heavy.txt"))

    def kept():
        return sum("Your message is kept" in text for text in texts(telegram, member))

    stored(selfwright, "UPDATE spending SET dollars = 1000")
    for count in (1, 2):
        telegram.say(member, dm, "/new")
        telegram.say(member, dm, "anyone there")
        telegram.wait_for(lambda count=count: kept() == count)


@pytest.mark.slow
async def test_a_start_outlasts_a_passing_outage_of_slack():
    with SlackStandIn() as slack:
        slack.sockets.accepting = False
        adapter = Slack(*slack.settings.values())
        connecting = asyncio.create_task(adapter.connect())
        await until(lambda: slack.calls["auth.test"] > 1)
        slack.recover()
        await connecting
        await adapter.close()
