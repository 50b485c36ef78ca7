"""What needs two taps in one instant, broken source, or an engine that fails on cue."""

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.domain.change import State
from selfwright_bot.jobs.client import JobClient
from selfwright_workers.jobs import JobFailed, Start
from selfwright_workers.revision import Package
from tests.installation import Installation
from tests.support.data_folder import prune
from tests.support.in_process import bot_in_process, settings_for

BROKEN = {"def run(:\n": "SyntaxError", "import feedparser\n": "No module named 'feedparser'"}


def listen_as_admin(bot):
    told = []
    bot.bot.outbox.tell_admins = lambda text, once="": told.append(text)
    return told


async def test_broken_source_is_caught_and_changes_approved_at_once_all_go_live(
    tmp_path, sandbox_kind
):
    installation = Installation(tmp_path, sandbox_kind)
    async with bot_in_process(settings_for(installation.home, sandbox_kind)) as bot:
        link, live = await bot.wake(), bot.live
        for source, error in BROKEN.items():
            files = live.content.files | {"src/tools/read_rss.py": source}
            broken = live.content.model_copy(update={"files": files})
            with pytest.raises(JobFailed, match=error) as failure:
                await bot.bot.changes.trials.run(broken, live, print, approved=False)
            assert "read_rss.py" in failure.value.lines
        assert bot.live == live
        assert "alive" in (await link.call("bash", {"command": "echo alive"}, "1")).text
        assert [container.name for container in installation.sandbox.list_containers()] == [MAIN]

        # Each brings is-number, in a version of its own.
        first, second = bot.install(npm=["is-odd@3.0.1"]), bot.install(npm=["to-regex-range@5.0.1"])
        rival = bot.install(npm=["is-odd@3.0.0"])
        await bot.settled()
        assert [bot.tap(id) for id in (first, second, rival)] == ["Approved."] * 3
        with pytest.raises(Refused, match="is being applied"):
            bot.undo()
        await bot.settled()
        assert bot.installed == {"npm is-odd 3.0.1", "npm to-regex-range 5.0.1"}
        assert [p.spec for p in bot.live.content.dependencies] == [
            "is-number@6.0.0",
            "is-number@7.0.0",
        ]
        assert bot.change(rival).state is State.FAILED
        assert "Another change has changed npm is-odd" in bot.change(rival).outcome
    prune(installation)


async def test_what_comes_along_is_what_was_approved_or_else_someone_is_told(tmp_path):
    def pretend(revision, **changes):
        """As if the registry had offered something else on that day."""
        return bot.store.agents.add_revision(revision.model_copy(update=changes), None).id

    async with bot_in_process(settings_for(tmp_path, "local")) as bot:
        old, unseen = bot.install(pip=["python-dateutil==2.8.2"]), bot.install(npm=["is-odd@3.0.1"])
        other = bot.install(npm=["ms@2.1.3"])
        await bot.settled()
        for id, brings in ((old, (Package.parse("pip", "six==1.15.0"),)), (unseen, ())):
            change = bot.change(id)
            tried = bot.store.agents.revision(change.candidate).content
            findings = change.findings.model_copy(update={"brings": brings})
            other_day = {"candidate": pretend(tried, dependencies=brings), "findings": findings}
            bot.store.changes.save(change.model_copy(update=other_day))
        for id in (other, old, unseen):
            bot.tap(id)
        await bot.settled()
        assert bot.installed == {"npm ms 2.1.3", "pip python-dateutil 2.8.2"}
        assert [package.spec for package in bot.live.content.dependencies] == ["six==1.15.0"]
        assert "npm is-number would differ" in bot.change(unseen).outcome

        told = listen_as_admin(bot)
        bot.store.agents.make_live(MAIN, pretend(bot.live.content, dependencies=()))
        await bot.bot.images.built(MAIN, print)
        assert len(told) == 1 and "New in it: pip six==" in told[0]


async def test_no_change_is_blamed_for_what_it_did_not_cause(tmp_path, monkeypatch):
    run = JobClient.run

    async def engine_down(self, job, progress=None):
        if isinstance(job, Start):
            raise JobFailed("Can't reach Docker.")
        return await run(self, job, progress)

    async def runner_dies(self, job, progress=None):
        return None if isinstance(job, Start) else await run(self, job, progress)

    async def wake_in_vain(times, cause):
        for _ in range(times):
            with pytest.raises(JobFailed, match=cause):
                await bot.wake()
            await bot.settled()

    async with bot_in_process(settings_for(tmp_path, "local")) as bot:
        id = bot.install(npm=["ms@2.1.3"])
        await bot.settled()
        bot.tap(id)
        await bot.settled()
        await bot.bot.supervisor.put_to_sleep([Space(MAIN)], "")

        told = listen_as_admin(bot)
        monkeypatch.setattr(JobClient, "run", engine_down)
        await wake_in_vain(5, "Can't reach Docker")
        assert len(bot.store.changes.recent(9)) == 1 and not told

        # The revision before it is no better, so it stays, and going back is tried only once.
        monkeypatch.setattr(JobClient, "run", runner_dies)
        await wake_in_vain(2, "container is gone")
        assert [each.state for each in bot.store.changes.recent(9)] == [State.LIVE, State.FAILED]
        assert "Rolling back change 1 failed." in told[-1]

        monkeypatch.undo()
        await bot.wake()
        assert bot.installed == {"npm ms 2.1.3"}
