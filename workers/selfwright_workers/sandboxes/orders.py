"""A build that two machines share: the agents' host orders an image, and another makes it.

The host keeps every record and fetches servers' packages itself, so a build machine needs to
remember nothing. It keeps layers only to spare the next pull.
"""

import fcntl
from contextlib import suppress
from socket import gethostname

from docker.errors import APIError

from selfwright_workers.folders import Folders
from selfwright_workers.jobs import Build, Built, JobFailed, Order, Parcel, Sweep
from selfwright_workers.sandboxes.base import BaseSandbox
from selfwright_workers.sandboxes.builder import Builder
from selfwright_workers.sandboxes.cache import Cache, Image
from selfwright_workers.sandboxes.docker import plain_errors
from selfwright_workers.sandboxes.docker_images import DockerImages
from selfwright_workers.sandboxes.parcels import Parcels
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.settings import WorkerSettings


@plain_errors()
def build_or_order(job: Build, settings: WorkerSettings, progress: Progress) -> Built | Order:
    """On the agents' host. A build that needs no new image needs no other machine either."""
    assert settings.registry
    cache = Cache(settings.folders, "docker")
    images = DockerImages(settings, cache)
    parcels = Parcels(settings, cache, images, progress)
    with cache.lock("building", fcntl.LOCK_SH):
        builder = Builder(cache, images, job, progress)
        if job.delivered:
            builder.notes += job.delivered.notes
            return builder.with_servers(parcels.pull(job.delivered))
        base = builder.nearest()
        if base and builder.is_finished(base):
            return builder.with_servers(builder.image_from(base))
        parent = cache.image(job.parent_image) if job.parent_image else None
        files = {"Dockerfile": job.revision.files.get("Dockerfile", "")}
        revision = job.revision.model_copy(update={"files": files, "servers": (), "hosts": ()})
        return Order(
            registry=settings.registry,
            build=job.model_copy(update={"revision": revision}),
            parent=parent.model_dump_json() if parent else None,
            base=parcels.push(parcels.keep(base)) if base else None,
            base_image=settings.base_image,
            architecture=images.client.version()["Arch"],
            owner=images.owner,
        )


@plain_errors()
def fill(order: Order, settings: WorkerSettings, progress: Progress) -> Parcel:
    """On a build machine. That may be the agents' host too, whose images must not be swept here."""
    own = {"home": settings.folders.cache / "orders", "base_image": order.base_image}
    settings = settings.model_copy(update=own)
    shelf = Cache(settings.folders, "docker")
    images = _OrderedImages(settings, shelf, order, progress)
    if (ours := images.client.version()["Arch"]) != order.architecture:
        raise JobFailed(
            f"The build machine {gethostname()} is {ours}, and the agents' host is "
            f"{order.architecture}. Stop its worker, and build on a machine of the host's kind."
        )
    progress(f"Building on {gethostname()}")
    try:
        with shelf.lock("building", fcntl.LOCK_SH), shelf.draft() as scratch:
            # Only the order's records, so that no earlier order has a say in this one.
            cache = Cache(Folders(scratch), "docker")
            if order.parent:
                cache.record(Image.model_validate_json(order.parent))
            builder = Builder(cache, images, order.build, progress)
            image = builder.image_from(images.parcels.pull(order.base) if order.base else None)
            return images.parcels.push(images.parcels.keep(image), tuple(builder.notes))
    finally:
        with suppress(APIError):
            BaseSandbox(shelf, images).sweep(Sweep(sandbox="docker", keep=()))


class _OrderedImages(DockerImages):
    def __init__(
        self, settings: WorkerSettings, shelf: Cache, order: Order, progress: Progress
    ) -> None:
        super().__init__(settings, shelf)
        self.owner = order.owner
        self.parcels = Parcels(settings, shelf, self, progress)

    def foundation(self, dockerfile: str, may_run: bool, progress: Progress) -> Image:
        """Elsewhere a foundation stays for good. One that is made for an order is swept."""
        before = self.client.api.images("selfwright-foundation", quiet=True)
        image = self.parcels.keep(super().foundation(dockerfile, may_run, progress))
        if image.id not in before:
            self.client.api.remove_image(f"selfwright-foundation:{image.runtime}")
        return image
