"""The file: a gzipped tar that starts with a manifest and ends with a checksum.

Every later format must keep the checksum and the manifest's `format`, so that any version can tell
a damaged backup from a newer one.
"""

import gzip
import hashlib
import io
import json
import os
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from pydantic import AwareDatetime, BaseModel

from selfwright_bot.base.errors import Refused
from selfwright_memory.packing import CHUNK

FORMAT = 2
RULES = "rules.md"
_MANIFEST = "selfwright-backup.json"
_COMPRESSION = 3  # Higher levels take several times as long, and save little.


class Manifest(BaseModel):
    format: int = FORMAT
    version: str  # Of the Selfwright that wrote it.
    taken: AwareDatetime
    secrets: list[str]  # The names of all that were set, whether or not their values are in it.


class UnusableBackup(Exception):
    """Says what is wrong with a backup, as the end of a sentence about it."""


def sent_file_path(path: str) -> str:
    """Where the bot's copy of an outgoing file lies in a data folder, wherever that one was."""
    return "/".join(["sent", *PurePosixPath(path).parts[-2:]])


@contextmanager
def writing(path: Path, manifest: Manifest) -> Iterator[tarfile.TarFile]:
    with open(path, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        with (
            gzip.GzipFile("", "wb", _COMPRESSION, file, mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w", encoding="utf-8") as tar,
        ):
            data = manifest.model_dump_json(indent=2).encode()
            member = tarfile.TarInfo(_MANIFEST)
            member.size, member.mtime = len(data), int(manifest.taken.timestamp())
            tar.addfile(member, io.BytesIO(data))
            yield tar
        file.write(_checksum_trailer(file, file.tell()))
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def reading(path: Path) -> Iterator[tuple[Manifest, tarfile.TarFile]]:
    """Yields once the whole file is known to be as it was written. `next` gives the members."""
    try:
        with path.open("rb") as file:
            _verify_checksum(file)
            file.seek(0)
            try:
                with tarfile.open(fileobj=file, mode="r:gz", encoding="utf-8") as tar:
                    yield _manifest(tar), tar
            except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError):
                raise UnusableBackup(
                    "is damaged: it can't be unpacked. Use another backup"
                ) from None
    except UnusableBackup as fault:
        raise Refused(f"Nothing was restored. {path} {fault}.") from None


def _checksum_trailer(file: BinaryIO, length: int) -> bytes:
    """The SHA-256 of what comes before, as the comment of an empty gzip member, which tar skips."""
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, length, CHUNK):
        digest.update(file.read(min(CHUNK, length - start)))
    comment = f"selfwright sha256:{digest.hexdigest()}\0".encode()
    return b"\x1f\x8b\x08\x10\0\0\0\0\0\xff" + comment + b"\x03\0" + bytes(8)


def _verify_checksum(file: BinaryIO) -> None:
    length = file.seek(0, os.SEEK_END) - len(_checksum_trailer(file, 0)) if file.seekable() else 0
    if _checksum_trailer(file, length) != file.read(CHUNK):
        raise UnusableBackup(
            "is cut short, was changed, or is not a file from `selfwright backup`. "
            "Copy it again, or use another backup"
        )


def _manifest(tar: tarfile.TarFile) -> Manifest:
    first = tar.next()
    if not (
        first and first.name == _MANIFEST and first.isreg() and (data := tar.extractfile(first))
    ):
        raise ValueError("no manifest")
    text = data.read(CHUNK)
    match json.loads(text):
        case {"format": int(number)} if number > FORMAT:
            raise UnusableBackup(
                f"is from a newer Selfwright: it has format {number}, and this version reads up "
                f"to {FORMAT}. Upgrade this one"
            )
    return Manifest.model_validate_json(text)
