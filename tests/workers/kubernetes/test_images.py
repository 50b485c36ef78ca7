"""Two build machines, which share a registry and here an engine, but no cache."""

import shutil
import socket
from contextlib import closing

import docker
import pytest

from selfwright_bot.containers.shipped import shipped_revision
from selfwright_workers.dispatch import run_job
from selfwright_workers.folders import Folders
from selfwright_workers.jobs import Build, ImageMissing
from selfwright_workers.revision import Package, Server
from selfwright_workers.sandboxes import cache
from selfwright_workers.settings import WorkerSettings
from tests.installation import Installation
from tests.support.real_servers import free_port, program, running


class BuildMachine:
    def __init__(self, home, registry):
        self.settings = WorkerSettings(home=home, registry=registry)
        self.folders = Folders(home / "cache/pods")
        self.said = []

    def build(self, on=None, approved=False, **changes):
        revision = (on.revision if on else shipped_revision()).model_copy(update=changes)
        parent = on and on.image
        job = Build(sandbox="kubernetes", revision=revision, parent_image=parent, approved=approved)
        self.said.clear()
        Installation.sdk_shelf.lend(self.folders.cache / "docker")
        built = run_job(job, self.settings, self.said.append)
        Installation.sdk_shelf.keep(self.folders.cache / "docker")
        return built


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def engine():
    with closing(docker.from_env()) as client:
        yield client


@pytest.fixture
def machines(sandbox_kind, engine, tmp_path):
    address = f"127.0.0.1:{(port := free_port())}"
    (tmp_path / "registry.yml").write_text(
        f"version: 0.1\nhttp: {{addr: '{address}'}}\n"
        f"storage: {{filesystem: {{rootdirectory: '{tmp_path}/registry'}}}}\n"
    )
    serve = [program("docker-registry", "docker-registry"), "serve", tmp_path / "registry.yml"]
    both = [BuildMachine(tmp_path / name, address) for name in "ab"]
    with running(serve, lambda: listens(port)):
        yield both
    for machine in both:
        for tag in tags_of(engine, machine):
            engine.images.remove(tag)


def tags_of(engine, machine):
    repository = f"selfwright-{machine.folders.installation}"
    tags = (tag for image in engine.images.list(repository) for tag in image.tags)
    return {tag for tag in tags if tag.startswith(repository)}


def output_in(engine, machine, built, script):
    image = f"{machine.settings.registry}/selfwright-agents@{built.image}"
    try:
        how = {"user": "10001:10001", "read_only": True, "network_mode": "none", "remove": True}
        return engine.containers.run(image, entrypoint=["sh", "-ec", script], **how).decode()
    finally:
        engine.images.remove(image)


@pytest.mark.parametrize("sandbox_kind", ["docker"], indirect=True)
def test_any_machine_goes_on_from_an_image_that_holds_all_that_a_pod_needs(
    machines, engine, tmp_path, monkeypatch
):
    first, second = machines
    cowsay = Package.parse("pip", "cowsay")
    server = Server(name="bundler", command="npx", args=("esbuild@0.25.0",))
    tried = first.build(packages=(cowsay,), servers=(server,))
    assert "esbuild" in tried.skipped[0] and "cowsay" in tried.commands
    live = first.build(tried, approved=True)
    assert live.image != tried.image and not live.skipped

    files = live.revision.files
    edited = second.build(live, packages=(cowsay,), files=files | {"src/new.py": ""})
    assert (edited.image, edited.skipped) == (live.image, ())
    assert edited.revision.packages == live.revision.packages
    assert not [line for line in second.said if line.startswith(("Fetching", "Pushing"))]

    changed = files | {"Dockerfile": files["Dockerfile"] + "RUN false\n"}
    unapproved = second.build(live, files=changed)
    assert unapproved.image == live.image and "Dockerfile" in unapproved.skipped[0]

    remote = Server(name="remote", url="https://example.com/mcp")
    more = second.build(live, packages=(), servers=(*live.revision.servers, remote))
    script = f"{live.revision.servers[0].launch[0]} --version; ls -d /opt/mcp/sdk/mcp"
    script += "; command -v cowsay || true"
    both = "0.25.0\n/opt/mcp/sdk/mcp\n"
    assert output_in(engine, first, live, script) == f"{both}/opt/packages/pip/bin/cowsay\n"
    assert output_in(engine, first, more, script) == both
    bare = second.build(live, servers=())
    assert output_in(engine, first, bare, "ls /opt") == "packages\n"

    shutil.rmtree(
        tmp_path / "registry/docker/registry/v2/repositories/selfwright-agents/_manifests"
    )
    with pytest.raises(ImageMissing):
        second.build(live, files=changed)
    monkeypatch.setattr(cache, "GRACE_SECONDS", 0)
    again = second.build(live, approved=True)
    assert again.revision == live.revision and not tags_of(engine, second)
    assert output_in(engine, first, again, script).startswith(both)
