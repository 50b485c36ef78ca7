"""Docker's images: a foundation built from the Dockerfile, and a layer on top for each change."""

import functools
import io
import tarfile
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import docker
from docker.errors import APIError, DockerException, ImageNotFound
from docker.models.containers import Container as DockerContainer
from docker.models.images import Image
from docker.types import Mount as EngineMount

from selfwright_workers.folders import agent_owner
from selfwright_workers.jobs import ImageMissing, JobFailed
from selfwright_workers.revision import Package
from selfwright_workers.sandboxes import apt, layout, network
from selfwright_workers.sandboxes.build_container import (
    STEP_ENVIRONMENT,
    BuildContainer,
    error_lines,
)
from selfwright_workers.sandboxes.cache import Cache, ImageRecord, digest
from selfwright_workers.sandboxes.docker_mounts import engine_mounts
from selfwright_workers.sandboxes.labels import INSTALLATION_LABEL
from selfwright_workers.sandboxes.layout import Mount
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.settings import WorkerSettings

APT_VOLUME = "selfwright-apt"
_BUILD_LABEL = "selfwright.workshop"
_LONGEST_BUILD_SECONDS = 3600


class DockerImages:
    def __init__(self, settings: WorkerSettings, cache: Cache) -> None:
        self.ca_bundle = settings.ca_bundle
        self.owner = agent_owner()
        self._settings = settings
        self._cache = cache
        self._installation = settings.folders.installation
        self._build_labels = {INSTALLATION_LABEL: self._installation, _BUILD_LABEL: "yes"}
        self.repository = f"selfwright-{self._installation}"

    @property
    def user(self) -> str:
        return "{}:{}".format(*self.owner)

    @functools.cached_property
    def client(self) -> docker.DockerClient:
        try:
            return docker.from_env(timeout=_LONGEST_BUILD_SECONDS)
        except DockerException as error:
            raise JobFailed(
                "Can't reach Docker. Start it and let this user use it, or set DOCKER_HOST.",
                network.without_passwords(str(error)),
            ) from error

    def proxies(self) -> dict[str, str]:
        return network.proxies(shares_loopback=self._settings.build_network == "host")

    def check_new_dockerfile(self) -> None:
        """Docker can build any Dockerfile."""

    def exists(self, image: ImageRecord) -> bool:
        return self._has(image.id)

    def system_path(self, image: ImageRecord) -> str:
        variables = self.client.images.get(image.id).attrs["Config"].get("Env") or ()
        paths = (text[5:] for text in variables if text.startswith("PATH="))
        return next(paths, layout.SYSTEM_PATH)

    def foundation(self, dockerfile: str, may_run: bool, progress: Progress) -> ImageRecord:
        context = {"Dockerfile": dockerfile, **network.bundle_files(self.ca_bundle)}
        key = digest(self._settings.base_image, context)
        tag = f"selfwright-foundation:{key}"
        with self._cache.lock(f"foundation-{key}"):  # Builds that need the same one share it.
            if not self._has(tag):
                if not may_run:
                    raise ImageMissing("The agent's image is gone. Build its live revision first.")
                self._pull_base(progress)
                self._build(tag, context, progress)
        found = self.client.images.get(tag).attrs
        if volumes := found["Config"].get("Volumes"):
            raise JobFailed(
                f"The image declares VOLUME {', '.join(volumes)}, but an agent may write only to "
                "/workspace and /tmp. Remove that from the Dockerfile or its base image."
            )
        return ImageRecord(id=found["Id"], dockerfile=dockerfile, runtime=key, size=found["Size"])

    @contextmanager
    def build_container(
        self, base: ImageRecord, folder: Mount | None = None
    ) -> Iterator[BuildContainer]:
        mounts = network.bundle_mounts(self._cache, self.ca_bundle) + ([folder] if folder else [])
        volumes = [EngineMount("/tmp", None)]  # So that downloads stay out of the layer.
        volumes += [] if folder else [EngineMount(apt.LISTS_CACHE, f"{APT_VOLUME}-{base.runtime}")]
        container = self.client.containers.create(
            base.id,
            # If this job is killed, the container still ends, and Docker removes it.
            entrypoint=["/bin/sleep", str(_LONGEST_BUILD_SECONDS)],
            auto_remove=True,
            init=True,
            user="0:0",
            working_dir="/",
            healthcheck={"test": ["NONE"]},
            labels=self._build_labels,
            network_mode=self._settings.build_network,
            security_opt=["no-new-privileges"],
            mem_limit=2 * layout.MEMORY_BYTES,
            pids_limit=2 * layout.PROCESSES,
            mounts=[*engine_mounts(self.client, mounts), *volumes],
            tmpfs={apt.INDEX: ""},  # Deleting it from a disk takes a quarter of a second.
            use_config_proxy=False,
        )
        try:
            container.start()
            # A folder of this machine's must stay ours to remove, whoever the image is for.
            user = "{}:{}".format(*agent_owner()) if folder else self.user
            build = _DockerBuildContainer(container, self, user, layout.ca_variables(mounts))
            if folder is None:
                own = ("install", "-d", "-o", str(self.owner[0]), layout.PACKAGES)
                build.run(*own, failure="Could not prepare the image.", apt=True)
            yield build
        finally:
            with suppress(APIError):
                container.remove(force=True, v=True)

    def unstarted_container(self, base: ImageRecord) -> DockerContainer:
        """To put files in. If this job is killed, `prune` removes it."""
        return self.client.containers.create(
            base.id, entrypoint=["/bin/true"], labels=self._build_labels, use_config_proxy=False
        )

    def commit(self, container: DockerContainer, config: dict[str, Any] | None = None) -> Image:
        changes = f"LABEL {_BUILD_LABEL}=no"
        tag = uuid.uuid4().hex[:12]
        return container.commit(self.repository, tag, changes=changes, conf=config)

    def prune(self, keep: set[str]) -> None:
        api = self.client.api
        ours = [f"{INSTALLATION_LABEL}={self._installation}", f"{_BUILD_LABEL}=yes"]
        for container in api.containers(all=True, filters={"label": ours}):
            with suppress(APIError):
                api.remove_container(container["Id"], force=True, v=True)
        for image in api.images(self.repository):
            for tag in image["RepoTags"] or ():
                if image["Id"] not in keep and tag.partition(":")[0].endswith(self.repository):
                    with suppress(APIError):  # A container still uses it.
                        api.remove_image(tag)

    def _has(self, name: str) -> bool:
        try:
            self.client.images.get(name)
        except ImageNotFound:
            return False
        return True

    def _pull_base(self, progress: Progress) -> None:
        base = self._settings.base_image
        if self._has(base):
            return
        progress(f"Pulling {base}")
        try:
            self.client.images.pull(base)
        except APIError as error:
            raise JobFailed(
                f"Can't pull the base image {base}. Set SELFWRIGHT_BASE_IMAGE to a Debian image "
                "that you can reach, or make one with deploy/bootstrap-base-image.sh.",
                error_lines(str(error.explanation)),
            ) from error

    def _build(self, tag: str, context: dict[str, str], progress: Progress) -> None:
        progress("Building the image from the Dockerfile, which takes a few minutes")
        arguments = self.proxies() | network.public_registries(self._cache)
        output = ""
        for event in self.client.api.build(
            fileobj=_archive(context),
            custom_context=True,
            tag=tag,
            buildargs={"BASE_IMAGE": self._settings.base_image, **arguments},
            network_mode=self._settings.build_network,
            forcerm=True,
            rm=True,
            decode=True,
        ):
            text = event.get("stream", "")
            if text.startswith("Step "):
                progress(" ".join(text.split())[:70])
                output = ""
            output = (output + text)[-100_000:]
            if "error" in event:
                lines = f"{error_lines(output)}\n{error_lines(event['error'])}"
                raise JobFailed("The Dockerfile could not be built.", lines.strip())


class _DockerBuildContainer(BuildContainer):
    def __init__(
        self,
        container: DockerContainer,
        images: DockerImages,
        user: str,
        ca_variables: dict[str, str],
    ) -> None:
        self._container = container
        self._images = images
        self._user = user
        # Given to each step and not to the container, whose variables the image would keep.
        self._environment = STEP_ENVIRONMENT | images.proxies() | ca_variables
        self._environment["PATH"] = layout.SYSTEM_PATH

    def execute(self, argv: Sequence[str], env: Mapping[str, str], apt: bool) -> tuple[int, str]:
        environment = {**self._environment, **env} | ({"HOME": "/root"} if apt else {})
        user = "0:0" if apt else self._user
        status, output = self._container.exec_run(list(argv), user=user, environment=environment)
        assert status is not None and isinstance(output, bytes)
        return status, output.decode(errors="replace")

    def install_debs(self, command: Sequence[str], present: Collection[Package]) -> tuple[int, str]:
        quickly = ("--option=Dpkg::Options::=--force-unsafe-io", "--option=Dpkg::Use-Pty=false")
        return self.execute([*command, *quickly], {}, True)

    def save(self) -> tuple[str, int]:
        image = self._images.commit(self._container)
        return image.attrs["Id"], image.attrs["Size"]


def _archive(files: dict[str, str]) -> io.BytesIO:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    archive.seek(0)
    return archive
