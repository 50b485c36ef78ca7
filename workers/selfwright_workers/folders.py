"""The layout of the data folder, for both the bot and the workers."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

UNPRIVILEGED_ID = 10001
SPACES = "spaces"
SERVERS = "servers"
STATE = "/state"  # Where an isolated server sees its folder.
_LONGEST_RUNTIME_PATH = 60  # A socket's whole path must fit in about 100 bytes.


def agent_owner() -> tuple[int, int]:
    """The user and group that agents run as: ours, unless we are root."""
    if os.geteuid() == 0:
        return UNPRIVILEGED_ID, UNPRIVILEGED_ID
    return os.geteuid(), os.getegid()


@dataclass(frozen=True)
class Folders:
    home: Path

    @property
    def installation(self) -> str:
        """Tells our containers and images from those of another data folder."""
        return hashlib.sha256(bytes(self.home)).hexdigest()[:12]

    @property
    def runtime(self) -> Path:
        """Sockets and process ids."""
        inside = self.home / "run"
        if len(bytes(inside)) <= _LONGEST_RUNTIME_PATH:
            return inside
        return Path("/tmp") / f"selfwright-{self.installation}"

    @property
    def cache(self) -> Path:
        """What workers make, and can make again."""
        return self.home / "cache"

    @property
    def agents(self) -> Path:
        """May be a disk of its own."""
        return self.home / "agents"

    def agent(self, name: str, space: str | None = None) -> Path:
        """With a space: that private one's folder, which lies in the agent's."""
        return self.agents / name / SPACES / space if space else self.agents / name

    def spaces(self, name: str) -> list[str]:
        """The private ones that have a folder."""
        return sorted(each.name for each in self.agent(name).glob(f"{SPACES}/*"))

    def workspace(self, name: str, space: str | None = None) -> Path:
        return self.agent(name, space) / "workspace"

    def draft(self, name: str, space: str | None = None) -> Path:
        return self.agent(name, space) / "draft"

    def server_state(self, name: str, space: str | None, server: str) -> Path:
        """An isolated server's own folder. It lies beside the workspace, so no space sees it."""
        return self.agent(name, space) / SERVERS / server / "state"

    def link(self, name: str) -> Path:
        """Holds `link.sock` and `proxy.sock`. The container sees it as /run/link."""
        return self.runtime / "links" / name
