"""Starts a container as an agent's is started, to see whether it can use the data folder."""

import io
import os
import re
import shlex
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from docker import DockerClient
from docker.errors import APIError

from selfwright_workers.folders import agent_owner
from selfwright_workers.jobs import DOCKER_UNUSABLE, JobFailed
from selfwright_workers.sandboxes.cache import Cache
from selfwright_workers.sandboxes.docker_images import DockerImages
from selfwright_workers.sandboxes.docker_mounts import engine_mounts
from selfwright_workers.sandboxes.layout import WORKSPACE, Mount

_OR_LOCAL = "Or do without Docker: set SELFWRIGHT_SANDBOX=local."
_ROOTLESS = (
    "This engine is rootless, so its containers' users are not this machine's. Use the system's:\n"
    "  sudo systemctl enable --now docker && sudo usermod -aG docker $USER\n"
    "  export DOCKER_HOST=unix:///var/run/docker.sock  # After you log in again"
)
_REMAPPED = (
    "This engine remaps users, so its containers' users are not this machine's. Set DOCKER_HOST to "
    'another engine, or take "userns-remap" out of /etc/docker/daemon.json and run:\n'
    "  sudo systemctl restart docker"
)


def probe_engine(engine: DockerImages, cache: Cache) -> None:
    client = engine.client
    with cache.staging() as staging, _shell_image(client, engine.repository) as image:
        (workspace := staging / "workspace").mkdir(0o700)
        os.chown(workspace, *agent_owner())
        container = client.containers.create(
            image,
            entrypoint=["/bin/sh", "-c", f": > {WORKSPACE}/written"],
            mounts=engine_mounts(client, [Mount(workspace, WORKSPACE, writable=True)]),
            user=engine.user,
            init=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            network_mode="none",
            read_only=True,
            use_config_proxy=False,
        )
        try:
            container.start()
            container.wait(timeout=60)
            said = container.logs().decode(errors="replace")
        except APIError as error:
            said = str(error.explanation)
        finally:
            with suppress(APIError):
                container.remove(force=True)
        if (workspace / "written").exists():
            return
    said = said.strip()[-500:]
    if fix := how_to_mend(" ".join(client.info().get("SecurityOptions") or ()), cache.folders.home):
        raise JobFailed(DOCKER_UNUSABLE, f"{fix}\n{_OR_LOCAL}\nThe container said: {said}")
    raise JobFailed(f"Docker could not run a container on the data folder. {_OR_LOCAL}", said)


def how_to_mend(security_options: str, home: Path) -> str | None:
    if "name=rootless" in security_options:
        return _ROOTLESS
    if "name=userns" in security_options:
        return _REMAPPED
    if "name=selinux" not in security_options:
        return None
    domain = "unconfined_t"
    with suppress(OSError, IndexError):
        domain = Path("/proc/self/attr/current").read_text().split(":")[2]
    return (
        "SELinux keeps containers from the data folder, and from the bot's sockets. Run:\n"
        f"  sudo chcon -R -t container_file_t {shlex.quote(str(home))}\n"
        f"  echo '(allow container_t {domain} (unix_stream_socket (connectto)))' > selfwright.cil\n"
        "  sudo semodule -i selfwright.cil"
    )


@contextmanager
def _shell_image(client: DockerClient, repository: str) -> Iterator[str]:
    """This machine's own shell, so that the probe needs no download and takes about a second."""
    libraries = subprocess.run(["ldd", "/bin/sh"], capture_output=True, text=True).stdout
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for file in {"/bin/sh", *re.findall(r"(/\S+) \(0x", libraries)}:
            tar.add(file)
    # Under this name, `prune` removes it if this job is killed.
    tag = f"probe-{os.getpid()}"
    client.api.import_image_from_data(archive.getvalue(), repository, tag)
    try:
        yield f"{repository}:{tag}"
    finally:
        with suppress(APIError):
            client.api.remove_image(f"{repository}:{tag}")
