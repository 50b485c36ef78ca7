"""Images on their way between machines. The registry only carries them, and may lose any."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from docker.errors import APIError

from selfwright_workers.jobs import Outage, Parcel
from selfwright_workers.sandboxes.cache import Cache, Image, digest
from selfwright_workers.sandboxes.docker_images import DockerImages
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.sandboxes.workshop import lines_that_matter
from selfwright_workers.settings import WorkerSettings

_REFUSAL = re.compile(r"unauthorized|denied|credentials|authentication|authorization", re.I)


class Parcels:
    def __init__(
        self, settings: WorkerSettings, cache: Cache, images: DockerImages, progress: Progress
    ) -> None:
        assert settings.registry
        self._server = settings.registry.partition("/")[0]
        self._repository = f"{settings.registry}/selfwright-agents"
        # Always the same, so that a registry's clean-up of untagged images takes the older ones.
        self._tag = settings.folders.installation
        self._cache = cache
        self._images = images
        self._progress = progress

    def push(self, image: Image, notes: tuple[str, ...] = ()) -> Parcel:
        self._progress("Pushing the image to the registry")
        api = self._images.client.api
        with self._cache.lock("pushing"), self._name(f"{self._repository}:{self._tag}"):
            api.tag(image.id, self._repository, self._tag)
            said = self._follow("push to", api.push, self._tag)
        if not (found := re.findall(r"digest: (sha256:[0-9a-f]{64})", said)):
            raise Outage(f"The registry {self._server} named no digest.", lines_that_matter(said))
        return Parcel(digest=found[-1], record=image.model_dump_json(), notes=notes)

    def pull(self, parcel: Parcel) -> Image:
        """Its id is this engine's, which need not be the sender's."""
        self._progress("Pulling the image from the registry")
        api = self._images.client.api
        with self._name(name := f"{self._repository}@{parcel.digest}"):
            self._follow("pull from", api.pull, parcel.digest)
            own = {"id": self._images.client.images.get(name).id}
            return self.keep(Image.model_validate_json(parcel.record).model_copy(update=own))

    def keep(self, image: Image) -> Image:
        """Make it one of ours, which a sweep removes once it is no longer needed."""
        self._cache.record(image)
        self._images.client.api.tag(image.id, self._images.repository, digest(image.id))
        return image

    @contextmanager
    def _name(self, name: str) -> Iterator[None]:
        """A name that stayed would keep its image from being swept."""
        try:
            yield
        finally:
            with suppress(APIError):
                self._images.client.api.remove_image(name)

    def _follow(self, verb: str, transfer: Any, tag: str) -> str:
        """No failure here is the fault of a change, which must therefore wait and not fail."""
        said = []
        try:
            for event in transfer(self._repository, tag, stream=True, decode=True):
                if trouble := event.get("error") or event.get("errorDetail", {}).get("message"):
                    break
                said.append(event.get("status", ""))
            else:
                return "\n".join(said)
        except APIError as error:
            trouble = str(error.explanation)
        fix = "Check that it is running, and SELFWRIGHT_REGISTRY."
        if _REFUSAL.search(trouble):
            fix = f"Run `docker login {self._server}` as the workers' user."
        summary = f"Can't {verb} the registry {self._server}. {fix}"
        raise Outage(summary, lines_that_matter(trouble))
