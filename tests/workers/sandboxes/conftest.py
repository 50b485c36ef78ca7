import os
import time
from pathlib import Path

import pytest

from selfwright_workers.folders import agent_owner
from selfwright_workers.jobs import Build, Prune, Start
from selfwright_workers.revision import Package, Revision
from selfwright_workers.sandboxes.docker import DockerSandbox
from selfwright_workers.sandboxes.local import LocalSandbox
from selfwright_workers.settings import WorkerSettings

FILES = {
    "Dockerfile": (Path(__file__).parents[3] / "container/Dockerfile").read_text(),
    "src/main.py": "",
}


class SandboxDriver:
    """A sandbox with a data folder of its own, driven as the bot drives it."""

    def __init__(self, kind, home):
        settings = WorkerSettings(home=home)
        self.kind = kind
        self.folders = settings.folders
        self.sandbox = {"local": LocalSandbox, "docker": DockerSandbox}[kind](settings)
        self.progress = []
        for folder in (self.folders.link("main"), self.folders.workspace("main")):
            folder.mkdir(parents=True, exist_ok=True)
            os.chown(folder, *agent_owner())

    def build(self, *specs, on=None, approved=False, **changes):
        revision = on.revision if on else Revision(files=FILES)
        packages = (*revision.packages, *(Package.parse(*spec.split()) for spec in specs))
        revision = revision.model_copy(update={"packages": packages, **changes})
        job = Build(
            sandbox=self.kind, revision=revision, parent_image=on and on.image, approved=approved
        )
        self.progress.clear()
        return self.sandbox.build(job, self.progress.append)

    def start(self, built, script, boot="one", **options):
        main = f"import os; os.execvp('bash', ['bash', '-ec', {script!r}])"
        revision = built.revision.model_copy(update={"files": {**FILES, "src/main.py": main}})
        named = {"sandbox": self.kind, "name": "main", "boot": boot}
        self.sandbox.start(Start(**named, revision=revision, image=built.image, **options))

    def run(self, built, script, **options):
        self.start(built, script, **options)
        self.wait_until(lambda: not self.sandbox.list_containers()[0].running)
        status, _, output = self.sandbox.list_containers()[0].exit_message.partition("\n")
        self.sandbox.stop("main")
        assert status == "Exited with status 0.", output
        return output

    def prune_a_day_later(self, *keep):
        for path in self.folders.cache.glob("*/*/*"):
            os.utime(path, (time.time() - 24 * 3600,) * 2)
        self.sandbox.prune(Prune(sandbox=self.kind, keep=keep))

    @staticmethod
    def wait_until(condition):
        while not condition():
            time.sleep(0.02)


@pytest.fixture
def driver(sandbox_kind, tmp_path_factory):
    driver = SandboxDriver(sandbox_kind, tmp_path_factory.mktemp("h"))
    yield driver
    driver.sandbox.stop("main")
    driver.prune_a_day_later()
