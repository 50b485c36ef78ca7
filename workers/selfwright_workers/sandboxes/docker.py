"""Agents in Docker containers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError, ContainerError, DockerException, NotFound
from docker.types import LogConfig

from selfwright_workers.jobs import (
    Build,
    Built,
    ContainerExit,
    ContainerStatus,
    JobFailed,
    Prune,
    Route,
    Start,
    instance_name,
)
from selfwright_workers.sandboxes import layout, routes
from selfwright_workers.sandboxes.base import (
    NO_ROUTE,
    BaseSandbox,
    ended_container,
    running_container,
)
from selfwright_workers.sandboxes.build_container import error_lines
from selfwright_workers.sandboxes.cache import Cache
from selfwright_workers.sandboxes.docker_images import DockerImages
from selfwright_workers.sandboxes.docker_mounts import engine_mounts
from selfwright_workers.sandboxes.docker_probe import probe_engine
from selfwright_workers.sandboxes.labels import (
    BOOT_LABEL,
    INSTALLATION_LABEL,
    NAME_LABEL,
    SLOT_LABEL,
)
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.settings import WorkerSettings

_CPU_PERIOD = 100_000


@contextmanager
def translate_docker_errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise JobFailed("Docker refused.", error_lines(str(error.explanation))) from error
    except (DockerException, OSError) as error:
        if isinstance(error, OSError) and error.filename:  # Ours, and not the engine's.
            raise
        summary = "Lost the connection to Docker. Check that it is running."
        raise JobFailed(summary, error_lines(str(error))) from error


def _network_settings() -> dict[str, str]:
    """For approved hosts: low ports, and IPv6 on loopback, which older engines turn off."""
    has_ipv6 = Path("/proc/sys/net/ipv6").is_dir()
    ipv6 = {"net.ipv6.conf.lo.disable_ipv6": "0"} if has_ipv6 else {}
    return {"net.ipv4.ip_unprivileged_port_start": "0", **ipv6}


class DockerSandbox(BaseSandbox):
    def __init__(self, settings: WorkerSettings) -> None:
        cache = Cache(settings.folders, "docker")
        self._engine = DockerImages(settings, cache)
        self._installation = settings.folders.installation
        self._base_image = settings.base_image
        super().__init__(cache, self._engine)

    @translate_docker_errors()
    def check(self) -> None:
        self.ping()
        probe_engine(self._engine, self._cache)

    @translate_docker_errors()
    def ping(self) -> None:
        if self._engine.client.version()["Os"] != "linux":
            raise JobFailed("This Docker engine does not run Linux containers. Switch it to them.")

    @translate_docker_errors()
    def build(self, job: Build, progress: Progress) -> Built:
        return super().build(job, progress)

    @translate_docker_errors()
    def prune(self, job: Prune) -> None:
        super().prune(job)

    @translate_docker_errors()
    def start(self, job: Start) -> None:
        client = self._engine.client
        with self._cache.lock(f"container-{job.instance}"):
            with suppress(NotFound):
                found = client.api.inspect_container(self._full_name(job.instance))
                if found["State"]["Running"] and found["Config"]["Labels"][BOOT_LABEL] == job.boot:
                    return
            image = self._image(job)
            mounts = self._mounts(job, image)
            self._remove(job.instance)
            client.containers.create(
                image.id,
                name=self._full_name(job.instance),
                hostname="selfwright",
                labels={
                    INSTALLATION_LABEL: self._installation,
                    NAME_LABEL: job.name,
                    SLOT_LABEL: str(job.slot or 1),
                    BOOT_LABEL: job.boot,
                },
                entrypoint=list(layout.RUNNER),
                healthcheck={"test": ["NONE"]},
                working_dir=layout.WORKSPACE,
                environment=self._environment(job, mounts, self._engine.system_path(image)),
                use_config_proxy=False,
                mounts=engine_mounts(client, mounts),
                tmpfs=self._scratch(job),
                user=self._engine.user,
                init=True,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                network_mode="none",
                # Halves Docker's start. All that it then leaves out is its own hosts file.
                network_disabled=any(mount.target == layout.HOSTS for mount in mounts),
                sysctls=_network_settings(),
                read_only=True,
                mem_limit=layout.MEMORY_BYTES,
                memswap_limit=layout.MEMORY_BYTES,
                cpu_period=_CPU_PERIOD,
                cpu_quota=layout.CPUS * _CPU_PERIOD,
                pids_limit=layout.PROCESSES,
                log_config=LogConfig(type="json-file", config={"max-size": "1m", "max-file": "2"}),
            ).start()

    @translate_docker_errors()
    def route(self, job: Route) -> None:
        """From a second container, which shares only the network, and ends at once.

        It runs the operator's base image: whoever writes jobs decides what is in any other.
        """
        if not job.addresses:
            return  # Low ports are open from the start.
        client = self._engine.client
        found = client.api.inspect_container(self._full_name(job.instance))
        try:
            client.containers.run(
                self._base_image,
                entrypoint=routes.command_for_debian(list(map(str, job.addresses))),
                labels={INSTALLATION_LABEL: self._installation},
                healthcheck={"test": ["NONE"]},
                use_config_proxy=False,
                network_mode=f"container:{found['Id']}",
                user="0:0",
                cap_drop=["ALL"],
                cap_add=["NET_ADMIN"],
                security_opt=["no-new-privileges"],
                read_only=True,
                log_config=LogConfig(type="json-file"),
                remove=True,
            )
        except ContainerError as error:
            said = os.fsdecode(error.stderr or "")
            raise JobFailed(NO_ROUTE, said.strip()[-300:]) from None

    def _scratch(self, job: Start) -> dict[str, str]:
        options = f"exec,size={layout.SCRATCH_BYTES},mode=1777"
        if job.workspace:
            return {"/tmp": options}
        # Docker drops the mode of a working folder, so that needs an owner. Podman refuses one.
        is_podman = "Podman" in str(self._engine.client.version().get("Components"))
        owner = "" if is_podman else ",uid={},gid={}".format(*self._engine.owner)
        return {"/tmp": options, layout.WORKSPACE: options + owner}

    @translate_docker_errors()
    def stop(self, name: str, slot: int | None = None) -> None:
        named = [instance_name(name, slot)] if slot else self._instances(f"{NAME_LABEL}={name}")
        for instance in named:
            with self._cache.lock(f"container-{instance}"):
                self._remove(instance)

    @translate_docker_errors()
    def list_containers(self) -> list[ContainerStatus]:
        containers = []
        for instance, found in self._instances(NAME_LABEL).items():
            boot = found["Labels"][BOOT_LABEL]
            with suppress(NotFound):
                if found["State"] in ("running", "paused"):
                    containers.append(running_container(instance, boot))
                else:
                    containers.append(self._ended(instance, boot, found["Id"]))
        return sorted(containers, key=lambda container: container.instance)

    def _instances(self, label: str) -> dict[str, dict[str, Any]]:
        ours = [f"{INSTALLATION_LABEL}={self._installation}", label]
        listed = self._engine.client.api.containers(all=True, filters={"label": ours})
        return {
            instance_name(each["Labels"][NAME_LABEL], int(each["Labels"].get(SLOT_LABEL, 1))): each
            for each in listed
        }

    def _full_name(self, instance: str) -> str:
        return f"selfwright-{self._installation}-{instance}"

    def _remove(self, instance: str) -> None:
        api = self._engine.client.api
        with suppress(NotFound):
            try:
                api.remove_container(self._full_name(instance), force=True, v=True)
            except APIError as error:
                if "already in progress" not in str(error.explanation):
                    raise
                api.wait(self._full_name(instance), timeout=60, condition="removed")

    def _ended(self, instance: str, boot: str, container_id: str) -> ContainerStatus:
        api = self._engine.client.api
        state = api.inspect_container(container_id)["State"]
        # If memory runs out while Docker starts the container, only its error says so.
        out_of_memory = state["OOMKilled"] or "out of memory" in state["Error"]
        exit = ContainerExit(status=state["ExitCode"], out_of_memory=out_of_memory)
        output = b""
        with suppress(APIError):  # One that is being removed has no logs.
            output = api.logs(container_id, tail=100)
        return ended_container(instance, boot, exit, output, state["Error"])
