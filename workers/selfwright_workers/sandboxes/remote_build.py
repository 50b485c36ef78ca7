"""A build that two machines share: the agents' host asks for an image, and another makes it.

The host keeps every record and fetches servers' packages itself, so a build machine needs to
remember nothing. It keeps layers only to make the next pull quicker.
"""

import fcntl
from contextlib import suppress
from socket import gethostname

from docker.errors import APIError

from selfwright_workers.folders import Folders
from selfwright_workers.jobs import Build, Built, JobFailed, Prune, PushedImage, RemoteBuild
from selfwright_workers.revision import Revision
from selfwright_workers.sandboxes.base import BaseSandbox
from selfwright_workers.sandboxes.cache import Cache, ImageRecord, digest
from selfwright_workers.sandboxes.docker import translate_docker_errors
from selfwright_workers.sandboxes.docker_images import DockerImages
from selfwright_workers.sandboxes.image_transfer import ImageTransfer
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.sandboxes.revision_builder import RevisionBuilder
from selfwright_workers.settings import WorkerSettings


@translate_docker_errors()
def build_or_delegate(
    job: Build, settings: WorkerSettings, progress: Progress
) -> Built | RemoteBuild:
    """On the agents' host. A build that needs no new image needs no other machine either."""
    assert settings.registry
    cache = Cache(settings.folders, "docker")
    images = DockerImages(settings, cache)
    transfer = ImageTransfer(settings, cache, images, progress)
    with cache.lock("building", fcntl.LOCK_SH):
        builder = RevisionBuilder(cache, images, job, progress)
        if job.delivered:
            builder.notes += job.delivered.notes
            return builder.with_servers(transfer.pull(job.delivered))
        base = builder.closest_image()
        if base and builder.is_finished(base):
            return builder.with_servers(builder.image_from(base))
        parent = cache.image(job.parent_image) if job.parent_image else None
        # Only what makes the image: a machine that is a version behind refuses any newer field.
        revision = Revision(
            files={"Dockerfile": job.revision.files.get("Dockerfile", "")},
            packages=job.revision.packages,
            dependencies=job.revision.dependencies,
            stock=job.revision.stock,
        )
        return RemoteBuild(
            registry=settings.registry,
            build=job.model_copy(update={"revision": revision}),
            parent=parent.model_dump_json() if parent else None,
            base=transfer.push(transfer.adopt(base)) if base else None,
            base_image=settings.base_image,
            architecture=images.client.version()["Arch"],
            owner=images.owner,
        )


@translate_docker_errors()
def build_and_push(job: RemoteBuild, settings: WorkerSettings, progress: Progress) -> PushedImage:
    """On a build machine. If that is the agents' host too, the host's images must stay."""
    own = {"home": settings.folders.cache / "orders", "base_image": job.base_image}
    settings = settings.model_copy(update=own)
    machine_cache = Cache(settings.folders, "docker")
    images = BuildMachineImages(settings, machine_cache, job.owner, progress)
    if (ours := images.client.version()["Arch"]) != job.architecture:
        raise JobFailed(
            f"The build machine {gethostname()} is {ours}, and the agents' host is "
            f"{job.architecture}. Stop its worker, and build on a machine of the host's kind."
        )
    progress(f"Building on {gethostname()}")
    try:
        with machine_cache.lock("building", fcntl.LOCK_SH), machine_cache.staging() as scratch:
            # Only this job's records, so that no earlier job affects the result.
            cache = Cache(Folders(scratch), "docker")
            if job.parent:
                cache.record(ImageRecord.model_validate_json(job.parent))
            builder = RevisionBuilder(cache, images, job.build, progress)
            image = builder.image_from(images.transfer.pull(job.base) if job.base else None)
            return images.transfer.push(images.transfer.adopt(image), tuple(builder.notes))
    finally:
        with suppress(APIError):
            BaseSandbox(machine_cache, images).prune(Prune(sandbox="docker", keep=()))


class BuildMachineImages(DockerImages):
    def __init__(
        self,
        settings: WorkerSettings,
        machine_cache: Cache,
        owner: tuple[int, int],
        progress: Progress,
    ) -> None:
        super().__init__(settings, machine_cache)
        self.owner = owner
        self.transfer = ImageTransfer(settings, machine_cache, self, progress)

    def foundation(self, dockerfile: str, may_run: bool, progress: Progress) -> ImageRecord:
        """A foundation is normally kept for good. One that a remote build makes is pruned."""
        with self._cache.lock(f"dockerfile-{digest(dockerfile)}"):  # Its tag comes and goes.
            before = self.client.api.images("selfwright-foundation", quiet=True)
            image = self.transfer.adopt(super().foundation(dockerfile, may_run, progress))
            if image.id not in before:
                self.client.api.remove_image(f"selfwright-foundation:{image.runtime}")
        return image
