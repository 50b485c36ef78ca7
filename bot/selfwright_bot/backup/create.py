"""Takes a backup, whether or not the bot runs. It changes nothing in the data folder."""

import os
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from selfwright_bot.backup import archive
from selfwright_bot.backup.report import BackupReport
from selfwright_bot.backup.volumes import fetched_volumes
from selfwright_bot.base.errors import Refused
from selfwright_bot.store.database import damage_in
from selfwright_bot.store.store import FILE_NAME
from selfwright_bot.store.vault import Vault
from selfwright_memory.moving import trees_in
from selfwright_memory.packing import Packer, need_room
from selfwright_memory.server_state import SECRET_HOMES
from selfwright_workers.folders import Folders

_WAITING_FILES = (
    "SELECT json_extract(body, '$.path') FROM posts"
    " WHERE version > delivered AND json_extract(body, '$.kind') = 'file'"
)


def create_backup(
    folders: Folders, file: Path, *, with_secrets: bool, from_volumes: bool = False
) -> BackupReport:
    try:
        _check_paths(folders, file)
        # Beside the file, so that it gets its name in one step, and only once it is whole.
        with tempfile.TemporaryDirectory(prefix=".selfwright-backup-", dir=file.parent) as scratch:
            report = _write(folders, Path(scratch, "backup"), with_secrets, from_volumes)
            _check_paths(folders, file)
            Path(scratch, "backup").rename(file)
    except OSError as error:
        raise Refused(
            f"No backup was made: {error.strerror}. Check that you can read {folders.home}, and "
            f"that {file.parent.absolute()} is a folder that you can write, with room in it."
        ) from None
    except sqlite3.Error as error:
        if damage := damage_in(error, folders.home / FILE_NAME):
            raise Refused(f"No backup was made. {damage}") from None
        raise Refused(
            f"No backup was made. Cannot copy {folders.home / FILE_NAME}: {error}. "
            f"Check its permissions, and the free space in {file.parent.absolute()}."
        ) from None
    return report


def _check_paths(folders: Folders, file: Path) -> None:
    if not (folders.home / FILE_NAME).exists():
        raise Refused(
            f"There is nothing to back up, since no bot has run in {folders.home}. "
            "Check SELFWRIGHT_HOME."
        )
    if file.is_dir():
        raise Refused(f"{file} is a folder. Name a file, such as {file / 'selfwright.tar.gz'}.")
    if file.is_symlink() or file.exists():
        raise Refused(f"{file} exists already. Give another name, or remove it first.")
    if file.parent.resolve().is_relative_to(folders.agents):
        raise Refused(f"An agent could read {file}. Put the backup outside the data folder.")


def _write(folders: Folders, file: Path, with_secrets: bool, from_volumes: bool) -> BackupReport:
    home, store = folders.home, file.with_name(FILE_NAME)
    secrets = Vault(home).names()
    manifest = archive.Manifest(
        version=version("selfwright"), taken=datetime.now(UTC), secrets=secrets
    )
    need_room(file.parent, 2 * (home / FILE_NAME).stat().st_size)
    # Not through `Store`, which wants its own schema: this must work just before a migration too.
    with closing(sqlite3.connect(home / FILE_NAME)) as live:
        live.execute("VACUUM INTO ?", [str(store.absolute())])  # One moment, and no deleted rows.
    with closing(sqlite3.connect(store)) as copy:
        agents = [id for (id,) in copy.execute("SELECT id FROM agents WHERE NOT retired")]
        paths = [archive.sent_file_path(path) for (path,) in copy.execute(_WAITING_FILES)]
    paths += [f"secrets/{name}" for name in secrets if with_secrets]
    paths.append(archive.RULES)
    report = BackupReport(len(agents), secrets)

    with archive.writing(file, manifest) as tar:
        member = tarfile.TarInfo(FILE_NAME)
        member.size, member.mode = store.stat().st_size, 0o600
        member.mtime = int(manifest.taken.timestamp())
        with store.open("rb") as data:
            tar.addfile(member, data)
        _pack(tar, home, list(dict.fromkeys(paths)), file.parent, report)
        for id in agents:
            spaces: Iterable[tuple[Folders, str | None]]
            if from_volumes:
                spaces = fetched_volumes(folders, id, file.parent, report)
            else:
                spaces = [(folders, space) for space in (None, *folders.spaces(id))]
            for held, space in spaces:
                own, skipped = _paths_of(held, id, space, with_secrets)
                report.server_state.extend(skipped)
                _pack(tar, held.home, own, file.parent, report)
    return report


def _paths_of(
    folders: Folders, agent: str, space: str | None, with_secrets: bool
) -> tuple[list[str], list[str]]:
    """A space's folders, and what to leave out: a server may have written its secret down."""
    root = folders.agent(agent, space)
    workspace, draft, *states = (f"{root.relative_to(folders.home)}/{t}" for t in trees_in(root))
    if with_secrets:
        return [workspace, draft, *states], []
    homes = f"{workspace}/{SECRET_HOMES}"
    return [workspace, draft], states + [homes] * os.path.lexists(folders.home / homes)


def _pack(
    tar: tarfile.TarFile, home: Path, paths: list[str], scratch: Path, report: BackupReport
) -> None:
    packer = Packer(tar, home, scratch, report.server_state)
    for path in paths:
        packer.add(path)
    report.left_out.extend(packer.left_out)
    report.changing.extend(packer.changing)
