"""What `RevisionBuilder` needs of a sandbox: its images, and a container to install in."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Manager, Package
from selfwright_workers.sandboxes.cache import ImageRecord
from selfwright_workers.sandboxes.layout import Mount
from selfwright_workers.sandboxes.network import without_passwords
from selfwright_workers.sandboxes.protocol import Progress

STEP_ENVIRONMENT = {"HOME": "/tmp/home", "LANG": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive"}
_ARGUMENT_CHARACTERS = 30_000  # The kernel takes 128 KiB in one argument.
_COMPLAINT = re.compile(
    r"^E:|^Err:|^dpkg: |error|ERR!|Depends:|Conflicts:|requested|depends on", re.I
)
_NOISE = re.compile(
    r"complete log|_logs/|^npm (error|ERR!)( 404)?\s*$|Note that you can also|tarball, folder"
    r"|Ignored the following|for help visit|^\S+ \S+\s+at |^(Get:|Selecting|Preparing|Unpacking)"
)


def error_lines(output: str) -> str:
    lines = [line.rstrip() for line in without_passwords(output).splitlines()]
    lines = [line for line in dict.fromkeys(lines) if line and not _NOISE.search(line)]
    complaints = [line for line in lines if _COMPLAINT.search(line)]
    shown = complaints[:15] or lines[-15:]
    return "\n".join(line if len(line) < 300 else f"{line[:150]}…{line[-150:]}" for line in shown)


def installed_package(manager: Manager, name: str, version: str) -> Package:
    """A package that a manager says it installed, which a rebuild must be able to ask for."""
    try:
        return Package(manager=manager, name=name, version=version)
    except ValueError:
        spec = f"{name} {version}"[:100]
        raise JobFailed(f"The {manager} package {spec!r} has no name that can be pinned.") from None


def split_dependencies(
    wanted: Sequence[Package], found: Sequence[Package]
) -> tuple[tuple[Package, ...], tuple[Package, ...]]:
    """The wanted packages at the versions that were found, and their dependencies."""
    first = {package.key: package for package in reversed(found)}
    if missing := [package.spec for package in wanted if package.key not in first]:
        raise JobFailed(f"{', '.join(missing)} did not get installed. Check the name.")
    packages = tuple(p.model_copy(update={"version": first[p.key].version}) for p in wanted)
    others = set(found) - {first[package.key] for package in wanted}
    return packages, tuple(sorted(others, key=lambda package: (package.manager, package.spec)))


class BuildContainer(ABC):
    """A throwaway container with the network, where packages are installed.

    Steps run as the agent's user, with nothing that pip or npm installed on their PATH.
    """

    notes: tuple[str, ...] = ()

    @abstractmethod
    def execute(self, argv: Sequence[str], env: Mapping[str, str], apt: bool) -> tuple[int, str]:
        """Return the exit status and the output. An `apt` step may change the system's files."""

    @abstractmethod
    def install_debs(self, command: Sequence[str], present: Collection[Package]) -> tuple[int, str]:
        """Carry out this `apt-get install`. Return its status, and what apt said it would do."""

    @abstractmethod
    def save(self) -> tuple[str, int]:
        """Keep the result as an image, and return its id and size."""

    def run(
        self, *argv: str, failure: str, env: Mapping[str, str] | None = None, apt: bool = False
    ) -> str:
        status, output = self.execute(argv, env or {}, apt)
        if status != 0:
            raise JobFailed(failure, error_lines(output) or f"Exit status {status}.")
        return output

    def has(self, command: str) -> bool:
        return self.execute(["sh", "-c", 'command -v "$0"', command], {}, False)[0] == 0

    def list(self, *folders: str) -> set[str]:
        """The files in those of the folders that exist."""
        script = 'for d; do [ -d "$d" ] && find "$d/" -maxdepth 1 ! -xtype d; done; true'
        output = self.run("sh", "-c", script, "sh", *folders, failure="Could not list a folder.")
        return set(output.splitlines())

    def write(self, path: str, text: str) -> None:
        for start in range(0, len(text) or 1, _ARGUMENT_CHARACTERS):
            how = 'mkdir -p "${0%/*}" && rm -f "$0" && ' if start == 0 else ""
            piece = text[start : start + _ARGUMENT_CHARACTERS]
            script = f'{how}printf %s "$1" >> "$0"'
            self.run("sh", "-c", script, path, piece, failure=f"Could not write {path}.")


class ImageStore(Protocol):
    """One sandbox's images."""

    ca_bundle: Path | None

    def foundation(self, dockerfile: str, may_run: bool, progress: Progress) -> ImageRecord:
        """The Dockerfile's image, with no packages. Its steps are run only if `may_run`."""

    def check_new_dockerfile(self) -> None:
        """Fail, and say why, unless this sandbox can follow a change to the Dockerfile."""

    def exists(self, image: ImageRecord) -> bool: ...

    def build_container(
        self, base: ImageRecord, folder: Mount | None = None
    ) -> AbstractContextManager[BuildContainer]:
        """Start one from `base`, to make a new image or else to install into `folder`."""

    def prune(self, keep: set[str]) -> None:
        """Remove this installation's other images, and what killed builds left behind."""
