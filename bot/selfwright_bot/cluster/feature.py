"""Closes the volumes that nothing uses, and hands them to `selfwright backup`."""

from collections.abc import Callable, Collection
from pathlib import Path

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.base.types import Json
from selfwright_bot.cluster.volumes import VolumeWorkspaces
from selfwright_bot.domain.agents import Space
from selfwright_bot.domain.feature import Feature
from selfwright_workers.jobs import JobFailed


def volumes_feature(
    workspaces: VolumeWorkspaces, in_use: Callable[[], Collection[Space]], tasks: Tasks
) -> Feature:
    async def volumes(agent: str) -> Json:
        return {"spaces": [space.folder for space in workspaces.spaces_of(agent)]}

    async def download(agent: str, space: str | None, file: str) -> Json:
        try:
            report = await workspaces.of(Space(agent, space or "")).download(Path(file))
        except JobFailed as failure:
            return {"left_out": [("", failure.summary.rstrip("."))], "changing": []}
        except OSError as error:
            raise Refused(f"No backup was made. Cannot write {file}: {error.strerror}.") from None
        return report._asdict()

    async def close_idle() -> None:
        await workspaces.close_idle(in_use())

    return Feature(
        controls={"volumes": volumes, "download volume": download},
        reconcile=[lambda: tasks.ensure("close volumes", close_idle)],
    )
