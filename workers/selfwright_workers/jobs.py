"""The jobs that a worker will run, and what each returns. All are harmless to repeat.

A job names things and never gives a host path, since whoever reaches Redis can write one.

Workers may be a version behind or ahead of the bot, and refuse a field that they don't know. So a
job's `kind`, and the JSON of each job and result, must stay exactly as they were released.
"""

from typing import Annotated, ClassVar, Generic, Literal, TypeVar

from pydantic import ConfigDict, Field, IPvAnyAddress

from selfwright_workers.revision import Frozen, Revision

SandboxKind = Literal["docker", "local", "kubernetes"]
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]{0,62}$")]
# Containers of one name run side by side during a switch, each in a slot. The first is 1.
Slot = Annotated[int, Field(ge=1, le=9999)]
ResultT = TypeVar("ResultT", bound=Frozen)
# The summary of a failed `Probe` that waiting won't mend. A new kind of failure would be refused.
DOCKER_UNUSABLE = "Docker runs, but its containers can't use the data folder."
# The summary of an `Outage` that concerns one space, and that no restart will end within seconds.
NODE_DOWN = "The machine that it runs on does not answer."
UNSCHEDULABLE = "No node of the cluster can take the pod. Make room, or add a node."


def _is_none(value: object) -> bool:
    return value is None


def instance_name(name: str, slot: int | None) -> str:
    """Tells a container from all others. No name has an underscore."""
    return name if slot in (None, 1) else f"{name}_{slot}"


class JobFailed(Exception):
    """A job could not be done. `lines` are the lines of its output that say why."""

    def __init__(self, summary: str, lines: str = "") -> None:
        super().__init__(f"{summary}\n{lines}".strip())
        self.summary = summary
        self.lines = lines


class ImageMissing(JobFailed):
    """The image, or a server's package, is gone. Building the revision again brings it back."""


class Outage(JobFailed):
    """Docker, Redis, the registry or the workers are down, so the job itself may be sound."""


class Job(Frozen, Generic[ResultT]):
    kind: ClassVar[str]  # Its name on Redis.


class Done(Frozen):
    pass


class ChosenSandbox(Frozen):
    sandbox: SandboxKind


class Probe(Job[ChosenSandbox]):
    """Check that the wanted sandbox works. `auto` prefers Docker."""

    kind = "Probe"

    wanted: SandboxKind | Literal["auto"]


class Built(Frozen):
    revision: Revision  # As asked, with every version, dependency and launch filled in.
    image: str
    added_bytes: int = 0  # This and `commands` are relative to the parent.
    commands: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # Install scripts that wait for approval, one line each.
    notes: tuple[str, ...] = ()  # What else an admin should know, one sentence each.


class PushedImage(Frozen):
    """An image in the registry. Its name is left out: each worker uses its own setting."""

    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
    record: str  # Its `ImageRecord` as JSON, which only workers read.
    notes: tuple[str, ...] = ()


class Build(Job[Built]):
    """Build a revision, on top of `parent_image` where that saves work.

    Until it is `approved`, no third-party code runs, and `Built.skipped` names what was left out.
    With a registry, a worker that lacks the image answers with a `RemoteBuild`. The bot runs
    that, and sends this job again with the pushed image in `delivered`.
    """

    kind = "Build"

    sandbox: SandboxKind
    revision: Revision
    parent_image: str | None = None
    approved: bool = False
    delivered: PushedImage | None = None


class RemoteBuild(Job[PushedImage]):
    """Make a build's image and push it. This holds all that a machine needs to know for that."""

    kind = "Order"

    sandbox: Literal["docker"] = "docker"
    registry: str
    build: Build
    parent: str | None  # The record of `build.parent_image`.
    base: PushedImage | None  # Where to start, unless from the Dockerfile.
    base_image: str
    architecture: str
    owner: tuple[int, int]  # The user and group that agents run as on their host.


class PodAccess(Frozen):
    """What one pod needs to reach the bot, and to know that it is the bot."""

    credential: str = Field(repr=False)
    authority: str  # A certificate, as PEM.


class Start(Job[Done]):
    """Have exactly one container of this name in this slot, and that one with this `boot`."""

    kind = "Start"

    sandbox: SandboxKind
    name: Name
    boot: Name  # The runner repeats it on the link, so that a stale container can be refused.
    revision: Revision
    image: str
    workspace: bool = True  # If false, it gets an empty one that is removed with the container.
    draft: bool = False  # Mount the agent's draft folder too.
    # Each is sent only when it is needed, since a worker of version 0.1.0 refuses it.
    agent: Name | None = Field(None, exclude_if=_is_none)  # Whose folders, if not those of `name`.
    space: Name | None = Field(None, exclude_if=_is_none)  # A private one, which also gets /team.
    server: Name | None = Field(None, exclude_if=_is_none)  # It gets /state, and no /team.
    slot: Slot | None = Field(None, exclude_if=_is_none)
    access: PodAccess | None = Field(None, exclude_if=_is_none)  # On Kubernetes.

    @property
    def instance(self) -> str:
        return instance_name(self.name, self.slot)


class Route(Job[Done]):
    """Let a running container listen at these addresses too, and at ports below 1024."""

    kind = "Route"

    sandbox: SandboxKind
    name: Name
    slot: Slot
    addresses: tuple[IPvAnyAddress, ...]

    @property
    def instance(self) -> str:
        return instance_name(self.name, self.slot)


class Stop(Job[Done]):
    """Stop and remove the containers of this name, or only the one in this slot."""

    kind = "Stop"

    sandbox: SandboxKind
    name: Name
    slot: Slot | None = Field(None, exclude_if=_is_none)


class ContainerExit(Frozen):
    """How a container ended."""

    model_config = ConfigDict(extra="ignore")  # So that a later version can say more.

    status: int | None  # None if it was killed before a status could be recorded.
    out_of_memory: bool = False

    @property
    def was_killed(self) -> bool:
        """By SIGKILL (137) or SIGTERM (143), or with its engine (255), and not for its memory."""
        return self.status in (None, 137, 143, 255) and not self.out_of_memory


class ContainerStatus(Frozen):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    name: str
    boot: str
    running: bool
    # Once it has ended, for people to read: its exit status and the end of its output.
    exit_message: str = Field(
        default="", validation_alias="last_words", serialization_alias="last_words"
    )
    # The same for code. It travels beside this model's JSON: see `wire.JobUpdate.of_result`.
    exit: ContainerExit | None = Field(default=None, exclude=True)
    slot: Slot = Field(1, exclude_if=lambda slot: slot == 1)

    @property
    def instance(self) -> str:
        return instance_name(self.name, self.slot)

    @property
    def was_killed(self) -> bool:
        return self.exit is not None and self.exit.was_killed


class ContainerList(Frozen):
    containers: tuple[ContainerStatus, ...]


class ListContainers(Job[ContainerList]):
    """List this installation's containers."""

    kind = "Survey"

    sandbox: SandboxKind


class Prune(Job[Done]):
    """Remove this installation's images, sources and server packages, except those in `keep`."""

    kind = "Sweep"

    sandbox: SandboxKind
    keep: tuple[Built, ...]


class VolumeName(Frozen):
    """On Kubernetes, each space's files are on a volume of their own."""

    agent: Name
    space: Name | None = None  # None is the team's.


class OpenVolume(Job[Done]):
    """Have the volume exist, and exactly one keeper pod on it: the one with this credential."""

    kind = "OpenVolume"

    volume: VolumeName
    access: PodAccess


class CloseVolume(Job[Done]):
    """Remove its keeper pod. With `delete`, also all other pods that use it, and the volume."""

    kind = "CloseVolume"

    volume: VolumeName
    delete: bool = False


class VolumeList(Frozen):
    volumes: tuple[VolumeName, ...]


class ListVolumes(Job[VolumeList]):
    """List this installation's volumes, except those that are being deleted."""

    kind = "ListVolumes"
