"""What the two sandboxes do alike."""

import fcntl
from contextlib import suppress

from selfwright_workers.jobs import Build, Built, ImageMissing, JobFailed, Start, Sweep
from selfwright_workers.sandboxes import inside
from selfwright_workers.sandboxes.builder import Builder
from selfwright_workers.sandboxes.cache import Cache, Image, source_files
from selfwright_workers.sandboxes.inside import Mount
from selfwright_workers.sandboxes.network import bundle_mounts, public_registries
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.sandboxes.servers import server_folders, server_mounts
from selfwright_workers.sandboxes.workshop import Images


class BaseSandbox:
    def __init__(self, cache: Cache, images: Images) -> None:
        self._cache = cache
        self._images = images

    def build(self, job: Build, progress: Progress) -> Built:
        return Builder(self._cache, self._images, job, progress).build()

    def sweep(self, job: Sweep) -> None:
        cache = self._cache
        # While a build runs, what it needs is on nobody's list. The next sweep catches up.
        with suppress(BlockingIOError), cache.lock("building", fcntl.LOCK_EX | fcntl.LOCK_NB):
            keep = {mount.source.parent for mount in bundle_mounts(cache, self._images.ca_bundle)}
            for built in job.keep:
                keep.add(cache.record_file(built.image))
                keep.add(cache.files_folder(source_files(built.revision)))
                if image := cache.image(built.image):
                    keep.update(server_folders(cache, image, built.revision).values())
            cache.sweep(keep)
            recorded = {image.id for image in cache.images()}
            self._images.sweep(recorded | {built.image for built in job.keep})

    def _image(self, job: Start) -> Image:
        image = self._cache.image(job.image)
        if image is None or not self._images.exists(image):
            raise ImageMissing(f"The image of {job.name} is gone, and must be built again.")
        return image

    def _mounts(self, job: Start, image: Image) -> list[Mount]:
        folders = self._cache.folders
        given = [Mount(folders.link(job.name), "/run/link")]
        if job.workspace:
            given.append(Mount(folders.workspace(job.name), inside.WORKSPACE, writable=True))
        if job.draft:
            given.append(Mount(folders.draft(job.name), "/draft", writable=True))
        for mount in given:
            if not mount.source.is_dir():
                raise JobFailed(
                    f"{mount.source} is missing. Give the bot and the workers one SELFWRIGHT_HOME."
                )
        return [
            *given,
            Mount(self._cache.files(source_files(job.revision)), "/app/src"),
            *bundle_mounts(self._cache, self._images.ca_bundle),
            *server_mounts(self._cache, image, job.revision),
        ]

    def _environment(self, job: Start, mounts: list[Mount], system_path: str) -> dict[str, str]:
        runner = inside.runner_environment(job.boot, system_path)
        return public_registries(self._cache) | inside.trust(mounts) | runner
