"""The settings that a worker needs. None of them is a chat token or the model key."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from selfwright_workers.folders import Folders


class WorkerSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SELFWRIGHT_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: Path.home() / ".local/share/selfwright")
    base_image: str = "debian:trixie-slim"
    build_network: str | None = None
    ca_bundle: Path | None = None

    @property
    def folders(self) -> Folders:
        return Folders(self.home.expanduser().resolve())
