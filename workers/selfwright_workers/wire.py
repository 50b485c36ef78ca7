"""How a job and its replies travel through Redis.

The bot writes a claim, then puts a `Ticket` on an RQ queue, and reads replies from a list. A worker
runs a ticket only while the claim names it. So the bot withdraws a job by deleting its claim, and
the jobs of a dead bot lapse with their claims.
"""

from dataclasses import dataclass
from typing import Any, Literal

from selfwright_workers import jobs
from selfwright_workers.folders import Folders
from selfwright_workers.revision import Frozen

CONTROL = "control"
BUILD = "build"
QUEUES = (CONTROL, BUILD)
HEARTBEAT_SECONDS = 2
SILENCE_SECONDS = 3 * HEARTBEAT_SECONDS  # A worker that is silent for so long is gone.

RESULTS: dict[type[jobs.Job[Any]], type[Frozen]] = {
    jobs.Probe: jobs.Choice,
    jobs.Build: jobs.Built,
    jobs.Start: jobs.Done,
    jobs.Stop: jobs.Done,
    jobs.Survey: jobs.Containers,
    jobs.Sweep: jobs.Done,
}


def queue_of(job: jobs.Job[Any]) -> str:
    return BUILD if isinstance(job, jobs.Build) else CONTROL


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
        "began", "alive", "progress", "died", "done", "failed", "image missing", "no engine"
    ]
    text: str = ""  # A line of progress, a result as JSON, or a failure's summary.
    lines: str = ""


@dataclass(frozen=True)
class Keys:
    """Names in Redis, which several data folders may share."""

    folders: Folders

    def queue(self, queue: str) -> str:
        return f"selfwright-{self.folders.installation}-{queue}"

    def worker(self, queue: str) -> str:
        """Exists while some worker serves the queue."""
        return self._key(f"worker:{queue}")

    def replies(self, ticket: Ticket) -> str:
        return self._key(f"replies:{ticket.id}")

    def claim(self, ticket: Ticket, job: jobs.Job[Any]) -> str:
        """Jobs for one container share a claim, so that an older one can't follow a newer."""
        if isinstance(job, jobs.Start | jobs.Stop):
            return self._key(f"claim:container:{job.name}")
        return self._key(f"claim:{ticket.id}")

    def _key(self, name: str) -> str:
        return f"selfwright:{self.folders.installation}:{name}"
