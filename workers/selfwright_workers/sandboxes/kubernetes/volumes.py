"""Each space's volume claim, and the keeper pod through which the bot reaches its files."""

from selfwright_workers.jobs import CloseVolume, JobFailed, OpenVolume, Outage, VolumeName
from selfwright_workers.sandboxes.kubernetes import manifests, status
from selfwright_workers.sandboxes.kubernetes.api import Json
from selfwright_workers.sandboxes.kubernetes.manifests import (
    AGENT_LABEL,
    KEEPER_LABEL,
    SPACE_LABEL,
    VOLUME_LABEL,
    claim_name,
)
from selfwright_workers.sandboxes.kubernetes.pods import Pods, polls
from selfwright_workers.settings import WorkerSettings

_DELETION_SECONDS = 10
_WAITING_SECONDS = 300  # Then it is replaced, since the settings may have been mended.


class Volumes:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._pods = Pods(settings)
        self._api = self._pods.api

    def open(self, job: OpenVolume) -> None:
        self._ensure_claim(job.volume)
        keepers, now = self._keepers(job.volume), self._api.now
        for old in keepers:  # A new one would only wait in its place.
            obstacle = status.why_it_waits(old, now)
            if obstacle and status.age(old, now) < _WAITING_SECONDS:
                raise obstacle
        manifest = self._pods.manifests().keeper(job.volume, job.access)
        keeper = self._pods.ensure(manifest, job.access, keepers)
        if status.has_ended(keeper):
            raise JobFailed(status.last_words(keeper))

    def close(self, job: CloseVolume) -> None:
        if not job.delete:
            self._pods.remove(self._keepers(job.volume))
            return
        name = claim_name(self._settings, job.volume)
        self._pods.remove([pod for pod in self._pods.find() if name in _claims_of(pod)])
        self._api.delete("persistentvolumeclaims", name)

    def names(self) -> tuple[VolumeName, ...]:
        claims = self._api.find("persistentvolumeclaims", labels=self._pods.ours)
        labels = (each["metadata"]["labels"] for each in claims if not status.is_deleted(each))
        return tuple(VolumeName(agent=of[AGENT_LABEL], space=of.get(SPACE_LABEL)) for of in labels)

    def _ensure_claim(self, volume: VolumeName) -> None:
        for waited in polls():
            found = self._api.get("persistentvolumeclaims", claim_name(self._settings, volume))
            if not found:
                self._api.create("persistentvolumeclaims", manifests.claim(self._settings, volume))
            if not (found and status.is_deleted(found)):
                return
            if waited > _DELETION_SECONDS:
                raise Outage("The workspace's old volume is still being deleted.")

    def _keepers(self, volume: VolumeName) -> list[Json]:
        return self._pods.find(KEEPER_LABEL, f"{VOLUME_LABEL}={claim_name(self._settings, volume)}")


def _claims_of(pod: Json) -> list[str]:
    sources = (each.get("persistentVolumeClaim") for each in pod["spec"].get("volumes", ()))
    return [source["claimName"] for source in sources if source]
