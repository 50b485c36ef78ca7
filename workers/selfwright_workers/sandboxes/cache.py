"""What the workers keep in the data folder. A thing is there whole, or not at all."""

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
from selfwright_workers.revision import Frozen, Package, Revision

# A sweep's list is as old as its wait in the queue, and may lack what was built meanwhile.
GRACE_SECONDS = 3600


class Script(Frozen):
    """An npm package's install scripts, which have not run."""

    folder: str
    description: str


class Image(Frozen):
    """What an image holds. This outlives the image, to tell what a rebuild has to match."""

    id: str
    dockerfile: str
    runtime: str  # Names its Python and Node, for which servers' packages are installed.
    size: int = 0
    layers: int = 0
    packages: tuple[Package, ...] = ()
    dependencies: tuple[Package, ...] = ()
    commands: frozenset[str] = frozenset()  # Paths that its packages brought.
    scripts: tuple[Script, ...] = ()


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


def write_whole(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def open_to_all(folder: Path) -> None:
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
    def draft(self) -> Iterator[Path]:
        """A new folder, which goes again unless it is published."""
        folder = self.root / "drafts" / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            remove(folder)

    def publish(self, draft: Path, folder: Path) -> None:
        folder.parent.mkdir(exist_ok=True)
        try:
            draft.rename(folder)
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
            with self.draft() as draft:
                for name, text in files.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_bytes(text.encode())
                open_to_all(draft)
                self.publish(draft, folder)
        os.utime(folder)
        return folder

    def record_file(self, image_id: str) -> Path:
        return self.root / "records" / f"{digest(image_id)}.json"

    def record(self, image: Image) -> None:
        write_whole(self.record_file(image.id), image.model_dump_json())

    def image(self, image_id: str) -> Image | None:
        return _read_record(self.record_file(image_id))

    def images(self) -> list[Image]:
        files = sorted(self.root.glob("records/*.json"))
        return [image for file in files if (image := _read_record(file))]

    def discard(self, path: Path) -> None:
        """Moved aside first, so that a sweep that is killed leaves no half of a thing in use."""
        with self.draft() as draft:
            path.rename(draft / "discarded")

    def sweep(self, keep: set[Path]) -> None:
        for shelf in ("records", "servers", "files", "drafts"):
            for path in list(self.root.glob(f"{shelf}/*")):
                with suppress(FileNotFoundError):
                    if path not in keep and time.time() - path.stat().st_mtime > GRACE_SECONDS:
                        self.discard(path)


def source_files(revision: Revision) -> dict[str, str]:
    files = revision.files.items()
    return {path.removeprefix("src/"): text for path, text in files if path != "Dockerfile"}


def _read_record(file: Path) -> Image | None:
    try:
        return Image.model_validate_json(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
