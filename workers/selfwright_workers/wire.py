"""How a job and its replies travel through Redis.

The bot writes a claim, then puts a `Ticket` on an RQ queue, and reads replies from a list. A worker
runs a ticket only while the claim names it. So the bot withdraws a job by deleting its claim, and
the jobs of a dead bot lapse with their claims.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from selfwright_workers import jobs
from selfwright_workers.folders import Folders
from selfwright_workers.revision import Frozen

CONTROL = "control"
BUILD = "build"
QUEUES = (CONTROL, BUILD)
IMAGES = "images"  # Named after the registry, since its workers have no data folder in common.
HEARTBEAT_SECONDS = 2
SILENCE_SECONDS = 3 * HEARTBEAT_SECONDS  # A worker that is silent for so long is gone.

RESULTS: dict[type[jobs.Job[Any]], type[Frozen]] = {
    jobs.Probe: jobs.Choice,
    jobs.Build: jobs.Built,
    jobs.Order: jobs.Parcel,
    jobs.Start: jobs.Done,
    jobs.Stop: jobs.Done,
    jobs.Survey: jobs.Containers,
    jobs.Sweep: jobs.Done,
}


def queue_of(job: jobs.Job[Any]) -> str:
    if isinstance(job, jobs.Order):
        return IMAGES
    return BUILD if isinstance(job, jobs.Build) else CONTROL


def queues_behind(names: Sequence[str], registry: str | None) -> list[str]:
    """With a registry, "build" is the part of a build that any machine can do.

    The rest falls to the agents' host, and keeps its own queue so that no start waits for a pull.
    """
    if not names or not set(names) <= set(QUEUES):
        raise ValueError(f"Name one or more of the queues: {', '.join(QUEUES)}.")
    behind = {CONTROL: [CONTROL, BUILD], BUILD: [IMAGES]} if registry else {}
    return [queue for name in dict.fromkeys(names) for queue in behind.get(name, [name])]


class Ticket(Frozen):
    id: jobs.Name
    kind: str
    body: str

    def open(self) -> jobs.Job[Any]:
        for known in RESULTS:
            if known.__name__ == self.kind:
                return known.model_validate_json(self.body)
        raise ValueError(f"there is no job called {self.kind!r}")


class Reply(Frozen):
    kind: Literal[
        "began",
        "alive",
        "progress",
        "died",
        "done",
        "order",
        "failed",
        "image missing",
        "no engine",
    ]
    text: str = ""  # A line of progress, a result or an order as JSON, or a failure's summary.
    lines: str = ""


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

    def replies(self, ticket: Ticket) -> str:
        return f"selfwright:replies:{ticket.id}"

    def claim(self, ticket: Ticket, job: jobs.Job[Any]) -> str:
        """Jobs for one container share a claim, so that an older one can't follow a newer."""
        if isinstance(job, jobs.Start | jobs.Stop):
            return f"selfwright:{self.folders.installation}:claim:container:{job.name}"
        return f"selfwright:claim:{ticket.id}"

    def _scope(self, queue: str) -> str:
        if queue == IMAGES and self.registry:
            return hashlib.sha256(self.registry.encode()).hexdigest()[:12]
        return self.folders.installation
