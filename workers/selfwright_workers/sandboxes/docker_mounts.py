"""Our folders, as the engine knows them. A worker in a container has them under other paths."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from docker import DockerClient
from docker.errors import NotFound
from docker.types import Mount as EngineMount

from selfwright_workers.jobs import JobFailed
from selfwright_workers.sandboxes.layout import Mount

# An engine mounts this file from a folder that is named after the container.
_OWN_ID = re.compile(rb"/([0-9a-f]{64})/(?:userdata/)?hostname /etc/hostname ")


def engine_mounts(client: DockerClient, mounts: Sequence[Mount]) -> list[EngineMount]:
    """Always bind mounts, since Docker before version 26 can't mount a part of a volume."""
    volumes = _own_volumes(client)
    return [
        EngineMount(
            m.target, str(_engine_path(m.source, volumes)), "bind", read_only=not m.writable
        )
        for m in mounts
    ]


def _own_volumes(client: DockerClient) -> dict[Path, Path]:
    """From our paths to the engine's. They are the same unless we are one of its containers."""
    with suppress(FileNotFoundError, NotFound):
        if found := _OWN_ID.search(Path("/proc/self/mountinfo").read_bytes()):
            mounts = client.api.inspect_container(found[1].decode())["Mounts"]
            return {Path(m["Destination"]): Path(m["Source"]) for m in mounts if m["Source"]}
    return {Path("/"): Path("/")}


def _engine_path(path: Path, volumes: dict[Path, Path]) -> Path:
    for folder in (path, *path.parents):
        if folder in volumes:
            return volumes[folder] / path.relative_to(folder)
    raise JobFailed(
        f"Docker can't see {path}, which lies inside the workers' own container. "
        "Put it on a volume, as deploy/compose.yaml does."
    )
