"""While a registry is slow, all else goes on, and what is withdrawn is really ended."""

import asyncio

from selfwright_bot.changes import applying, pipeline
from selfwright_bot.changes.trials import trial
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.change import Findings, State
from selfwright_bot.domain.edits import towards
from selfwright_bot.domain.events import AgentKeepsCrashing
from selfwright_bot.domain.transitions import Preapproved
from selfwright_bot.jobs.client import JobClient
from selfwright_workers.jobs import Build
from selfwright_workers.revision import Host, Package
from tests.installation import Installation
from tests.support.data_folder import prune
from tests.support.in_process import ADMIN, bot_in_process, settings_for
from tests.support.processes import until
from tests.support.slow_registry import hung_up, slow_registry


async def reaches(bot, id, state):
    await until(lambda: bot.change(id).state is state)
    await bot.bot.tasks.wait(("change", id))


async def make_live(bot, id):
    await reaches(bot, id, State.AWAITING)
    bot.tap(id)
    await reaches(bot, id, State.LIVE)
    return id


def ask_for_host(bot, name):
    host = Host(name=name)
    return bot.bot.changes.requests.ask(MAIN, bot.asker, {host.key: host}, "").id


async def test_nothing_waits_behind_a_slow_trial_and_a_withdrawn_one_ends(
    tmp_path, sandbox_kind, monkeypatch
):
    installation, run, builds = Installation(tmp_path, sandbox_kind), JobClient.run, []

    async def noting_builds(self, job, progress=None):
        builds.extend([job] if isinstance(job, Build) else [])
        return await run(self, job, progress)

    monkeypatch.setattr(JobClient, "run", noting_builds)
    monkeypatch.setattr(trial, "MOST_TRIALS", 2)
    async with (
        slow_registry(monkeypatch) as registry,
        bot_in_process(settings_for(installation.home, sandbox_kind)) as bot,
    ):
        slow, downloads = [bot.install(pip=["cowsay"])], [await registry.download()]
        first = await make_live(bot, bot.install(npm=["ms@2.1.3"]))
        await make_live(bot, ask_for_host(bot, "one.example"))
        before = bot.live
        last = await make_live(bot, ask_for_host(bot, "two.example"))

        slow.append(bot.install(pip=["six"]))  # Now no place for a trial is left.
        downloads.append(await registry.download())
        builds.clear()
        await reaches(bot, undo := bot.undo(), State.LIVE)
        assert bot.live == before and bot.change(last).state is State.UNDONE
        await reaches(bot, redo := bot.undo(undo), State.LIVE)
        assert "host two.example" in bot.installed and not builds

        await reaches(bot, bot.undo(first), State.LIVE)  # No revision was ever like this one.
        assert bot.installed == {"host one.example", "host two.example"} and builds
        assert bot.change(redo).state is State.LIVE

        queued = ask_for_host(bot, "three.example")
        assert not any(download.done() for download in downloads)
        bot.bot.changes.requests.withdraw(slow[0], " by the agent")
        await hung_up(downloads[0])
        await make_live(bot, queued)

        builds.clear()
        bot.bot.changes.listeners[AgentKeepsCrashing](AgentKeepsCrashing(MAIN, "It crashed."))
        await reaches(bot, queued, State.ROLLED_BACK)
        assert not builds and not downloads[1].done()
        bot.bot.changes.requests.withdraw(slow[1], " by the agent")
        await hung_up(downloads[1])
        await until(lambda: not list(installation.home.glob("cache/*/drafts/*")))
    prune(installation)


async def test_an_approved_change_with_a_slow_build_is_overtaken_and_given_up(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(applying, "_TURN_SECONDS", 0.1)
    async with (
        slow_registry(monkeypatch) as registry,
        bot_in_process(settings_for(tmp_path, "local")) as bot,
    ):
        first = await make_live(bot, ask_for_host(bot, "one.example"))
        six = Package.parse("pip", "six==1.16.0")
        edits = towards(bot.live.content, {six.key: six})
        slow = bot.bot.changes.requests.open(
            MAIN, edits, [bot.asker], "", Preapproved(ADMIN), findings=Findings()
        ).id
        download = await registry.download()
        await reaches(bot, bot.undo(first), State.LIVE)
        await make_live(bot, ask_for_host(bot, "two.example"))
        assert bot.installed == {"host two.example"} and not download.done()

        monkeypatch.setattr(pipeline, "PATIENCE_SECONDS", 0)
        bot.bot.tasks.cancel(("change", slow))
        await asyncio.gather(hung_up(download), bot.settled())
        bot.bot.reconcile()
        await reaches(bot, slow, State.FAILED)
        assert "for a day" in bot.change(slow).outcome
