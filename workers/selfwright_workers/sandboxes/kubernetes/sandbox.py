"""The jobs of a sandbox, on Kubernetes. Only `build` runs on a machine with Docker."""

import functools
import socket

from selfwright_workers.jobs import (
    Build,
    Built,
    ContainerStatus,
    ImageMissing,
    JobFailed,
    Prune,
    Route,
    Start,
)
from selfwright_workers.sandboxes.image_transfer import is_digest
from selfwright_workers.sandboxes.kubernetes import status
from selfwright_workers.sandboxes.kubernetes.api import Json
from selfwright_workers.sandboxes.kubernetes.images import build_for_pods
from selfwright_workers.sandboxes.kubernetes.pods import Pods
from selfwright_workers.sandboxes.labels import NAME_LABEL, SLOT_LABEL
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.settings import WorkerSettings


class KubernetesSandbox:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings

    @functools.cached_property
    def _pods(self) -> Pods:
        return Pods(self._settings)

    def check(self) -> None:
        """A pod shows that it reaches the bot, and not the bot's canary."""
        self._pods.api.find("persistentvolumeclaims", labels=self._pods.ours)
        self._require_canary()
        canary = self._pods.create(self._pods.manifests().canary())
        try:
            canary = self._pods.wait(canary, status.has_ended)
        finally:
            self._pods.api.delete("pods", canary["metadata"]["name"])
        if canary["status"]["phase"] != "Succeeded":
            raise JobFailed(status.last_words(canary))

    def build(self, job: Build, progress: Progress) -> Built:
        return build_for_pods(job, self._settings, progress)

    def start(self, job: Start) -> None:
        if not job.access:
            raise JobFailed("A pod needs a credential. Give the bot and the workers one version.")
        if not is_digest(job.image):
            raise ImageMissing(f"The image of {job.name} is not in the registry.")
        manifest = self._pods.manifests().agent(job)
        self._pods.ensure(manifest, job.access, self._named(job.name, job.slot or 1))

    def route(self, job: Route) -> None:
        if job.addresses:  # Low ports are open from the start.
            raise JobFailed("A pod can't take on an IP address. Approve the host by its name.")

    def stop(self, name: str, slot: int | None = None) -> None:
        self._pods.remove(self._named(name, slot))

    def list_containers(self) -> list[ContainerStatus]:
        """One that is being deleted is left out: on a dead node, that takes for ever."""
        pods = [pod for pod in self._pods.find(NAME_LABEL) if not status.is_deleted(pod)]
        containers = (status.container_status(pod, self._pods.api.now) for pod in pods)
        return sorted(containers, key=lambda container: container.instance)

    def prune(self, job: Prune) -> None:
        """Images stay: nodes and build machines drop their own, and the registry is not ours."""
        self._pods.prune()

    def _named(self, name: str, slot: int | None) -> list[Json]:
        return self._pods.find(
            f"{NAME_LABEL}={name}", f"{SLOT_LABEL}={slot}" if slot else SLOT_LABEL
        )

    def _require_canary(self) -> None:
        """A canary that answers nobody would make any pod look closed."""
        host, port = self._pods.link_address()
        try:
            socket.create_connection((host, port + 1), timeout=3).close()
        except OSError as error:
            raise JobFailed(
                f"The bot does not answer at port {port + 1} of {host}, so pods can't be shown "
                "to be closed. Start the bot, or else check SELFWRIGHT_LINK_ADDRESS, and that "
                "the workers may reach that port.",
                str(error),
            ) from None
