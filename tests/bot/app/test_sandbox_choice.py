import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from selfwright_bot.app.sandbox import choose_sandbox
from selfwright_bot.base.settings import Settings
from selfwright_bot.store.store import Store
from selfwright_workers.dispatch import run_job
from selfwright_workers.jobs import DOCKER_UNUSABLE, JobFailed, Probe
from selfwright_workers.sandboxes.docker_probe import how_to_mend
from tests.conftest import NO_ENGINE


class Machine:
    """Starts a bot's sandbox, with the real probes and no Redis between."""

    def __init__(self, home):
        self.home, self.store, self.probes = home, Store(home), 0
        (Settings(home=home).folders.runtime).mkdir(exist_ok=True)

    async def run(self, job):
        self.probes += 1
        return run_job(job, Settings(home=self.home), print)

    async def start(self, sandbox="auto"):
        return await choose_sandbox(Settings(home=self.home, sandbox=sandbox), self.store, self)


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    machine.store.close()


@pytest.fixture
def ubuntus_bwrap(tmp_path, monkeypatch):
    (shim := tmp_path / "bwrap").write_text(
        "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    )
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


@pytest.fixture
def remapping_engine(monkeypatch):
    if not os.environ.get("DOCKER_HOST") or os.geteuid():
        pytest.skip(NO_ENGINE)
    script = Path(__file__).parents[3] / ".ci/engine"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o711)
        # dockerd reads the ids to map from /etc, so it gets a view of its own.
        for name in ("subuid", "subgid"):
            Path(folder, name).write_text("daemon:200000:65536\n")
        Path(folder, "daemon.json").write_text(json.dumps({"userns-remap": "daemon"}))
        start = 'for f in subuid subgid; do mount --bind $1/$f /etc/$f; done; exec "$0" start "$1"'
        try:
            command = ["unshare", "--mount", "sh", "-ec", start, script, folder]
            monkeypatch.setenv("DOCKER_HOST", subprocess.check_output(command, text=True).strip())
            yield
        finally:
            subprocess.run([script, "stop", folder], check=True)


async def test_an_engine_that_is_down_moves_nobody(machine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{machine.home}/none.sock")
    machine.store.installation.set_sandbox("docker")
    assert await machine.start() == "docker"


def test_ubuntus_rule_is_answered_with_the_commands(machine, ubuntus_bwrap):
    with pytest.raises(JobFailed, match=r"apparmor_parser -r /etc/apparmor\.d/bwrap-userns"):
        run_job(Probe(wanted="local"), Settings(home=machine.home), print)


@pytest.mark.parametrize("sandbox_kind", ["docker"], indirect=True)
async def test_auto_leaves_a_broken_bubblewrap_and_probes_docker_once(
    machine, sandbox_kind, ubuntus_bwrap
):
    machine.store.installation.set_sandbox("local")
    assert await machine.start() == "docker"
    probes = machine.probes
    assert await machine.start() == "docker" and machine.probes == probes


async def test_an_engine_that_remaps_users_is_neither_picked_nor_kept(machine, remapping_engine):
    with pytest.raises(JobFailed, match="userns-remap") as failure:
        await machine.start("docker")
    assert failure.value.summary == DOCKER_UNUSABLE
    assert await machine.start() == "local"
    machine.store.installation.set_sandbox("docker")  # As a probe that started nothing left it.
    assert await machine.start() == machine.store.installation.sandbox() == "local"


def test_rootless_and_selinux_engines_get_their_commands():
    assert "DOCKER_HOST=" in how_to_mend("name=seccomp name=rootless", Path("/data"))
    assert "chcon -R -t container_file_t '/my data'" in how_to_mend(
        "name=selinux", Path("/my data")
    )
    assert how_to_mend("name=seccomp name=apparmor", Path("/data")) is None
