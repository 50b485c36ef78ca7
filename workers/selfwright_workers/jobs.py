"""The jobs that a worker will run, and what each returns. All are harmless to repeat.

A job names things and never gives a host path, since whoever reaches Redis can write one.
"""

import re
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field

from selfwright_workers.revision import Frozen, Revision

SandboxKind = Literal["docker", "local"]
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]{0,62}$")]
Result = TypeVar("Result", bound=Frozen)


class JobFailed(Exception):
    """A job could not be done. `lines` are the lines of its output that say why."""

    def __init__(self, summary: str, lines: str = "") -> None:
        super().__init__(f"{summary}\n{lines}".strip())
        self.summary = summary
        self.lines = lines


class ImageMissing(JobFailed):
    """The image, or a server's package, is gone. Building the revision again brings it back."""


class Outage(JobFailed):
    """The engine, Redis or the workers are away. That says nothing about the job."""


class Job(Frozen, Generic[Result]):
    pass


class Done(Frozen):
    pass


class Choice(Frozen):
    sandbox: SandboxKind


class Probe(Job[Choice]):
    """Check that the wanted sandbox works. `auto` prefers Docker."""

    wanted: SandboxKind | Literal["auto"]


class Built(Frozen):
    revision: Revision  # As asked, with every version, dependency and launch filled in.
    image: str
    added_bytes: int = 0  # This and `commands` are relative to the parent.
    commands: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # Install scripts that wait for approval, one line each.
    notes: tuple[str, ...] = ()  # What else an admin should know, one sentence each.


class Parcel(Frozen):
    """An image in the registry. Its name is left out: each worker uses its own setting."""

    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
    record: str  # What it holds, which only workers read.
    notes: tuple[str, ...] = ()


class Build(Job[Built]):
    """Build a revision, on top of `parent_image` where that saves work.

    Until it is `approved`, no third-party code runs, and `Built.skipped` names what was left out.
    With a registry, a worker that lacks the image answers with an `Order` for it. The job is then
    sent again, with what that `delivered`.
    """

    sandbox: SandboxKind
    revision: Revision
    parent_image: str | None = None
    approved: bool = False
    delivered: Parcel | None = None


class Order(Job[Parcel]):
    """Make a build's image and push it. This holds all that a machine needs to know for that."""

    sandbox: Literal["docker"] = "docker"
    registry: str
    build: Build
    parent: str | None  # The record of `build.parent_image`.
    base: Parcel | None  # Where to start, unless from the Dockerfile.
    base_image: str
    architecture: str
    owner: tuple[int, int]  # The user and group that agents run as on their host.


class Start(Job[Done]):
    """Have exactly one container of this name, and that one with this `boot`."""

    sandbox: SandboxKind
    name: Name
    boot: Name  # The runner repeats it on the link, so that a stale container can be refused.
    revision: Revision
    image: str
    workspace: bool = True  # Without: an empty one, which goes when the container does.
    draft: bool = False


class Stop(Job[Done]):
    """Stop and remove the container of this name, if there is one."""

    sandbox: SandboxKind
    name: Name


class Container(Frozen):
    name: str
    boot: str
    running: bool
    last_words: str = ""  # Once it has ended: its exit status and the end of its output.

    @property
    def was_killed(self) -> bool:
        """By SIGKILL or SIGTERM, or with its engine (255), and not for want of memory."""
        status = self.last_words.partition("\n")[0]
        killed = re.match(r"It was killed|Exited with status (137|143|255)\b", status)
        return bool(killed) and "out of memory" not in status


class Containers(Frozen):
    containers: tuple[Container, ...]


class Survey(Job[Containers]):
    """List this installation's containers."""

    sandbox: SandboxKind


class Sweep(Job[Done]):
    """Remove this installation's images, sources and server packages, but for those named."""

    sandbox: SandboxKind
    keep: tuple[Built, ...]
