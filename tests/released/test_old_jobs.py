"""A worker may be a version behind or ahead. The sample was written by version 0.1.0's own code."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from selfwright_workers import wire
from selfwright_workers.folders import Folders
from selfwright_workers.jobs import Build, ContainerExit, ContainerList, ListContainers, RemoteBuild
from selfwright_workers.revision import Revision
from selfwright_workers.sandboxes import remote_build
from selfwright_workers.sandboxes.base import ended_container
from selfwright_workers.sandboxes.cache import ImageRecord
from selfwright_workers.sandboxes.servers import InstalledServer
from selfwright_workers.settings import WorkerSettings
from selfwright_workers.wire import JobEnvelope, JobUpdate

SAMPLE = json.loads(Path(__file__).with_name("jobs-0.1.0.json").read_text())
LIST = ListContainers(sandbox="local")
each_job = pytest.mark.parametrize("old", SAMPLE["jobs"], ids=lambda old: old["envelope"]["kind"])


def test_the_sample_has_every_job_and_every_kind_of_update():
    later = {"Route", "OpenVolume", "CloseVolume", "ListVolumes"}
    released = {job.kind for job in wire.RESULTS} - later
    assert {old["envelope"]["kind"] for old in SAMPLE["jobs"]} == released
    assert JobUpdate.model_json_schema()["properties"]["kind"]["enum"] == SAMPLE["update_kinds"]


@each_job
def test_a_job_is_read_and_written_as_released(old):
    job = JobEnvelope(**old["envelope"]).job()
    assert JobEnvelope.of(job).model_dump() | {"id": "t1"} == old["envelope"]


@each_job
def test_a_result_is_read_and_written_as_released(old):
    result = JobUpdate(**old["update"]).result_of(JobEnvelope(**old["envelope"]).job())
    written = JobUpdate.of_result(result).model_dump()
    if isinstance(result, ContainerList):
        written["lines"] = ""  # A released bot does not read them.
    assert written == old["update"]


@each_job
def test_queues_and_keys_are_named_as_released(old):
    keys, envelope = wire.Keys(Folders(Path("/data")), "registry.test/team"), old["envelope"]
    envelope = JobEnvelope(**envelope)
    job = envelope.job()
    queue = wire.queue_of(job)
    ours = keys.queue(queue), keys.worker(queue), keys.claim(envelope, job), keys.updates(envelope)
    assert list(ours) == old["keys"]


def test_a_build_is_handed_on_as_released():
    [body] = [
        old["envelope"]["body"] for old in SAMPLE["jobs"] if old["envelope"]["kind"] == "Order"
    ]
    update = JobUpdate.of_result(RemoteBuild.model_validate_json(body))
    assert update.model_dump() == {"kind": "order", "text": body, "lines": ""}


def test_a_build_machine_is_sent_no_part_of_a_revision_that_came_later(tmp_path, monkeypatch):
    client = SimpleNamespace(version=lambda: {"Arch": "amd64"})
    images = SimpleNamespace(client=client, owner=(1000, 1000), exists=lambda image: False)
    monkeypatch.setattr(remote_build, "DockerImages", lambda *_: images)
    revision = Revision(
        files={"Dockerfile": "FROM debian", "src/main.py": ""},
        packages=[{"manager": "pip", "name": "requests"}],
        dependencies=[{"manager": "pip", "name": "idna", "version": "3.10"}],
        servers=[{"name": "tracker", "command": "tracker", "isolated": True}],
        hosts=[{"name": "example.test", "methods": ["GET"]}],
        skills=[{"name": "triage", "description": "Sorts issues.", "digest": "0" * 64}],
        checks=[{"command": "true"}],
        instructions=[{"name": "plugin", "text": "Be brief."}],
        stock="shipped",
    )
    settings = WorkerSettings(home=tmp_path, registry="registry.test/team")
    build = Build(sandbox="docker", revision=revision)
    job = remote_build.build_or_delegate(build, settings, print)
    assert json.loads(job.model_dump_json())["build"]["revision"] == {
        "files": {"Dockerfile": "FROM debian"},
        "packages": [{"manager": "pip", "name": "requests", "version": None}],
        "dependencies": [{"manager": "pip", "name": "idna", "version": "3.10"}],
        "servers": [],
        "hosts": [],
        "stock": "shipped",
    }


@pytest.mark.parametrize(
    ("model", "name"), [(ImageRecord, "image_record"), (InstalledServer, "server_record")]
)
def test_the_caches_records_are_read_and_written_as_released(model, name):
    assert model.model_validate_json(SAMPLE[name]).model_dump_json() == SAMPLE[name]


def from_old_worker(words):
    container = {"name": "main", "boot": "1.1", "running": False, "last_words": words}
    update = JobUpdate(kind="done", text=json.dumps({"containers": [container]}))
    return update.result_of(LIST).containers[0]


@pytest.mark.parametrize(
    ("status", "out_of_memory", "output", "words", "killed"),
    [
        (None, False, b"", "It was killed.", True),
        (137, False, b"out of memory", "Exited with status 137.\nout of memory", True),
        (143, False, b"", "Exited with status 143.", True),
        (255, False, b"", "Exited with status 255.", True),
        (137, True, b"", "Exited with status 137. It ran out of memory.", False),
        (1, False, b"It was killed.", "Exited with status 1.\nIt was killed.", False),
    ],
)
def test_only_a_signal_from_outside_excuses_a_crash(status, out_of_memory, output, words, killed):
    exit = ContainerExit(status=status, out_of_memory=out_of_memory)
    ended = ended_container("main", "1.1", exit, output)
    update = JobUpdate.of_result(ContainerList(containers=(ended,)))
    assert json.loads(update.text)["containers"][0]["last_words"] == words
    assert update.result_of(LIST).containers[0] == from_old_worker(words) == ended
    assert ended.was_killed is killed


def test_an_old_worker_that_says_nothing_excuses_no_crash():
    assert not from_old_worker("").was_killed


def test_a_new_workers_words_are_not_parsed():
    crashed = ended_container("main", "1.1", ContainerExit(status=1), b"")
    reworded = crashed.model_copy(update={"exit_message": "It was killed."})
    update = JobUpdate.of_result(ContainerList(containers=(reworded,)))
    assert not update.result_of(LIST).containers[0].was_killed
