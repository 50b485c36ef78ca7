"""Real workers, and an API server that answers only when a test has it do so."""

import asyncio
import json
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from selfwright_bot.jobs import client as jobs_module
from selfwright_bot.jobs.client import JobClient
from selfwright_bot.services.running import running_services
from selfwright_workers import wire
from selfwright_workers.jobs import (
    NODE_DOWN,
    Build,
    ListContainers,
    OpenVolume,
    Outage,
    PodAccess,
    VolumeName,
)
from selfwright_workers.revision import Revision

LIST = ListContainers(sandbox="kubernetes")
REGISTRY = "127.0.0.1:1"


@pytest.fixture
def requests():
    """Each is a future, for the test to put the answer in."""
    return asyncio.Queue()


@pytest.fixture
async def jobs(settings, requests, tmp_path, monkeypatch):
    async def answer(_):
        requests.put_nowait(response := asyncio.Future())
        return await response

    async with RawTestServer(answer, handler_cancellation=True) as server:
        config = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
        cluster = {"namespace": "agents", "pod_image": "ours", "link_address": "127.0.0.1:1"}
        settings = settings.model_copy(update={"registry": REGISTRY, **cluster})
        async with running_services(settings) as url:
            yield (client := JobClient(url, settings.folders, REGISTRY))
            await client.close()


def listing(*items):
    return web.json_response({"items": items})


async def test_a_job_that_waits_for_the_cluster_holds_up_no_other(jobs, requests):
    slow = asyncio.create_task(jobs.run(LIST))
    held = await requests.get()
    quick = asyncio.create_task(jobs.run(LIST))
    (await requests.get()).set_result(listing())
    assert (await quick).containers == () and not slow.done()
    held.set_result(listing())
    await slow


async def test_a_job_outlasts_an_outage_of_the_api_server(jobs, requests):
    job = asyncio.create_task(jobs.run(LIST))
    (await requests.get()).set_result(web.Response(status=503, text="no healthy upstream"))
    (await requests.get()).set_result(listing())
    assert (await job).containers == () and jobs.engine_outages == 1


async def test_a_dead_node_is_told_at_once_and_excuses_no_other_failure(jobs, requests):
    access = PodAccess(credential="c", authority="a")
    job = asyncio.create_task(jobs.run(OpenVolume(volume=VolumeName(agent="main"), access=access)))
    long_ago = dict.fromkeys(("creationTimestamp", "deletionTimestamp"), "2020-01-01T00:00:00Z")
    metadata = {"name": "old", "labels": {}, **long_ago}
    stuck = {"metadata": metadata, "spec": {"nodeName": "n1"}, "status": {}}
    for answer in (web.json_response({"metadata": {}}), listing(stuck), listing(stuck)):
        (await requests.get()).set_result(answer)
    with pytest.raises(Outage, match=NODE_DOWN):
        await job
    assert jobs.engine_outages == 0


async def test_a_build_goes_to_a_build_machine_and_waits_for_its_engine(jobs, monkeypatch):
    monkeypatch.setattr(jobs_module, "ENGINE_SECONDS", 0)
    build = Build(sandbox="kubernetes", revision=Revision(files={"Dockerfile": "FROM none"}))
    assert wire.queue_of(build) == wire.IMAGES
    with pytest.raises(Outage, match="Can't reach Docker"):
        await jobs.run(build)


async def test_workers_with_no_namespace_never_load_the_client():
    script = "import sys, selfwright_workers.pool; sys.exit('kubernetes' in sys.modules)"
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", script)
    assert await process.wait() == 0
