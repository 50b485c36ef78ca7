"""A revision: all that defines an agent's environment."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Manager = Literal["apt", "npm", "pip"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Package(Frozen):
    """A package from a registry. Its name and version can't be a flag, URL, path or shell text."""

    manager: Manager
    name: str
    version: str | None = None  # Exact once built.

    @property
    def key(self) -> str:
        return f"{self.manager} {self.name}"


class Server(Frozen):
    """An MCP server: a command, or a URL. `env` and `headers` hold secrets by name only."""

    name: str
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    # A build fills these in for `npx` and `uvx`: what was fetched, and the argv that runs it.
    package: Package | None = None
    dependencies: tuple[Package, ...] = ()
    launch: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return f"server {self.name}"


class Revision(Frozen):
    files: dict[str, str]  # "Dockerfile" and everything under "src/", by relative path.
    packages: tuple[Package, ...] = ()
    dependencies: tuple[Package, ...] = ()  # What came along with `packages`.
    servers: tuple[Server, ...] = ()
    hosts: tuple[str, ...] = ()
