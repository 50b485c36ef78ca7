"""The local sandbox's images. Each is a folder, which holds the packages that the host lacks."""

import os
import platform
import ssl
import subprocess
import sys
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from selfwright_workers.folders import agent_owner
from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Package
from selfwright_workers.sandboxes import apt, layout, local_rootfs, network, pip
from selfwright_workers.sandboxes.bubblewrap import USR_ALIASES, confine, python_prefix, system_path
from selfwright_workers.sandboxes.build_container import STEP_ENVIRONMENT, BuildContainer
from selfwright_workers.sandboxes.cache import (
    Cache,
    ImageRecord,
    digest,
    folder_size,
    make_world_readable,
)
from selfwright_workers.sandboxes.layout import Mount
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.settings import WorkerSettings

_HOST_PACKAGES = Path("/var/lib/dpkg/status")
_APT_FOLDERS = ("/etc/apt", "/var/lib/dpkg")
_UNPACK = f"""
set -e -o pipefail
for deb in {apt.ARCHIVES}/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink --no-overwrite-dir -C /tmp/root
    dpkg-deb --info "$deb" postinst 2>/dev/null || true
done
"""
_SEE_DEBIANS_MODULES = 'for d in "$0"/lib/*/site-packages; do echo "$1" > "$d/debian.pth"; done'
_DEBIANS_MODULES = "/usr/lib/python3/dist-packages"
_UNPACKED_NOTE = (
    "Debian's packages are unpacked into the agent's own folder without their scripts, "
    "so one that needs setting up, such as a service, may not work."
)


def _runtime() -> str:
    return digest(python_prefix(), sys.version_info[:2], platform.machine(), agent_owner())


class LocalImages:
    def __init__(self, settings: WorkerSettings, cache: Cache) -> None:
        # pip and Node have their own lists of authorities, and must be told of the machine's.
        hosts_bundle = ssl.get_default_verify_paths().cafile
        self.ca_bundle = settings.ca_bundle or (Path(hosts_bundle) if hosts_bundle else None)
        self.cache = cache

    def folder(self, image_id: str) -> Path:
        return self.cache.root / "images" / image_id

    def check_new_dockerfile(self) -> None:
        raise JobFailed(
            "The local sandbox runs on this machine's own programs, so it can't follow a changed "
            "Dockerfile. Ask for packages instead, or use Docker with SELFWRIGHT_SANDBOX=docker."
        )

    def exists(self, image: ImageRecord) -> bool:
        return image.runtime == _runtime() and self.folder(image.id).is_dir()

    def foundation(self, dockerfile: str, may_run: bool, progress: Progress) -> ImageRecord:
        image = ImageRecord(
            id=digest(dockerfile, _runtime()), dockerfile=dockerfile, runtime=_runtime()
        )
        if not self.exists(image):
            with self.cache.staging() as staging:
                make_foundation(staging)
                self.cache.publish(staging, self.folder(image.id))
        return image

    def current_folder(self, image: ImageRecord) -> Path:
        """Its folder, with links to any libraries that the host has gained since the last use."""
        folder = self.folder(image.id)
        with self.cache.lock("linking"):
            if _HOST_PACKAGES.exists() and _HOST_PACKAGES.stat().st_mtime > folder.stat().st_mtime:
                local_rootfs.link_host(folder / "root")
                os.utime(folder)
        return folder

    @contextmanager
    def build_container(
        self, base: ImageRecord, folder: Mount | None = None
    ) -> Iterator[BuildContainer]:
        original = self.current_folder(base)
        with self.cache.staging() as scratch, self.cache.staging() as copy:
            os.chown(scratch, *agent_owner())
            if folder:
                yield _LocalBuildContainer(self, original, scratch, folder)
                return
            # Debian's files never change, so images share them. Install scripts do change npm's.
            subprocess.run(["cp", "-al", original / "root", copy], check=True)
            subprocess.run(["cp", "-a", "--reflink=auto", original / "packages", copy], check=True)
            packages = Mount(copy / "packages", layout.PACKAGES, writable=True)
            yield _LocalBuildContainer(self, copy, scratch, packages)

    def prune(self, keep: set[str]) -> None:
        for folder in list(self.cache.root.glob("images/*")):
            if folder.name not in keep:
                self.cache.discard(folder)


def make_foundation(folder: Path) -> None:
    local_rootfs.write_etc(folder / "root")
    local_rootfs.link_host(folder / "root")
    (folder / "packages").mkdir()
    make_world_readable(folder)
    os.chown(folder / "packages", *agent_owner())


class _LocalBuildContainer(BuildContainer):
    def __init__(self, images: LocalImages, image: Path, scratch: Path, output: Mount) -> None:
        self._images = images
        self._image = image
        self._scratch = scratch
        self._mounts = [Mount(scratch, "/tmp", writable=True), output]
        self._mounts += network.bundle_mounts(images.cache, images.ca_bundle)
        self._environment = STEP_ENVIRONMENT | layout.ca_variables(self._mounts)
        self._environment |= network.proxies(shares_loopback=True)
        self._environment["PATH"] = system_path()

    def execute(self, argv: Sequence[str], env: Mapping[str, str], apt: bool) -> tuple[int, str]:
        if not apt:
            return self._confined(self._image, [], argv, env)
        # This is the host's apt, which must see the host's list of installed packages.
        with self._images.cache.staging() as bare:
            make_foundation(bare)
            (bare / "root/etc/apt").mkdir()
            mounts = [Mount(Path(path), path) for path in _APT_FOLDERS if Path(path).is_dir()]
            if (self._scratch / "root").is_dir():
                mounts.append(Mount(self._image / "root", "/tmp/root", writable=True))
            return self._confined(bare, mounts, argv, env)

    def _confined(
        self, image: Path, mounts: list[Mount], argv: Sequence[str], env: Mapping[str, str]
    ) -> tuple[int, str]:
        folders = self._images.cache.folders
        done = subprocess.run(
            confine(folders, image, self._mounts + mounts, argv, cwd="/tmp", network=True),
            env={**self._environment, **env},
            umask=0o022,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return done.returncode, done.stdout.decode(errors="replace")

    def install_debs(self, command: Sequence[str], present: Collection[Package]) -> tuple[int, str]:
        status, plan = self.execute([*command, "--simulate"], {}, True)
        if status == 0 and (new := [each for each in apt.planned(plan) if each not in present]):
            self._unpack(command, new)
        return status, plan

    def _unpack(self, command: Sequence[str], new: Sequence[Package]) -> None:
        download = [*command[: command.index("install")], "download", *(p.spec for p in new)]
        in_archives = ("env", f"--chdir={apt.ARCHIVES}")
        self.run(*in_archives, *download, failure="apt could not download its packages.", apt=True)

        root = self._image / "root"
        local_rootfs.unlink_host(root)
        for alias in USR_ALIASES:
            if Path("/", alias).is_symlink() and not (root / alias).is_symlink():
                (root / "usr" / alias).mkdir(parents=True, exist_ok=True)
                (root / alias).symlink_to(f"usr/{alias}")
        for folder, _, _ in os.walk(root):
            os.chown(folder, *agent_owner())
            Path(folder).chmod(0o755)
        (self._scratch / "root").mkdir()
        scripts = self.run("bash", "-c", _UNPACK, failure="Could not unpack a package.", apt=True)
        local_rootfs.link_alternatives(root, scripts)
        has_modules = (root / _DEBIANS_MODULES[1:]).is_dir()
        local_rootfs.link_host(root)
        if has_modules:
            pip.create(self, layout.PIP_HOME, see_system=True)
            link = ("sh", "-c", _SEE_DEBIANS_MODULES, layout.PIP_HOME, _DEBIANS_MODULES)
            self.run(*link, failure="Could not show Debian's modules to Python.")
        self.notes = (_UNPACKED_NOTE,)

    def save(self) -> tuple[str, int]:
        image_id, size = uuid.uuid4().hex[:24], folder_size(self._image)
        self._images.cache.publish(self._image, self._images.folder(image_id))
        return image_id, size
