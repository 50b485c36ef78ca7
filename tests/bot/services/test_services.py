import asyncio
import os
import signal
import sys
from pathlib import Path

import pytest
from redis import Redis

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.services import running_services
from selfwright_bot.services.child import LOG_BYTES, kept_running
from selfwright_workers.jobs import ContainerList, ListContainers
from tests.support.processes import children, descendants, ended, parent, until

BOT = """
import asyncio, signal
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.services import running_services
from selfwright_bot.base.settings import load_settings
from selfwright_workers.jobs import ListContainers

async def main():
    signal.signal(signal.SIGINT, lambda *_: None)
    settings = load_settings()
    async with running_services(settings) as url:
        await JobClient(url, settings.folders).run(ListContainers(sandbox="docker"))

asyncio.run(main())
"""


async def survey(url, settings):
    jobs = JobClient(url, settings.folders)
    try:
        return await jobs.run(ListContainers(sandbox="local"))
    finally:
        await jobs.close()


async def refusal(settings):
    with pytest.raises(CannotStart) as caught:
        async with running_services(settings):
            pass
    return str(caught.value)


async def test_services_are_private_come_back_when_killed_and_stop_at_the_end(settings):
    others = set(descendants(os.getpid()))
    async with running_services(settings) as url:
        with Redis.from_url(url) as redis:
            assert redis.config_get("port") == {"port": "0"}
        for path in (settings.home, settings.folders.runtime / "redis.sock"):
            assert path.stat().st_mode & 0o077 == 0
        assert await survey(url, settings) == ContainerList(containers=())
        redis_and_workers = set(children(os.getpid())) - others
        assert len(redis_and_workers) == 2
        for pid in redis_and_workers:
            os.kill(pid, signal.SIGKILL)
        assert await survey(url, settings) == ContainerList(containers=())
        ours = set(descendants(os.getpid())) - others
    await ended(ours)


async def test_children_get_no_keys_miss_a_ctrl_c_and_die_with_the_bot(
    settings, stalled, short_folder
):
    (short_folder / ".env").write_text("SLACK_BOT_TOKEN=xoxb-secret\n")
    given = {"SELFWRIGHT_HOME": str(settings.home), "ANTHROPIC_API_KEY": "sk-secret"}
    bot = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", BOT),
        env=given | {"no_proxy": "a.test"} | {n: os.environ[n] for n in ("PATH", "DOCKER_HOST")},
        cwd=short_folder,
        start_new_session=True,
    )
    try:
        job = await stalled.caller()
        everyone = descendants(bot.pid)
        environment = Path(f"/proc/{job}/environ").read_text()
        assert "no_proxy=a.test" in environment
        assert "secret" not in environment
        assert parent(job) in everyone
        assert bot.pid not in map(os.getsid, everyone)
    finally:
        bot.kill()
        await bot.wait()
    await ended(everyone)
    async with running_services(settings) as url:
        assert await survey(url, settings) == ContainerList(containers=())


async def test_a_second_bot_needs_another_folder_and_may_share_the_redis(settings, short_folder):
    others = set(children(os.getpid()))
    async with running_services(settings) as url:
        assert f"Another Selfwright (process {os.getpid()})" in await refusal(settings)
        async with running_services(Settings(home=short_folder / "b", redis_url=url)) as shared:
            assert shared == url
            assert len(set(children(os.getpid())) - others) == 2


async def test_an_outside_redis_that_does_not_answer_stops_the_start(short_folder):
    url = f"unix://:secret@{short_folder}/none.sock"
    said = await refusal(Settings(home=short_folder / "home", redis_url=url))
    assert "REDIS_URL" in said
    assert "secret" not in said


async def test_a_folder_that_is_someone_elses_is_refused(settings, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert "belongs to another user" in await refusal(settings)


async def test_a_file_in_place_of_the_data_folder_is_refused(settings):
    settings.home.write_text("")
    assert "Set SELFWRIGHT_HOME" in await refusal(settings)


async def test_a_log_keeps_the_newest_output_within_its_bounds(tmp_path):
    log = tmp_path / "noisy.log"
    noisy = f"head -c {4 * LOG_BYTES} /dev/zero; echo end; touch {tmp_path}/done; exec sleep 600"
    async with kept_running(["sh", "-c", noisy], {}, log):
        await until((tmp_path / "done").exists)
    assert log.read_bytes().endswith(b"end\n")
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 2 * LOG_BYTES
