"""Builds an image for pods, all on a build machine, since a pod can mount nothing of a host's.

It is the image that Docker would run, with one more layer for what Docker would mount: servers'
packages, the SDK and the CA bundle. A label says what lies beneath that layer and what is in it,
so any build machine can go on from it.
"""

import fcntl
import os
import tarfile
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from socket import gethostname
from typing import IO

from docker.errors import APIError

from selfwright_workers.folders import UNPRIVILEGED_ID, agent_owner
from selfwright_workers.jobs import Build, Built, JobFailed, Prune, PushedImage
from selfwright_workers.revision import Frozen, Revision
from selfwright_workers.sandboxes import layout, network
from selfwright_workers.sandboxes.base import BaseSandbox
from selfwright_workers.sandboxes.cache import Cache, ImageRecord, digest
from selfwright_workers.sandboxes.docker import translate_docker_errors
from selfwright_workers.sandboxes.image_transfer import is_digest
from selfwright_workers.sandboxes.layout import Mount
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.sandboxes.remote_build import BuildMachineImages
from selfwright_workers.sandboxes.revision_builder import RevisionBuilder
from selfwright_workers.sandboxes.servers import CONTENTS_FILE, server_folders, server_mounts
from selfwright_workers.settings import WorkerSettings

_LABEL = "selfwright.last-layer"
# Recorded so that it is pruned as others are. No revision has this Dockerfile to build on.
_FINISHED = ImageRecord(id="", dockerfile="# The last layer", runtime="")


class _ServerFolder(Frozen):
    """One of the cache's folders of packages, as the last layer holds it."""

    name: str
    inside: str  # The part of it that is at `target`.
    target: str
    contents: str


class _LastLayer(Frozen):
    beneath: PushedImage
    folders: tuple[_ServerFolder, ...]
    settings: str  # A digest of its variables and its CA bundle.


class _Parent(Frozen):
    digest: str
    layer: _LastLayer
    beneath: ImageRecord  # With this engine's id.


@translate_docker_errors()
def build_for_pods(job: Build, settings: WorkerSettings, progress: Progress) -> Built:
    if not settings.registry:
        raise JobFailed("Pods get their images from a registry. Set SELFWRIGHT_REGISTRY.")
    # Apart from the images of any bot that runs on this machine, which must stay.
    settings = settings.model_copy(update={"home": settings.folders.cache / "pods"})
    cache = Cache(settings.folders, "docker")
    images = BuildMachineImages(settings, cache, (UNPRIVILEGED_ID, UNPRIVILEGED_ID), progress)
    progress(f"Building on {gethostname()}")
    try:
        with cache.lock("building", fcntl.LOCK_SH):
            return _PodImageBuilder(cache, images, progress).build(job)
    finally:
        with suppress(APIError):  # What no build has used for an hour.
            BaseSandbox(cache, images).prune(Prune(sandbox="docker", keep=()))


class _PodImageBuilder:
    def __init__(self, cache: Cache, images: BuildMachineImages, progress: Progress) -> None:
        self._cache = cache
        self._images = images
        self._progress = progress

    def build(self, job: Build) -> Built:
        parent = self._pull(job.parent_image) if job.parent_image else None
        if parent:
            job = job.model_copy(update={"parent_image": parent.beneath.id})
        builder = RevisionBuilder(self._cache, self._images, job, self._progress)
        image = self._images.transfer.adopt(builder.image_from(builder.closest_image()))
        built = builder.with_servers(image)
        return built.model_copy(update={"image": self._finish(image, built.revision, parent)})

    def _pull(self, name: str) -> _Parent | None:
        """Put it in the cache as if it had been built here. None if the registry has lost it."""
        transfer = self._images.transfer
        if not (is_digest(name) and transfer.is_kept(name)):
            return None
        whole = transfer.pull(PushedImage(digest=name, record=_FINISHED.model_dump_json()))
        label = self._images.client.images.get(whole.id).labels.get(_LABEL)
        layer = _LastLayer.model_validate_json(label) if label else None
        if not (layer and transfer.is_kept(layer.beneath.digest)):
            return None
        beneath = transfer.pull(layer.beneath)
        for folder in layer.folders:
            self._restore(whole, folder)
        return _Parent(digest=name, layer=layer, beneath=beneath)

    def _restore(self, image: ImageRecord, folder: _ServerFolder) -> None:
        """Fetched anew, it would lack what its approved install scripts made."""
        cached = self._cache.root / "servers" / folder.name
        if cached.is_dir():
            return
        with self._cache.staging() as staging:
            (files := staging / folder.inside).mkdir(parents=True)
            os.chown(files, *agent_owner())
            # In a container, so that no link in a package leads anywhere on this machine.
            with self._images.build_container(image, Mount(files, "/mnt", writable=True)) as copier:
                command = ("cp", "-R", "--preserve=timestamps", f"{folder.target}/.", "/mnt")
                copier.run(*command, failure=f"Could not copy {folder.target} from the image.")
            (staging / CONTENTS_FILE).write_text(folder.contents, "utf-8")
            self._cache.publish(staging, cached)

    def _finish(self, image: ImageRecord, revision: Revision, parent: _Parent | None) -> str:
        """The digest of the whole image, which is the parent's if it would hold the same."""
        cache, transfer = self._cache, self._images.transfer
        servers = server_mounts(cache, image, revision)
        bundle = network.bundle_mounts(cache, self._images.ca_bundle)
        variables = network.public_registries(cache) | layout.ca_variables(bundle)
        variables["PATH"] = layout.runner_path(self._images.system_path(image))

        cached = server_folders(cache, image, revision)
        is_same_image = parent and parent.beneath.id == image.id
        layer = _LastLayer(
            beneath=parent.layer.beneath if parent and is_same_image else transfer.keep(image),
            folders=tuple(_described(cached[each.target], each) for each in servers),
            settings=digest(variables, network.read_bundle(self._images.ca_bundle)),
        )
        if parent and layer == parent.layer:
            return parent.digest
        self._progress("Saving the image")
        whole = self._commit(image, [*servers, *bundle], variables, layer)
        return transfer.keep(transfer.adopt(_FINISHED.model_copy(update={"id": whole}))).digest

    def _commit(
        self, base: ImageRecord, files: list[Mount], variables: dict[str, str], layer: _LastLayer
    ) -> str:
        """The container never runs."""
        container = self._images.unstarted_container(base)
        try:
            with tempfile.TemporaryFile(dir=self._cache.root) as archive:
                _pack(files, archive)
                container.put_archive("/", archive)
            config = {
                "Env": [f"{name}={value}" for name, value in variables.items()],
                "Labels": {_LABEL: layer.model_dump_json()},
            }
            return str(self._images.commit(container, config).attrs["Id"])
        finally:
            with suppress(APIError):
                container.remove(force=True, v=True)


def _described(cached: Path, mount: Mount) -> _ServerFolder:
    return _ServerFolder(
        name=cached.name,
        inside=str(mount.source.relative_to(cached)),
        target=mount.target,
        contents=(cached / CONTENTS_FILE).read_text("utf-8"),
    )


def _pack(files: Sequence[Mount], archive: IO[bytes]) -> None:
    def readable_by_all(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        """They were installed as this machine's user, who is not the pod's."""
        entry.mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(fileobj=archive, mode="w") as tar:
        for each in files:
            tar.add(each.source, each.target, filter=readable_by_all)
    archive.seek(0)
