"""Pushes and pulls images. The registry may lose any, which is then built again."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from docker.errors import APIError

from selfwright_workers.jobs import Outage, PushedImage
from selfwright_workers.sandboxes.build_container import error_lines
from selfwright_workers.sandboxes.cache import Cache, ImageRecord, digest
from selfwright_workers.sandboxes.docker_images import DockerImages
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.settings import WorkerSettings

_REFUSAL = re.compile(r"unauthorized|denied|credentials|authentication|authorization", re.I)
# As Docker and containerd, and then CRI-O, pass on a registry's 404 for a manifest.
_MISSING = re.compile(r"sha256:[0-9a-f]{64}:? not found|(manifest|name) unknown", re.I)


def repository_in(registry: str) -> str:
    return f"{registry}/selfwright-agents"


def is_digest(text: str) -> bool:
    return re.fullmatch(r"sha256:[0-9a-f]{64}", text) is not None


def is_missing(problem: str) -> bool:
    """Whether a pull failed since the registry answered, and does not have the image."""
    return _MISSING.search(problem) is not None


class ImageTransfer:
    def __init__(
        self, settings: WorkerSettings, cache: Cache, images: DockerImages, progress: Progress
    ) -> None:
        assert settings.registry
        self._server = settings.registry.partition("/")[0]
        self._repository = repository_in(settings.registry)
        self._installation = settings.folders.installation
        self._cache = cache
        self._images = images
        self._progress = progress

    def push(self, image: ImageRecord, notes: tuple[str, ...] = ()) -> PushedImage:
        """Always under one tag, so a registry's clean-up of untagged images takes older ones."""
        return self._push(image, self._installation, notes)

    def keep(self, image: ImageRecord) -> PushedImage:
        """Push it under a tag of its own, so that the registry keeps it."""
        return self._push(image, digest(image.id), ())

    def _push(self, image: ImageRecord, tag: str, notes: tuple[str, ...]) -> PushedImage:
        self._progress("Pushing the image to the registry")
        api = self._images.client.api
        with self._cache.lock("pushing"), self._temporary_name(f"{self._repository}:{tag}"):
            api.tag(image.id, self._repository, tag)
            output = self._transfer("push to", api.push, tag)
        if not (found := re.findall(r"digest: (sha256:[0-9a-f]{64})", output)):
            raise Outage(f"The registry {self._server} named no digest.", error_lines(output))
        return PushedImage(digest=found[-1], record=image.model_dump_json(), notes=notes)

    def pull(self, pushed: PushedImage) -> ImageRecord:
        """Its id is this engine's, which need not be the sender's."""
        self._progress("Pulling the image from the registry")
        api = self._images.client.api
        name = f"{self._repository}@{pushed.digest}"
        # Two pulls of one image would remove each other's name for it.
        with self._cache.lock(f"pulling-{pushed.digest[-2:]}"), self._temporary_name(name):
            self._transfer("pull from", api.pull, pushed.digest)
            own = {"id": self._images.client.images.get(name).id}
            return self.adopt(ImageRecord.model_validate_json(pushed.record).model_copy(update=own))

    def is_kept(self, pushed_digest: str) -> bool:
        """A pull would not tell: the engine answers that from what it has, if it can."""
        try:
            self._images.client.images.get_registry_data(f"{self._repository}@{pushed_digest}")
        except APIError as error:
            if is_missing(problem := str(error.explanation)):
                return False
            raise self._outage("pull from", problem) from None
        return True

    def adopt(self, image: ImageRecord) -> ImageRecord:
        """Record and tag it as this installation's, so that it is pruned when no longer needed."""
        self._cache.record(image)
        self._images.client.api.tag(image.id, self._images.repository, digest(image.id))
        return image

    @contextmanager
    def _temporary_name(self, name: str) -> Iterator[None]:
        """Remove the name afterwards, or it would keep its image from being pruned."""
        try:
            yield
        finally:
            with suppress(APIError):
                self._images.client.api.remove_image(name)

    def _transfer(self, verb: str, send: Any, tag: str) -> str:
        output = []
        try:
            for event in send(self._repository, tag, stream=True, decode=True):
                if problem := event.get("error") or event.get("errorDetail", {}).get("message"):
                    break
                output.append(event.get("status", ""))
            else:
                return "\n".join(output)
        except APIError as error:
            problem = str(error.explanation)
        raise self._outage(verb, problem)

    def _outage(self, verb: str, problem: str) -> Outage:
        """Every failure is one: the change is not at fault, so it waits."""
        fix = "Check that it is running, and SELFWRIGHT_REGISTRY."
        if _REFUSAL.search(problem):
            fix = f"Run `docker login {self._server}` as the workers' user."
        summary = f"Can't {verb} the registry {self._server}. {fix}"
        return Outage(summary, error_lines(problem))
