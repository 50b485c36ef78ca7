"""What an operator can see of a data folder, and what time and a careless prune do to it."""

import os
import shutil
import time
from contextlib import closing

import docker

from selfwright_bot.store.store import Store
from selfwright_workers.folders import Folders
from selfwright_workers.jobs import Prune


def store_of(selfwright):
    return closing(Store(selfwright.home))


def images(selfwright):
    if selfwright.kind == "local":
        return {folder.name for folder in selfwright.home.glob("cache/local/images/*")}
    with closing(docker.from_env()) as engine:
        ours = f"selfwright-{Folders(selfwright.home.resolve()).installation}"
        return {image.id for image in engine.images.list(ours)}


def age_the_cache(selfwright):
    for path in selfwright.home.glob("cache/*/*/*"):
        os.utime(path, (time.time() - 24 * 3600,) * 2)


def prune(selfwright):
    """Leaves no container, no image and no record of one."""
    for container in selfwright.sandbox.list_containers():
        selfwright.sandbox.stop(container.name)
    age_the_cache(selfwright)
    selfwright.sandbox.prune(Prune(sandbox=selfwright.kind, keep=()))
    shutil.rmtree(selfwright.home / "cache", ignore_errors=True)
    assert not images(selfwright)


def wait_until(condition):
    while not condition():
        time.sleep(0.01)
