"""Workspaces on Kubernetes. Each is a volume, reached through a keeper pod while it is in use."""

import asyncio
import logging
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from selfwright_bot.cluster.gateway import Gateway
from selfwright_bot.cluster.keepers import Keeper
from selfwright_bot.domain.agents import Space
from selfwright_bot.jobs.client import JobClient
from selfwright_memory.folder import remove_tree
from selfwright_memory.moving import PARTS, Packed, pack_space
from selfwright_memory.space_files import SpaceFiles
from selfwright_pods.frames import Frames
from selfwright_workers.folders import Folders
from selfwright_workers.jobs import (
    CloseVolume,
    JobFailed,
    ListVolumes,
    OpenVolume,
    Outage,
    VolumeName,
)

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

IDLE_SECONDS = 120
RESTORED = ".restored"  # In the agents' folder, from a restore until the bot's next start.
_RETRY_SECONDS = 10
_DIAL_SECONDS = 30
_SILENT = (
    "The pod that holds its files did not reach the bot. Check SELFWRIGHT_LINK_ADDRESS, the bot's "
    "Service and the NetworkPolicies."
)


class VolumeWorkspace:
    is_local = False

    def __init__(
        self, name: VolumeName, folders: Folders, jobs: JobClient, gateway: Gateway
    ) -> None:
        self.has_volume = False
        self._name = name
        self._folders = folders
        self._jobs = jobs
        self._gateway = gateway
        self._keeper: Keeper | None = None
        self._has_pod = False
        self._is_deleted = False
        self._failure: JobFailed | None = None
        self._retry_at = 0.0
        self._changing = asyncio.Lock()  # It is being opened or closed.
        self._users = 0
        self._last_used = 0.0

    @property
    def exists(self) -> bool:
        return self.has_volume or bool(self._left_here())

    @property
    def can_be_mounted(self) -> bool:
        return self.has_volume and not self._left_here()

    @property
    def is_open(self) -> bool:
        return bool(self._keeper and self._keeper.is_alive)

    @property
    def is_down(self) -> bool:
        return self._failure is not None

    @property
    def is_idle(self) -> bool:
        """It has a pod that nothing needs."""
        is_needed = self._users or time.monotonic() - self._last_used < IDLE_SECONDS
        return self._has_pod and not (is_needed or self._changing.locked())

    async def run(
        self, work: Callable[Concatenate[SpaceFiles, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        async with self._opened() as keeper:
            return await keeper.run(work, *args, **kwargs)

    def has_same_notes(self, version: str) -> bool:
        return False

    async def download(self, file: Path) -> Packed:
        async with self._opened() as keeper:
            return await keeper.download(file)

    async def close(self, *, delete: bool = False) -> None:
        async with self._changing:
            if self._keeper:
                self._keeper.hang_up()
            self._keeper, self._failure = None, None
            self._last_used = time.monotonic()  # If this fails, the next try is not at once.
            if self._has_pod or (delete and self.has_volume):
                await self._jobs.run(CloseVolume(volume=self._name, delete=delete))
            self._has_pod = False
            if delete:
                self._is_deleted, self.has_volume = True, False

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[Keeper]:
        self._users += 1
        try:
            async with self._changing:
                if not (self._keeper and self._keeper.is_alive):
                    self._keeper = await self._open()
                keeper = self._keeper
            yield keeper
        finally:
            self._users -= 1
            self._last_used = time.monotonic()

    async def _open(self) -> Keeper:
        if self._is_deleted:  # Whoever waited meanwhile must not bring it back.
            raise JobFailed("The workspace has been deleted.")
        if self._failure and time.monotonic() < self._retry_at:
            raise self._failure.with_traceback(None)
        try:
            keeper = await self._start_keeper()
            try:
                await self._move_in(keeper)
            except BaseException:
                keeper.hang_up()
                raise
        except JobFailed as failure:
            if not self._failure:
                log.warning("A workspace of %s can't be opened. %s", self._name.agent, failure)
            self._failure, self._retry_at = failure, time.monotonic() + _RETRY_SECONDS
            raise
        self._failure = None
        return keeper

    async def _start_keeper(self) -> Keeper:
        arrived = asyncio.Event()
        keepers: list[Keeper] = []

        async def serve(frames: Frames) -> None:
            await frames.send(self._name.space is not None)
            keepers.append(keeper := Keeper(frames))
            arrived.set()
            await keeper.listen()

        self._has_pod = True  # Even a job that fails may have made one.
        async with self._gateway.expecting_keeper(serve) as access:
            try:
                await self._jobs.run(OpenVolume(volume=self._name, access=access))
                self.has_volume = True
                with suppress(TimeoutError):
                    await asyncio.wait_for(arrived.wait(), _DIAL_SECONDS)
            except BaseException:
                for keeper in keepers:
                    keeper.hang_up()
                raise
        if not keepers:
            raise Outage(_SILENT)
        return keepers[0]

    def _left_here(self) -> list[Path]:
        """What a restore, or another sandbox, has left for it in the data folder."""
        here = self._folders.agent(self._name.agent, self._name.space)
        return [here / part for part in PARTS if (here / part).exists()]

    async def _move_in(self, keeper: Keeper) -> None:
        if not (parts := self._left_here()):
            return
        try:
            with tempfile.TemporaryDirectory(prefix=".moving-", dir=parts[0].parent) as scratch:
                tar = Path(scratch, "space.tar")
                report = await asyncio.to_thread(pack_space, parts[0].parent, tar)
                if report.left_out:
                    path, why = report.left_out[0]
                    raise OSError(0, f"{why} ({path[:200]!r})")
                await keeper.upload(tar)
                for part in parts:  # Each in one step, or half of it might be moved in again.
                    part.rename(Path(scratch, part.name))
                await asyncio.to_thread(remove_tree, Path(scratch))
        except OSError as error:
            raise JobFailed(
                f"Its files can't be moved from the bot's data folder to their volume: "
                f"{error.strerror}. Mend that in {parts[0].parent}."
            ) from None


class VolumeWorkspaces:
    def __init__(
        self, folders: Folders, jobs: JobClient, gateway: Gateway, *, shares_team: bool
    ) -> None:
        self.shares_team = shares_team
        self._folders = folders
        self._jobs = jobs
        self._gateway = gateway
        self._known: dict[tuple[str, str | None], VolumeWorkspace] = {}

    async def open(self) -> None:
        """After a restore, an empty workspace takes the place of each that the backup lacked."""
        was_restored = (mark := self._folders.agents / RESTORED).exists()
        for volume in (await self._jobs.run(ListVolumes())).volumes:
            self.of(Space(volume.agent, volume.space or "")).has_volume = True
            if was_restored:
                empty = self._folders.workspace(volume.agent, volume.space)
                empty.mkdir(parents=True, exist_ok=True)
        mark.unlink(missing_ok=True)

    def of(self, space: Space) -> VolumeWorkspace:
        if (key := (space.agent, space.folder)) not in self._known:
            name = VolumeName(agent=space.agent, space=space.folder)
            self._known[key] = VolumeWorkspace(name, self._folders, self._jobs, self._gateway)
        return self._known[key]

    def spaces_of(self, agent: str) -> list[Space]:
        names = {space or "" for owner, space in self._known if owner == agent}
        names |= {"", *self._folders.spaces(agent)}
        spaces = (Space(agent, name) for name in sorted(names))
        return [space for space in spaces if self.of(space).exists]

    async def remove(self, space: Space) -> None:
        for agent, folder in list(self._known):
            if agent == space.agent and space.folder in (None, folder):
                await self.of(Space(agent, folder or "")).close(delete=True)
                self._known.pop((agent, folder), None)
        await asyncio.to_thread(remove_tree, self._folders.agent(space.agent, space.folder))

    async def close_idle(self, in_use: Collection[Space]) -> None:
        """A keeper stays for as long as a container has its volume."""
        mounted = set(map(self.of, in_use))
        for workspace in list(self._known.values()):
            if workspace.is_idle and workspace not in mounted:
                with suppress(JobFailed):  # Its keeper has ended, and the pod goes at the next try.
                    await workspace.close()
