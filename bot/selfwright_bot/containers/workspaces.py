"""The one way in which the bot reaches a space's files, and how that goes on its own machine."""

import asyncio
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from selfwright_bot.domain.agents import Space
from selfwright_memory.folder import remove_tree
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.folders import Folders, agent_owner

P = ParamSpec("P")
T = TypeVar("T")


class Workspace(Protocol):
    @property
    def is_local(self) -> bool:
        """Whether it is in the data folder, where whoever runs Selfwright may edit it."""

    @property
    def exists(self) -> bool: ...

    @property
    def can_be_mounted(self) -> bool:
        """It exists, and is where a container would look for it."""

    @property
    def is_open(self) -> bool:
        """If not, `run` first has to open it, which takes seconds. No container is using it."""

    @property
    def is_down(self) -> bool:
        """The last try to open it failed."""

    async def run(
        self, work: Callable[Concatenate[SpaceFiles, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`work` is a method of `SpaceFiles`. Raises `JobFailed` if they are out of reach."""

    def has_same_notes(self, version: str) -> bool:
        """False too if that can't be told at once."""

    async def close(self) -> None:
        """Until the next `run`."""


class Workspaces(Protocol):
    @property
    def shares_team(self) -> bool:
        """Whether a private space's container has /team."""

    def of(self, space: Space) -> Workspace: ...

    def spaces_of(self, agent: str) -> list[Space]:
        """Those that have files. An audience is spelled as its folder is."""

    async def remove(self, space: Space) -> None:
        """Once its containers have stopped. With the team's go all of that agent's."""


class LocalWorkspace:
    is_local, is_open, is_down = True, True, False

    def __init__(self, files: SpaceFiles) -> None:
        self._files = files

    @property
    def exists(self) -> bool:
        return self._files.workspace.root.exists()

    @property
    def can_be_mounted(self) -> bool:
        return self.exists

    async def run(
        self, work: Callable[Concatenate[SpaceFiles, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.to_thread(work, self._files, *args, **kwargs)

    def has_same_notes(self, version: str) -> bool:
        return self._files.has_same_notes(version)

    async def close(self) -> None:
        """It holds nothing open."""


class LocalWorkspaces:
    shares_team = True

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._known: dict[tuple[str, str | None], LocalWorkspace] = {}

    def of(self, space: Space) -> LocalWorkspace:
        if (key := (space.agent, space.folder)) not in self._known:
            files = SpaceFiles(self._folders.agent(*key), agent_owner(), private=space.is_private)
            self._known[key] = LocalWorkspace(files)
        return self._known[key]

    def spaces_of(self, agent: str) -> list[Space]:
        return [Space(agent, name) for name in ["", *self._folders.spaces(agent)]]

    async def remove(self, space: Space) -> None:
        for each in [space] if space.is_private else self.spaces_of(space.agent):
            self._known.pop((each.agent, each.folder), None)
        await asyncio.to_thread(remove_tree, self._folders.agent(space.agent, space.folder))
