"""Creates this installation's pods, waits for them, and removes them."""

import socket
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence

from selfwright_workers.jobs import JobFailed, Outage, PodAccess
from selfwright_workers.sandboxes.kubernetes import manifests, status
from selfwright_workers.sandboxes.kubernetes.api import Api, Json
from selfwright_workers.sandboxes.kubernetes.manifests import VOLUME_LABEL, PodManifests
from selfwright_workers.sandboxes.labels import INSTALLATION_LABEL, NAME_LABEL
from selfwright_workers.settings import WorkerSettings

_START_SECONDS = 60
_PULL_SECONDS = 240  # A control job is stopped after five minutes.
STALE_SECONDS = 600


def polls() -> Iterator[float]:
    """The seconds so far: often at first, while someone waits, and then less so."""
    began = time.monotonic()
    while True:
        yield (waited := time.monotonic() - began)
        time.sleep(0.05 if waited < 5 else 0.5)


class Pods:
    def __init__(self, settings: WorkerSettings) -> None:
        if problem := settings.missing_for_kubernetes():
            raise JobFailed(problem)
        assert settings.namespace
        self.api = Api(settings.namespace)
        self.ours = f"{INSTALLATION_LABEL}={settings.folders.installation}"
        self._settings = settings

    def link_address(self) -> tuple[str, int]:
        assert self._settings.link_address
        host, _, port = self._settings.link_address.rpartition(":")
        try:
            found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
        except OSError as error:
            fix = "Check SELFWRIGHT_LINK_ADDRESS."
            raise Outage(f"The workers can't look up {host}. {fix}", str(error)) from None
        return str(found[0][4][0]), int(port)

    def manifests(self) -> PodManifests:
        host, port = self.link_address()
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        return PodManifests(self._settings, address, uuid.uuid4().hex[:10])

    def find(self, *labels: str) -> list[Json]:
        return self.api.find("pods", labels=",".join((self.ours, *labels)))

    def ensure(self, manifest: Json, access: PodAccess, rivals: Sequence[Json]) -> Json:
        """Have this pod started, in the place of its rivals. One with its labels is kept."""
        labels = manifest["metadata"]["labels"]
        pod = next((each for each in rivals if _is_live_with(each, labels)), None)
        self.remove([each for each in rivals if each is not pod])
        if claim := labels.get(VOLUME_LABEL):
            # Or each try would add a pod that can neither start nor be removed.
            for writer in self.find(f"{VOLUME_LABEL}={claim}"):
                if status.is_node_down(writer, self.api.now):
                    raise status.node_down(writer)
        pod = pod or self.create(manifest)
        self.api.create("secrets", manifests.secret(pod, access))
        return self.wait(pod, status.has_started)

    def create(self, manifest: Json) -> Json:
        pod = self.api.create("pods", manifest)
        assert pod, "Its name is unique."
        return pod

    def wait(self, pod: Json, until: Callable[[Json], bool]) -> Json:
        """A pod that may yet start is left, for a repeat of the job to find."""
        name, limit = pod["metadata"]["name"], _START_SECONDS
        for waited in polls():
            found = self.api.get("pods", name)
            if not found or status.is_deleted(found):
                raise Outage("The pod was deleted while it started.")
            if obstacle := status.why_it_waits(found, self.api.now):
                raise obstacle
            if until(found):
                break
            if failure := status.why_it_failed(found):
                self.api.delete("pods", name)
                raise failure
            if waited > limit:
                events = self.api.find("events", fields=f"involvedObject.name={name}")
                limit += _START_SECONDS
                if limit > _PULL_SECONDS or not status.is_pulling(events):
                    raise status.why_it_is_slow(events)
        assert found
        return found

    def remove(self, pods: Sequence[Json]) -> None:
        """Returns when they have ended, or their node is seen to be down."""
        self._delete(pods)
        for pod in pods:
            if status.has_ended(pod) or status.is_node_down(pod, self.api.now):
                continue
            for _ in polls():
                found = self.api.get("pods", pod["metadata"]["name"])
                if not found or status.has_ended(found) or status.is_node_down(found, self.api.now):
                    break

    def prune(self) -> None:
        """Agents' pods that have ended stay, until the bot has read why and stops them."""

        def is_leftover(pod: Json) -> bool:
            if status.has_ended(pod) and manifests.KEEPER_LABEL in pod["metadata"]["labels"]:
                return True
            is_agent = NAME_LABEL in pod["metadata"]["labels"]
            is_spent = not status.has_started(pod) or (status.has_ended(pod) and not is_agent)
            return is_spent and status.age(pod, self.api.now) > STALE_SECONDS

        self._delete(list(filter(is_leftover, self.find())))

    def _delete(self, pods: Sequence[Json]) -> None:
        for pod in pods:
            if not status.is_deleted(pod):
                self.api.delete("pods", pod["metadata"]["name"])


def _is_live_with(pod: Json, labels: Mapping[str, str]) -> bool:
    is_live = not (status.has_ended(pod) or status.is_deleted(pod))
    return is_live and labels.items() <= pod["metadata"]["labels"].items()
