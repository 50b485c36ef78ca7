"""Agents in Docker containers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from docker.errors import APIError, DockerException, NotFound
from docker.types import LogConfig

from selfwright_workers.jobs import (
    Build,
    Built,
    ContainerExit,
    ContainerStatus,
    JobFailed,
    Prune,
    Start,
)
from selfwright_workers.sandboxes import layout
from selfwright_workers.sandboxes.base import BaseSandbox, ended_container
from selfwright_workers.sandboxes.build_container import error_lines
from selfwright_workers.sandboxes.cache import Cache
from selfwright_workers.sandboxes.docker_images import INSTALLATION_LABEL, DockerImages
from selfwright_workers.sandboxes.docker_mounts import engine_mounts
from selfwright_workers.sandboxes.docker_probe import probe_engine
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.settings import WorkerSettings

_NAME_LABEL = "selfwright.name"
_BOOT_LABEL = "selfwright.boot"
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


class DockerSandbox(BaseSandbox):
    def __init__(self, settings: WorkerSettings) -> None:
        cache = Cache(settings.folders, "docker")
        self._engine = DockerImages(settings, cache)
        self._installation = settings.folders.installation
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
        with self._cache.lock(f"container-{job.name}"):
            with suppress(NotFound):
                found = client.api.inspect_container(self._full_name(job.name))
                if found["State"]["Running"] and found["Config"]["Labels"][_BOOT_LABEL] == job.boot:
                    return
            image = self._image(job)
            mounts = self._mounts(job, image)
            variables = client.images.get(image.id).attrs["Config"].get("Env") or ()
            paths = (text[5:] for text in variables if text.startswith("PATH="))
            self._remove(job.name)
            client.containers.create(
                image.id,
                name=self._full_name(job.name),
                hostname="selfwright",
                labels={
                    INSTALLATION_LABEL: self._installation,
                    _NAME_LABEL: job.name,
                    _BOOT_LABEL: job.boot,
                },
                entrypoint=list(layout.RUNNER),
                healthcheck={"test": ["NONE"]},
                working_dir=layout.WORKSPACE,
                environment=self._environment(job, mounts, next(paths, layout.SYSTEM_PATH)),
                use_config_proxy=False,
                mounts=engine_mounts(client, mounts),
                tmpfs=self._scratch(job),
                user=self._engine.user,
                init=True,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                network_mode="none",
                read_only=True,
                mem_limit=layout.MEMORY_BYTES,
                memswap_limit=layout.MEMORY_BYTES,
                cpu_period=_CPU_PERIOD,
                cpu_quota=layout.CPUS * _CPU_PERIOD,
                pids_limit=layout.PROCESSES,
                log_config=LogConfig(type="json-file", config={"max-size": "1m", "max-file": "2"}),
            ).start()

    def _scratch(self, job: Start) -> dict[str, str]:
        options = f"exec,size={layout.SCRATCH_BYTES},mode=1777"
        if job.workspace:
            return {"/tmp": options}
        # Docker drops the mode of a working folder, so that needs an owner. Podman refuses one.
        is_podman = "Podman" in str(self._engine.client.version().get("Components"))
        owner = "" if is_podman else ",uid={},gid={}".format(*self._engine.owner)
        return {"/tmp": options, layout.WORKSPACE: options + owner}

    @translate_docker_errors()
    def stop(self, name: str) -> None:
        with self._cache.lock(f"container-{name}"):
            self._remove(name)

    @translate_docker_errors()
    def list_containers(self) -> list[ContainerStatus]:
        ours = [f"{INSTALLATION_LABEL}={self._installation}", _NAME_LABEL]
        containers = []
        for found in self._engine.client.api.containers(all=True, filters={"label": ours}):
            name, boot = found["Labels"][_NAME_LABEL], found["Labels"][_BOOT_LABEL]
            running = found["State"] in ("running", "paused")
            with suppress(NotFound):
                if running:
                    containers.append(ContainerStatus(name=name, boot=boot, running=True))
                else:
                    containers.append(self._ended(name, boot, found["Id"]))
        return sorted(containers, key=lambda container: container.name)

    def _full_name(self, name: str) -> str:
        return f"selfwright-{self._installation}-{name}"

    def _remove(self, name: str) -> None:
        api = self._engine.client.api
        with suppress(NotFound):
            try:
                api.remove_container(self._full_name(name), force=True, v=True)
            except APIError as error:
                if "already in progress" not in str(error.explanation):
                    raise
                api.wait(self._full_name(name), timeout=60, condition="removed")

    def _ended(self, name: str, boot: str, container_id: str) -> ContainerStatus:
        api = self._engine.client.api
        state = api.inspect_container(container_id)["State"]
        # If memory runs out while Docker starts the container, only its error says so.
        out_of_memory = state["OOMKilled"] or "out of memory" in state["Error"]
        exit = ContainerExit(status=state["ExitCode"], out_of_memory=out_of_memory)
        output = b""
        with suppress(APIError):  # One that is being removed has no logs.
            output = api.logs(container_id, tail=100)
        return ended_container(name, boot, exit, output, state["Error"])
