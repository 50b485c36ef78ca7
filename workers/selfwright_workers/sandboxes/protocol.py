"""What a sandbox must do. Each method is one job, and raises `JobFailed` if it can't be done."""

from collections.abc import Callable
from typing import Protocol

from selfwright_workers.jobs import Build, Built, ContainerStatus, Prune, Route, Start

Progress = Callable[[str], None]


class Sandbox(Protocol):
    def check(self) -> None:
        """Fail, with the fix, unless this sandbox works on this machine."""

    def build(self, job: Build, progress: Progress) -> Built: ...

    def start(self, job: Start) -> None: ...

    def route(self, job: Route) -> None: ...

    def stop(self, name: str, slot: int | None = None) -> None: ...

    def list_containers(self) -> list[ContainerStatus]: ...

    def prune(self, job: Prune) -> None: ...
