"""What the workers keep in the data folder. Each item is written whole, or not at all."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from selfwright_workers.folders import Folders
from selfwright_workers.jobs import SandboxKind
from selfwright_workers.revision import Frozen, Package

# Newer items are never pruned, since they may have been built while the job waited in its queue.
GRACE_SECONDS = 3600


class InstallScript(Frozen):
    """An npm package's install scripts, which have not run."""

    folder: str
    description: str


class ImageRecord(Frozen):
    """What an image holds. This outlives the image, to tell what a rebuild has to match."""

    id: str
    dockerfile: str
    runtime: str  # Names its Python and Node, for which servers' packages are installed.
    size: int = 0
    layers: int = 0
    packages: tuple[Package, ...] = ()
    dependencies: tuple[Package, ...] = ()
    commands: frozenset[str] = frozenset()  # Paths that its packages brought.
    scripts: tuple[InstallScript, ...] = ()


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def folder_size(folder: Path) -> int:
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sum(file.lstat().st_size for file in files)


def remove(path: Path) -> None:
    if not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # A package may hold folders that even their owner can't write to.
        subprocess.run(["chmod", "-R", "u+rwX", path], check=False, capture_output=True)
        shutil.rmtree(path, ignore_errors=True)


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def make_world_readable(folder: Path) -> None:
    """Let the agent's user read what we wrote there, whatever our umask."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.is_dir() else 0o644)


class Cache:
    def __init__(self, folders: Folders, kind: SandboxKind) -> None:
        self.folders = folders
        self.root = folders.cache / kind

    @contextmanager
    def lock(self, name: str, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        with (self.root / "locks" / name).open("w") as file:
            fcntl.flock(file, mode)
            yield

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A new folder, which is removed afterwards unless it has been published."""
        folder = self.root / "drafts" / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            remove(folder)

    def publish(self, staging: Path, folder: Path) -> None:
        folder.parent.mkdir(exist_ok=True)
        try:
            staging.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another job made the same thing first.
                raise
        os.utime(folder)

    def files_folder(self, files: Mapping[str, str]) -> Path:
        return self.root / "files" / digest(dict(files))

    def files(self, files: Mapping[str, str]) -> Path:
        """A folder that holds just these files, and is named after them."""
        folder = self.files_folder(files)
        if not folder.is_dir():
            with self.staging() as staging:
                for name, text in files.items():
                    (staging / name).parent.mkdir(parents=True, exist_ok=True)
                    (staging / name).write_bytes(text.encode())
                make_world_readable(staging)
                self.publish(staging, folder)
        os.utime(folder)
        return folder

    def record_file(self, image_id: str) -> Path:
        return self.root / "records" / f"{digest(image_id)}.json"

    def record(self, image: ImageRecord) -> None:
        write_atomically(self.record_file(image.id), image.model_dump_json())

    def image(self, image_id: str) -> ImageRecord | None:
        return _read_record(self.record_file(image_id))

    def images(self) -> list[ImageRecord]:
        files = sorted(self.root.glob("records/*.json"))
        return [image for file in files if (image := _read_record(file))]

    def discard(self, path: Path) -> None:
        """Moved aside first, so that a job that is killed leaves nothing half deleted in use."""
        with self.staging() as staging:
            path.rename(staging / "discarded")

    def prune(self, keep: set[Path]) -> None:
        for folder in ("records", "servers", "files", "drafts"):
            for path in list(self.root.glob(f"{folder}/*")):
                with suppress(FileNotFoundError):
                    if path not in keep and time.time() - path.stat().st_mtime > GRACE_SECONDS:
                        self.discard(path)


def _read_record(file: Path) -> ImageRecord | None:
    try:
        return ImageRecord.model_validate_json(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
