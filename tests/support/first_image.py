"""The agents' first image takes minutes to build. After that, all tests find its layers."""

import tempfile
from pathlib import Path

from selfwright_bot.containers.shipped import shipped_revision
from selfwright_workers.jobs import Build
from selfwright_workers.sandboxes.docker import DockerSandbox
from selfwright_workers.settings import WorkerSettings


def build_the_first_image():
    with tempfile.TemporaryDirectory() as home:
        sandbox = DockerSandbox(WorkerSettings(home=Path(home)))
        return sandbox.build(Build(sandbox="docker", revision=shipped_revision()), print).image


if __name__ == "__main__":
    build_the_first_image()
