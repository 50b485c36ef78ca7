"""Fetches workspaces from Kubernetes for a backup. Only a running bot can reach them."""

import tarfile
from collections.abc import Iterator
from pathlib import Path

from selfwright_bot.app.control import ask
from selfwright_bot.backup.report import BackupReport
from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_memory.folder import Folder, remove_tree
from selfwright_memory.moving import unpack_space
from selfwright_memory.unpacking import Misplaced
from selfwright_workers.folders import Folders, agent_owner


def fetched_volumes(
    folders: Folders, agent: str, scratch: Path, report: BackupReport
) -> Iterator[tuple[Folders, str | None]]:
    """Each space in turn, laid out in a data folder of its own until the next is asked for."""
    copy, tar = Folders(scratch / "volume"), (scratch / "volume.tar").absolute()
    for space in _ask(folders, {"do": "volumes", "agent": agent})["spaces"]:
        root = copy.agent(agent, space)
        name = root.relative_to(copy.home)
        wish = {"do": "download volume", "agent": agent, "space": space, "file": str(tar)}
        packed = _ask(folders, wish)
        if whole := [why for path, why in packed["left_out"] if not path]:  # No path: the volume.
            report.unreached.append((str(name), whole[0]))
            continue
        report.left_out.extend((str(name / path), why) for path, why in packed["left_out"])
        report.changing.extend(str(name / path) for path in packed["changing"])
        try:
            unpack_space(tar, Folder(root, agent_owner()))
            tar.unlink()
            yield copy, space
        except (Misplaced, tarfile.TarError):
            report.unreached.append((str(name), "Its pod sent something that is not a workspace"))
        finally:
            remove_tree(copy.home)


def _ask(folders: Folders, wish: Json) -> Json:
    if not (answer := ask(folders, wish, None)):
        raise Refused(
            "No backup was made. The workspaces are on the cluster, and only a running bot can "
            "reach them. Start it, and run this beside it."
        )
    return answer
