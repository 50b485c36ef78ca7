"""The settings that a worker needs. None of them is a chat token or the model key."""

import os
from pathlib import Path

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from selfwright_workers.folders import Folders
from selfwright_workers.logs import LogFormat


def _default_home() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (data if data.is_absolute() else Path.home() / ".local/share") / "selfwright"


class WorkerSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SELFWRIGHT_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    home: Path = Field(default_factory=_default_home)
    base_image: str = "debian:trixie-slim"
    build_network: str | None = None
    ca_bundle: Path | None = None
    registry: str | None = None
    log_format: LogFormat = "text"

    # For Kubernetes.
    link_address: str | None = None
    namespace: str | None = None
    pod_image: str | None = None
    pull_secret: str | None = None
    runtime_class: str | None = None
    storage_class: str | None = None
    team_storage_class: str | None = None

    @field_validator("home", "ca_bundle")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        """Docker, and programs that run in another folder, must find the same files."""
        os.fsencode(path or "")  # A name that this locale can't spell is a wrong value.
        try:
            return path and path.expanduser().absolute()
        except RuntimeError as unknown_user:
            raise ValueError(unknown_user) from None

    def missing_for_kubernetes(self) -> str | None:
        """A sentence that names the settings that this sandbox lacks, if any."""
        needed = ("link_address", "namespace", "pod_image", "registry")
        names = [f"SELFWRIGHT_{name.upper()}" for name in needed if not getattr(self, name)]
        return f"For the kubernetes sandbox, set {', '.join(names)}." if names else None

    @property
    def folders(self) -> Folders:
        return Folders(self.home.resolve())
