"""What a backup holds and lacks, gathered while it is written."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class BackupReport:
    agents: int
    secrets: list[str]
    unreached: list[tuple[str, str]] = field(default_factory=list)  # Whole workspaces, and why.
    left_out: list[tuple[str, str]] = field(default_factory=list)  # Paths in the others, and why.
    changing: list[str] = field(default_factory=list)
    server_state: list[str] = field(default_factory=list)  # Folders left out with the secrets.
