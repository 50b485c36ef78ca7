import asyncio
import os
import signal
import sys
from contextlib import asynccontextmanager, closing
from pathlib import Path
from urllib.parse import urlsplit

import docker
import pytest
import rq
from redis import Redis

from selfwright_bot.jobs import client as jobs_module
from selfwright_bot.jobs import pending
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.jobs.pending import MOST_DEATHS
from selfwright_bot.services.data_folder import lock_data_folder
from selfwright_bot.services.running import private_redis
from selfwright_workers import wire
from selfwright_workers.folders import Folders, agent_owner
from selfwright_workers.jobs import (
    Build,
    ChosenSandbox,
    ContainerList,
    Done,
    ImageMissing,
    Job,
    JobFailed,
    ListContainers,
    Probe,
    RemoteBuild,
    Start,
    Stop,
)
from selfwright_workers.pool import MOST_BUILDS
from selfwright_workers.revision import Package, Revision
from selfwright_workers.settings import WorkerSettings
from tests.support.processes import alive, children, descendants, ended, parent, until
from tests.support.slow_registry import hung_up, slow_registry

ENGINE = os.environ.get("DOCKER_HOST")
CONTAINER = Path(__file__).parents[3] / "container"
REVISION = Revision(files={"Dockerfile": (CONTAINER / "Dockerfile").read_text(), "src/main.py": ""})
BUILD = Build(sandbox="docker", revision=REVISION)
LIST = ListContainers(sandbox="local")
NOTHING = ContainerList(containers=())

pytestmark = pytest.mark.usefixtures("stalled")


class JobSystem:
    """A real Redis, and real workers for as long as a test asks for them."""

    def __init__(self, url, folders):
        self.url, self.folders = url, folders
        self.jobs = JobClient(url, folders)
        self.redis = Redis.from_url(url)
        name = wire.Keys(folders).queue(wire.CONTROL)
        self.control = rq.Queue(name, self.redis, serializer="json")

    @asynccontextmanager
    async def workers(self, **environment):
        environment |= {"REDIS_URL": self.url, "SELFWRIGHT_HOME": str(self.folders.home)}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "selfwright_workers", env=os.environ | environment
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()

    async def queued(self, job):
        before = len(self.control)
        task = asyncio.create_task(self.jobs.run(job))
        await until(lambda: len(self.control) > before)
        return task


@pytest.fixture
async def system(settings, monkeypatch):
    monkeypatch.setattr(jobs_module, "ENGINE_SECONDS", 0)
    with lock_data_folder(settings.folders):
        async with private_redis(settings.folders) as url:
            system = JobSystem(url, settings.folders)
            yield system
            await system.jobs.close()
            system.redis.close()


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_every_job_has_its_result_on_the_wire():
    declared = {
        job: typed.__pydantic_generic_metadata__["args"][0]
        for typed in Job.__subclasses__()
        for job in typed.__subclasses__()
    }
    assert declared == wire.RESULTS


async def test_many_jobs_at_once_each_get_their_own_answer_and_leave_nothing(system):
    asked = [LIST, Stop(sandbox="local", name="main")] * 10
    async with system.workers():
        assert await asyncio.gather(*map(system.jobs.run, asked)) == [NOTHING, Done()] * 10
        await until(lambda: not system.redis.keys("rq:job:*"))
    for key in (key for key in system.redis.keys("selfwright:*") if b":worker:" not in key):
        # A heartbeat can follow the answer, if the job's process is slow to end.
        assert b":replies:" in key and system.redis.ttl(key) > 0
        left = map(wire.JobUpdate.model_validate_json, system.redis.lrange(key, 0, -1))
        assert {update.kind for update in left} == {"alive"}


async def test_a_missing_image_is_raised_as_such(system):
    start = Start(sandbox="local", name="main", boot="b1", revision=REVISION, image="0" * 16)
    async with system.workers():
        with pytest.raises(ImageMissing):
            await system.jobs.run(start)


async def test_auto_falls_back_to_local_and_gives_both_reasons_if_that_fails(
    system, stalled, tmp_path
):
    stalled.hang_up()
    async with system.workers():
        assert await system.jobs.run(Probe(wanted="auto")) == ChosenSandbox(sandbox="local")
        with pytest.raises(JobFailed, match="Docker"):
            await system.jobs.run(Probe(wanted="docker"))
    (tmp_path / "bwrap").symlink_to("/bin/false")
    async with system.workers(PATH=f"{tmp_path}:{os.defpath}"):
        with pytest.raises(JobFailed, match=r"(?s)docker: .*local: .*bubblewrap"):
            await system.jobs.run(Probe(wanted="auto"))


async def test_a_build_holds_up_no_other_job_and_ends_with_sigterm(system, stalled):
    async with system.workers() as workers:
        build = asyncio.create_task(system.jobs.run(BUILD))
        await stalled.caller()
        assert await system.jobs.run(LIST) == NOTHING
        everyone = descendants(workers.pid)
        workers.terminate()
        assert await workers.wait() == 0
        await ended(everyone)
    await cancel(build)


async def test_a_build_reports_progress_and_its_programs_end_with_the_workers(system):
    asked, said = asyncio.Queue(), []
    index = await asyncio.start_server(lambda _, writer: asked.put_nowait(writer), "127.0.0.1", 0)
    url = f"http://127.0.0.1:{index.sockets[0].getsockname()[1]}/"
    revision = REVISION.model_copy(update={"packages": (Package(manager="pip", name="cowsay"),)})
    async with index, system.workers(PIP_INDEX_URL=url, PIP_CONFIG_FILE=os.devnull) as workers:
        job = Build(sandbox="local", revision=revision)
        build = asyncio.create_task(system.jobs.run(job, said.append))
        with closing(await asyncio.wait_for(asked.get(), 120)):
            everyone = descendants(workers.pid)
            workers.kill()
            await ended(everyone)
    assert len(everyone) > 3  # Two workers, the job's child, and pip.
    assert any("cowsay" in line for line in said)
    await cancel(build)


async def test_a_running_job_outlasts_a_restart_of_redis(system, stalled):
    async with system.workers():
        build = asyncio.create_task(system.jobs.run(BUILD))
        child = await stalled.caller()
        redis = system.redis.info()["process_id"]
        os.kill(redis, signal.SIGKILL)
        await ended([redis])
        assert await system.jobs.run(LIST) == NOTHING
        assert alive(child)
        stalled.hang_up()
        with pytest.raises(JobFailed, match="Docker"):
            await build


async def test_a_job_is_run_again_when_its_worker_and_child_are_killed(system, stalled):
    said = []
    async with system.workers():
        build = asyncio.create_task(system.jobs.run(BUILD, said.append))
        child = await stalled.caller()
        os.kill(worker := parent(child), signal.SIGSTOP)  # So that it reports nothing.
        os.kill(child, signal.SIGKILL)
        os.kill(worker, signal.SIGKILL)
        assert await stalled.caller() != child
        await cancel(build)
    assert any("queued again" in line for line in said)


async def test_a_job_that_keeps_killing_its_worker_is_given_up(system, stalled):
    async with system.workers():
        build = asyncio.create_task(system.jobs.run(BUILD))
        for _ in range(MOST_DEATHS):
            os.kill(await stalled.caller(), signal.SIGKILL)
        with pytest.raises(JobFailed, match="died 3 times"):
            await build


async def test_a_wipe_loses_no_queued_job_and_repeats_no_running_one(system, stalled):
    said = []
    async with system.workers():
        build = asyncio.create_task(system.jobs.run(BUILD, said.append))
        await stalled.caller()
        blocker = asyncio.create_task(system.jobs.run(ListContainers(sandbox="docker")))
        blocking = await stalled.caller()
        await cancel(blocker)
        survey = await system.queued(LIST)
        system.redis.flushall()
        os.kill(blocking, signal.SIGKILL)
        assert await survey == NOTHING
        stalled.hang_up()
        with pytest.raises(JobFailed, match="Docker"):
            await build
    assert not any("queued again" in line for line in said)


async def test_with_no_worker_a_control_job_says_so_and_fails_and_a_build_waits(
    system, monkeypatch
):
    monkeypatch.setattr(pending, "PATIENCE_SECONDS", 5)
    said = []
    build = asyncio.create_task(system.jobs.run(BUILD, said.append))
    with pytest.raises(JobFailed, match="selfwright worker"):
        await system.jobs.run(LIST, said.append)
    await until(lambda: len(said) > 1)
    assert [line.split(".")[0] for line in said] == ["No worker is running"] * 2
    await cancel(build)


async def test_cancelling_withdraws_a_job_that_has_not_begun(system, stalled):
    await cancel(await system.queued(Stop(sandbox="docker", name="main")))
    assert len(system.control) == 0
    async with system.workers():
        assert await system.jobs.run(LIST) == NOTHING
    assert stalled.callers.empty()


async def test_a_stop_left_by_an_earlier_bot_does_not_run_after_a_newer_job(system, stalled):
    earlier = JobSystem(system.url, system.folders)
    stale = await earlier.queued(Stop(sandbox="docker", name="main"))
    [entry] = system.control.jobs
    newer = asyncio.create_task(system.jobs.run(Stop(sandbox="local", name="main")))
    with pytest.raises(JobFailed, match="newer job"):
        await stale
    await earlier.jobs.close()
    system.control.enqueue_job(entry)  # A dead bot withdraws nothing.
    async with system.workers():
        assert await newer == Done()
        assert await system.jobs.run(LIST) == NOTHING
    assert stalled.callers.empty()


async def test_two_data_folders_on_one_redis_keep_their_jobs_apart(system, short_folder):
    other = JobSystem(system.url, Folders(short_folder / "other"))
    waiting = await other.queued(LIST)
    async with system.workers():
        assert await system.jobs.run(LIST) == NOTHING
    assert len(other.control) == 1
    await cancel(waiting)
    await other.jobs.close()


async def test_a_worker_runs_nothing_that_an_entry_names(system, short_folder):
    witness = short_folder / "imported"
    (short_folder / "foreign.py").write_text(f"open({str(witness)!r}, 'w')\nrun = print\n")
    callbacks = {"on_success": rq.Callback("foreign.run"), "on_failure": rq.Callback("foreign.run")}
    envelope = wire.JobEnvelope(id="t", kind="foreign.run", body="{}")
    system.control.enqueue_call("foreign.run", **callbacks)
    system.control.enqueue_call("foreign.run", kwargs=envelope.model_dump(), **callbacks)
    rq.Queue(system.control.name, system.redis).enqueue_call("foreign.run")  # As a pickle.
    async with system.workers(PYTHONPATH=str(short_folder)):
        assert await system.jobs.run(LIST) == NOTHING
    assert not witness.exists()
    assert b"no job called" in system.redis.lpop(wire.Keys(system.folders).updates(envelope))


def build_of(sandbox, manager):
    packages = (Package(manager=manager, name="cowsay"),)
    return Build(sandbox=sandbox, revision=REVISION.model_copy(update={"packages": packages}))


async def test_builds_run_side_by_side_up_to_a_bound_and_leave_no_worker_behind(system, stalled):
    async with system.workers() as workers:
        unlike = [Revision(files={"Dockerfile": f"# {n}"}) for n in range(MOST_BUILDS + 1)]
        asked = [Build(sandbox="docker", revision=each) for each in unlike]
        builds = [asyncio.create_task(system.jobs.run(each)) for each in asked]
        running = [await stalled.caller() for _ in range(MOST_BUILDS)]
        assert await system.jobs.run(LIST) == NOTHING
        assert len(children(workers.pid)) == 1 + MOST_BUILDS and stalled.callers.empty()
        await asyncio.gather(*map(cancel, builds))
        await ended(running)
        await until(lambda: len(descendants(workers.pid)) == 2)


async def test_a_withdrawn_build_ends_npm(system, monkeypatch):
    async with slow_registry(monkeypatch, "npm_config_registry") as registry, system.workers():
        build = asyncio.create_task(system.jobs.run(build_of("local", "npm")))
        download = await registry.download()
        await cancel(build)
        await hung_up(download)


@pytest.mark.skipif(not ENGINE, reason="it needs an engine: set DOCKER_HOST")
async def test_a_build_machine_removes_the_container_of_a_withdrawn_build(system, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", ENGINE)
    home = system.folders.cache / "orders"
    ours = {"label": f"selfwright.installation={Folders(home).installation}"}
    async with slow_registry(monkeypatch) as registry:
        address = urlsplit(os.environ["PIP_INDEX_URL"]).netloc  # It never gets as far as a push.
        with closing(docker.from_env()) as engine:
            order = RemoteBuild(
                registry=address,
                build=build_of("docker", "pip"),
                parent=None,
                base=None,
                base_image=WorkerSettings().base_image,
                architecture=engine.version()["Arch"],
                owner=agent_owner(),
            )
            async with system.workers(SELFWRIGHT_REGISTRY=address):
                build = asyncio.create_task(system.jobs.run(order))
                download = await registry.download()
                assert engine.api.containers(filters=ours)
                await cancel(build)
                await hung_up(download)
                await until(lambda: not engine.api.containers(all=True, filters=ours))
