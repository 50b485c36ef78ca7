"""What the sandboxes that run on the bot's machine do alike."""

import fcntl
from contextlib import suppress

from selfwright_workers.folders import STATE
from selfwright_workers.jobs import (
    Build,
    Built,
    ContainerExit,
    ContainerStatus,
    ImageMissing,
    JobFailed,
    Prune,
    Start,
)
from selfwright_workers.revision import source_files
from selfwright_workers.sandboxes import layout
from selfwright_workers.sandboxes.build_container import ImageStore
from selfwright_workers.sandboxes.cache import Cache, ImageRecord
from selfwright_workers.sandboxes.layout import Mount
from selfwright_workers.sandboxes.network import bundle_mounts, public_registries
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.sandboxes.revision_builder import RevisionBuilder
from selfwright_workers.sandboxes.servers import server_folders, server_mounts

NO_ROUTE = "The sandbox could not give the container that address or port."


class BaseSandbox:
    def __init__(self, cache: Cache, images: ImageStore) -> None:
        self._cache = cache
        self._images = images

    def build(self, job: Build, progress: Progress) -> Built:
        return RevisionBuilder(self._cache, self._images, job, progress).build()

    def prune(self, job: Prune) -> None:
        cache = self._cache
        # What a running build needs is not in `job.keep`, so leave it all to the next prune.
        with suppress(BlockingIOError), cache.lock("building", fcntl.LOCK_EX | fcntl.LOCK_NB):
            keep = {mount.source.parent for mount in bundle_mounts(cache, self._images.ca_bundle)}
            keep.update(map(cache.files_folder, (layout.node_preload(), layout.accounts())))
            for built in job.keep:
                keep.add(cache.record_file(built.image))
                keep.add(cache.files_folder(source_files(built.revision)))
                if image := cache.image(built.image):
                    keep.update(server_folders(cache, image, built.revision).values())
            cache.prune(keep)
            recorded = {image.id for image in cache.images()}
            self._images.prune(recorded | {built.image for built in job.keep})

    def _image(self, job: Start) -> ImageRecord:
        image = self._cache.image(job.image)
        if image is None or not self._images.exists(image):
            raise ImageMissing(f"The image of {job.name} is gone, and must be built again.")
        return image

    def _mounts(self, job: Start, image: ImageRecord) -> list[Mount]:
        folders = self._cache.folders
        given = [Mount(folders.link(job.instance), "/run/link")]
        agent = job.agent or job.name
        if job.workspace:
            own = folders.workspace(agent, job.space)
            given.append(Mount(own, layout.WORKSPACE, writable=True))
        if job.server:
            state = folders.server_state(agent, job.space, job.server)
            given.append(Mount(state, STATE, writable=True))
        elif job.space:
            given.append(Mount(folders.workspace(agent), layout.TEAM))
        if job.draft:
            given.append(Mount(folders.draft(agent, job.space), "/draft", writable=True))
        for mount in given:
            if not mount.source.is_dir():
                raise JobFailed(
                    f"{mount.source} is missing. Give the bot and the workers one SELFWRIGHT_HOME."
                )
        if (hosts := folders.link(job.instance) / "hosts").is_file():
            given.append(Mount(hosts, layout.HOSTS))  # The bot rewrites it as hosts are approved.
        if (skills := folders.link(job.instance) / "skills").is_dir():
            given.append(Mount(skills, "/app/skills"))
        accounts = self._cache.files(layout.accounts())
        return [
            *given,
            *(Mount(accounts / name, f"/etc/{name}") for name in layout.accounts()),
            Mount(self._cache.files(source_files(job.revision)), "/app/src"),
            Mount(self._cache.files(layout.node_preload()), layout.NODE_PRELOAD),
            *bundle_mounts(self._cache, self._images.ca_bundle),
            *server_mounts(self._cache, image, job.revision),
        ]

    def _environment(self, job: Start, mounts: list[Mount], system_path: str) -> dict[str, str]:
        runner = layout.runner_environment(job.boot, system_path)
        return public_registries(self._cache) | layout.ca_variables(mounts) | runner


def running_container(instance: str, boot: str) -> ContainerStatus:
    name, _, slot = instance.partition("_")
    return ContainerStatus(name=name, slot=int(slot or 1), boot=boot, running=True)


def ended_container(
    instance: str, boot: str, exit: ContainerExit, output: bytes, engine_error: str = ""
) -> ContainerStatus:
    # A bot of version 0.1.0 parses this first line, so its wording must stay.
    how = "It was killed." if exit.status is None else f"Exited with status {exit.status}."
    how = f"{how} {engine_error}".strip() + (" It ran out of memory." if exit.out_of_memory else "")
    tail = output[-layout.OUTPUT_TAIL_BYTES :].decode(errors="replace")
    message = f"{how}\n{tail}".strip()
    ended = {"running": False, "exit": exit, "exit_message": message}
    return running_container(instance, boot).model_copy(update=ended)
