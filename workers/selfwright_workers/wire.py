"""How a job, and the worker's updates about it, travel through Redis.

The bot writes the job's id to a key that expires, called its claim. Then it puts a `JobEnvelope` on
an RQ queue, and reads `JobUpdate`s from a list. A worker starts a job only if the claim still holds
its id. So the bot withdraws a job by deleting the claim, and a dead bot's jobs expire with theirs.

A build that has begun is ended when its claim reads `WITHDRAWN`. A missing claim ends it only after
a while, since Redis may have lost it. A worker of version 0.1.0 lets the build finish.
"""

import hashlib
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, cast

from pydantic import TypeAdapter

from selfwright_workers import jobs
from selfwright_workers.folders import Folders
from selfwright_workers.revision import Frozen

CONTROL = "control"
BUILD = "build"
QUEUES = (CONTROL, BUILD)
IMAGES = "images"  # One for each registry, since build machines share no data folder.
WITHDRAWN = b"withdrawn"
WORKER_FAULT = "The worker could not do the job. Its log has the details."
HEARTBEAT_SECONDS = 2
SILENCE_SECONDS = 3 * HEARTBEAT_SECONDS  # A worker that is silent for so long is gone.

RESULTS: dict[type[jobs.Job[Any]], type[Frozen]] = {
    jobs.Probe: jobs.ChosenSandbox,
    jobs.Build: jobs.Built,
    jobs.RemoteBuild: jobs.PushedImage,
    jobs.Start: jobs.Done,
    jobs.Route: jobs.Done,
    jobs.Stop: jobs.Done,
    jobs.ListContainers: jobs.ContainerList,
    jobs.Prune: jobs.Done,
    jobs.OpenVolume: jobs.Done,
    jobs.CloseVolume: jobs.Done,
    jobs.ListVolumes: jobs.VolumeList,
}
_EXITS = TypeAdapter(dict[str, jobs.ContainerExit])  # By the container's instance name.


def queue_of(job: jobs.Job[Any]) -> str:
    if isinstance(job, jobs.RemoteBuild):
        return IMAGES
    if isinstance(job, jobs.Build):
        return IMAGES if job.sandbox == "kubernetes" else BUILD
    return CONTROL


def queues_to_serve(names: Sequence[str], registry: str | None) -> list[str]:
    """The queues on Redis that the names in `selfwright worker --queues` stand for.

    With a registry, "build" means making images, which any machine can do. The rest of a build then
    belongs to "control", on the agents' host, in its own queue so that no start waits for a pull.
    """
    if not names or not set(names) <= set(QUEUES):
        raise ValueError(f"Name one or more of the queues: {', '.join(QUEUES)}.")
    served = {CONTROL: [CONTROL, BUILD], BUILD: [IMAGES]} if registry else {}
    return [queue for name in dict.fromkeys(names) for queue in served.get(name, [name])]


class JobEnvelope(Frozen):
    id: jobs.Name
    kind: str
    body: str  # The job as JSON.

    @classmethod
    def of(cls, job: jobs.Job[Any]) -> Self:
        return cls(id=uuid.uuid4().hex, kind=job.kind, body=job.model_dump_json())

    def job(self) -> jobs.Job[Any]:
        for known in RESULTS:
            if known.kind == self.kind:
                return known.model_validate_json(self.body)
        raise ValueError(f"there is no job called {self.kind!r}")


class JobUpdate(Frozen):
    kind: Literal[
        "began",
        "alive",  # A heartbeat.
        "progress",
        "died",  # The process that ran the job was killed.
        "done",
        "order",  # The image must be made by the `RemoteBuild` in `text`.
        "failed",
        "image missing",
        "no engine",  # An `Outage`.
    ]
    text: str = ""  # A line of progress, a result as JSON, or a failure's summary.
    lines: str = ""  # A failure's output, or JSON that adds to a result.

    @classmethod
    def of_result(cls, result: Frozen) -> Self:
        """Version 0.1.0 refuses a result with a new field, but ignores the `lines` beside it."""
        text = result.model_dump_json()
        if isinstance(result, jobs.ContainerList):
            exits = {each.instance: each.exit for each in result.containers if each.exit}
            return cls(kind="done", text=text, lines=_EXITS.dump_json(exits).decode())
        return cls(kind="order" if isinstance(result, jobs.RemoteBuild) else "done", text=text)

    def result_of(self, job: jobs.Job[jobs.ResultT]) -> jobs.ResultT:
        result = RESULTS[type(job)].model_validate_json(self.text)
        if isinstance(result, jobs.ContainerList):
            result = self._with_exits(result.containers)
        return cast(jobs.ResultT, result)

    def _with_exits(self, containers: Sequence[jobs.ContainerStatus]) -> jobs.ContainerList:
        if self.lines:
            exits = _EXITS.validate_json(self.lines)
        else:
            parsed = {each.name: _parse_old_exit(each.exit_message) for each in containers}
            exits = {name: exit for name, exit in parsed.items() if exit}
        filled = (each.model_copy(update={"exit": exits.get(each.instance)}) for each in containers)
        return jobs.ContainerList(containers=tuple(filled))


def _parse_old_exit(message: str) -> jobs.ContainerExit | None:
    """A worker of version 0.1.0 tells how a container ended only in words."""
    first_line = message.partition("\n")[0]
    if found := re.match(r"It was killed|Exited with status (-?\d+)", first_line):
        status = int(found[1]) if found[1] else None
        return jobs.ContainerExit(status=status, out_of_memory="out of memory" in first_line)
    return None


@dataclass(frozen=True)
class Keys:
    """Names in Redis, which several data folders may share."""

    folders: Folders
    registry: str | None = None

    def queue(self, queue: str) -> str:
        return f"selfwright-{self._scope(queue)}-{queue}"

    def worker(self, queue: str) -> str:
        """Exists while some worker serves the queue."""
        return f"selfwright:{self._scope(queue)}:worker:{queue}"

    def updates(self, envelope: JobEnvelope) -> str:
        return f"selfwright:replies:{envelope.id}"

    def claim(self, envelope: JobEnvelope, job: jobs.Job[Any]) -> str:
        """Jobs for one container or volume share a claim, so an older one can't follow a newer."""
        if isinstance(job, jobs.Start | jobs.Stop):
            instance = jobs.instance_name(job.name, job.slot)
            return f"selfwright:{self.folders.installation}:claim:container:{instance}"
        if isinstance(job, jobs.OpenVolume | jobs.CloseVolume):
            volume = f"{job.volume.agent}:{job.volume.space or ''}"
            return f"selfwright:{self.folders.installation}:claim:volume:{volume}"
        return self.own_claim(envelope)

    def own_claim(self, envelope: JobEnvelope) -> str:
        return f"selfwright:claim:{envelope.id}"

    def _scope(self, queue: str) -> str:
        if queue == IMAGES and self.registry:
            return hashlib.sha256(self.registry.encode()).hexdigest()[:12]
        return self.folders.installation
