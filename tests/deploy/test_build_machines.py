"""Two engines, a registry and a Redis: the agents' host builds nothing itself."""

import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import docker
import pytest

from tests.installation import Installation
from tests.standins.model import call
from tests.support.first_image import build_the_first_image
from tests.support.machine import Engine, eventually
from tests.support.real_servers import free_port


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def second_engine():
    engine = Engine(folder := tempfile.mkdtemp(prefix="engine.", dir="/tmp"))
    try:
        host = engine.start()
        # With each of its steps, so that building it there again takes seconds.
        steps = "$(docker history --quiet $1 | grep -v missing)"
        copy = f"docker save $SELFWRIGHT_BASE_IMAGE {steps} | docker --host $0 load"
        subprocess.run(["sh", "-c", copy, host, build_the_first_image()], check=True)
        yield host
    finally:
        engine.stop()
        shutil.rmtree(folder)


def registry_in(folder, address):
    (folder / "registry.yml").write_text(
        f"version: 0.1\nhttp: {{addr: '{address}'}}\n"
        f"storage: {{filesystem: {{rootdirectory: '{folder}/registry'}}}}\n"
    )
    return running("docker-registry", "serve", folder / "registry.yml")


@pytest.mark.timeout(1200)
def test_another_machine_builds_and_a_second_takes_over_when_it_is_killed(
    needs, model, tmp_path_factory
):
    needs("dockerd", "docker-registry")
    folder, address = tmp_path_factory.mktemp("m"), f"127.0.0.1:{free_port()}"
    shared = {"REDIS_URL": f"unix://{folder}/redis", "SELFWRIGHT_REGISTRY": address}
    with ExitStack() as stack:

        def machine(**settings):
            home = tmp_path_factory.mktemp("machine")
            return stack.enter_context(Installation(home, "docker", **shared, **settings))

        far = stack.enter_context(second_engine())
        stack.enter_context(registry_in(folder, address))
        redis = ("--port", "0", "--unixsocket", folder / "redis", "--save", "")
        stack.enter_context(running("redis-server", *redis))
        assert eventually((folder / "redis").exists)
        host, first, second = machine(**model.settings), *(machine(DOCKER_HOST=far) for _ in "12")
        control = host.start("worker", "--queues", "control")
        chat = host.chat()
        stack.callback(chat.stop)  # While it still has its workers.

        assert "No build machine is running" in host.run("status", status=1)
        chat.type("/install apt hello")
        doomed = first.start("worker", "--queues", "build")
        doomed.prints("Pushing the image")  # The first one, which has no package.
        doomed.prints("Fetching apt hello")
        doomed.kill()
        survivor = second.start("worker", "--queues", "build")
        chat.prints("[card] The assistant wants apt hello")
        survivor.prints("Pushing the image")

        model.on("greet", call("bash", command="hello"))
        chat.say("/approve", "greet")
        assert model.requests[-1].results[0].strip() == "Hello, world!"
        assert "Pulling the image" in control.output and "Fetching" not in control.output
        assert not any(Path(each.home, "selfwright.db").exists() for each in (first, second))
        with closing(docker.DockerClient(far)) as engine:
            assert engine.containers.list(filters={"label": "selfwright.name"}) == []
