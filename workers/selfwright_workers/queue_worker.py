"""The RQ worker for one queue. It forks a child for each job, and tells the bot how that goes.

docs/architecture.md gives the reason for each member of RQ that is overridden here.
"""

import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import rq
from redis import Redis, RedisError
from redis.client import Pipeline
from rq.executions import Execution
from rq.timeouts import JobTimeoutException

from selfwright_workers import wire
from selfwright_workers.dispatch import run_job
from selfwright_workers.jobs import ImageMissing, JobFailed, Outage
from selfwright_workers.lifetime import tie_to_this_process
from selfwright_workers.settings import WorkerSettings
from selfwright_workers.wire import JobEnvelope, JobUpdate

log = logging.getLogger(__name__)

_MINUTES_ALLOWED = {wire.CONTROL: 5, wire.BUILD: 60, wire.IMAGES: 60}
_KEEP_SECONDS = 600
_UNCLAIMED_SECONDS = 30  # A bot that runs renews a lost claim within a few seconds.
_TIDYING_SECONDS = 15


class _Withdrawn(BaseException):
    """Raised in a build, whose `finally` blocks then remove its container and its folders."""


def _withdraw(*_: object) -> None:
    raise _Withdrawn


class _DataOnlyJob(rq.job.Job):
    """An RQ job that is only data: no function, callback or webhook that it names is used."""

    work: Callable[[], None]  # Set by the worker.

    def restore(self, raw_data: dict[bytes, bytes]) -> None:
        kept = (b"data", b"origin", b"status", b"created_at", b"enqueued_at")
        super().restore({field: raw_data[field] for field in kept if field in raw_data})
        self.result_ttl, self.failure_ttl = 0, _KEEP_SECONDS

    def perform(self) -> None:
        self.work()


class QueueWorker(rq.Worker):
    max_connection_wait_time = 1.0

    def __init__(
        self, settings: WorkerSettings, redis_url: str, queue: str, on_job: Callable[[], None]
    ) -> None:
        self._on_job = on_job
        self._unclaimed_beats = 0
        self._withdrawn_at: float | None = None
        self._settings = settings
        self._keys = wire.Keys(settings.folders, settings.registry)
        self._queue = queue
        self._envelope: JobEnvelope | None = None
        super().__init__(
            self._keys.queue(queue),
            # Or redis would read its own package's metadata, which leaves 1.5 MB in each worker.
            connection=Redis.from_url(redis_url, driver_info=None),
            serializer="json",
            job_class=_DataOnlyJob,
            worker_ttl=wire.HEARTBEAT_SECONDS + 15,  # RQ's idle heartbeat comes 15 s before this.
            job_monitoring_interval=wire.HEARTBEAT_SECONDS,
        )

    @property
    def connection_timeout(self) -> int:
        return wire.SILENCE_SECONDS

    def subscribe(self) -> None:
        """Take no commands from Redis. That also spares a thread in a process that forks."""

    def heartbeat(self, timeout: int | None = None, pipeline: Pipeline | None = None) -> None:
        super().heartbeat(timeout, pipeline)
        self.connection.set(self._keys.worker(self._queue), self.name, ex=wire.SILENCE_SECONDS)

    def maintain_heartbeats(self, job: rq.job.Job, execution: Execution) -> None:
        self._send_update(JobUpdate(kind="alive"))
        with suppress(RedisError):  # A long build should outlast a restart of Redis.
            super().maintain_heartbeats(job, execution)
        if self._queue != wire.CONTROL:
            self._end_if_withdrawn()

    def execute_job(self, job: rq.job.Job, queue: rq.Queue) -> None:
        assert isinstance(job, _DataOnlyJob)
        try:
            self._envelope = JobEnvelope.model_validate(job.kwargs)
        except (ValueError, rq.exceptions.DeserializationError):
            log.warning("Dropped %r, which is not a Selfwright job.", job.id)
            self.connection.delete(job.key)
            queue.intermediate_queue.remove(job.id)
            return
        self._on_job()
        job.work = partial(self._run_in_child, tie_to_this_process(signal.SIGTERM))
        job.timeout = _MINUTES_ALLOWED[self._queue] * 60
        super().execute_job(job, queue)

    def wait_for_horse(self) -> tuple[int | None, int | None, Any]:
        pid, status, usage = super().wait_for_horse()
        if pid and (status or self._withdrawn_at):
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)  # What the job had started.
        if pid and status:
            self._send_update(JobUpdate(kind="died"))
        return pid, status, usage

    def _end_if_withdrawn(self) -> None:
        assert self._envelope
        if self._withdrawn_at:
            if time.monotonic() - self._withdrawn_at > _TIDYING_SECONDS:
                self.kill_horse()
            return
        try:
            claimant = self.connection.get(self._keys.own_claim(self._envelope))
        except RedisError:
            return
        self._unclaimed_beats = 0 if claimant else self._unclaimed_beats + 1
        forgotten = self._unclaimed_beats * wire.HEARTBEAT_SECONDS > _UNCLAIMED_SECONDS
        if claimant == wire.WITHDRAWN or forgotten:
            log.info("%s %.8s withdrawn", self._envelope.kind, self._envelope.id)
            self._withdrawn_at = time.monotonic()
            with suppress(ProcessLookupError):
                os.kill(self.horse_pid, signal.SIGUSR1)

    def _run_in_child(self, tie_to_parent: Callable[[], None]) -> None:
        # The child leads a process group, so this ends the programs that a build runs as well.
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, lambda *_: os.killpg(0, signal.SIGKILL))
        tie_to_parent()
        with suppress(_Withdrawn):
            signal.signal(signal.SIGUSR1, _withdraw)
            self._run_and_report()

    def _run_and_report(self) -> None:
        try:
            self._run_if_claimed()
        except Outage as outage:
            self._send_update(
                JobUpdate(kind="no engine", text=outage.summary, lines=_printable(outage.lines))
            )
        except JobFailed as failure:
            missing = isinstance(failure, ImageMissing)
            summary, lines = _printable(failure.summary), _printable(failure.lines)
            self._send_update(
                JobUpdate(kind="image missing" if missing else "failed", text=summary, lines=lines)
            )
        except JobTimeoutException:
            summary = f"The job was stopped after {_MINUTES_ALLOWED[self._queue]} minutes."
            self._send_update(
                JobUpdate(kind="failed", text=f"{summary} Check the network, and try again.")
            )
            os.killpg(0, signal.SIGKILL)
        except Exception as error:
            log.exception("A job failed unexpectedly.")
            lines = _printable(f"{type(error).__name__}: {error}")
            self._send_update(JobUpdate(kind="failed", text=wire.WORKER_FAULT, lines=lines))

    def _run_if_claimed(self) -> None:
        assert self._envelope
        job = self._envelope.job()
        if wire.queue_of(job) != self._queue:
            raise JobFailed(f"{self._envelope.kind} does not belong on the {self._queue} queue.")
        try:
            claimant = self.connection.get(self._keys.claim(self._envelope, job))
        except RedisError:
            return  # The bot hears nothing, and queues the job again.
        if claimant == self._envelope.id.encode():
            self._send_update(JobUpdate(kind="began"))
            result = run_job(job, self._settings, self._progress)
            self._send_update(JobUpdate.of_result(result))

    def _progress(self, line: str) -> None:
        self._send_update(JobUpdate(kind="progress", text=_printable(line)))

    def _send_update(self, update: JobUpdate) -> None:
        assert self._envelope
        if update.kind != "alive":
            detail = (
                "" if update.kind in ("done", "order") else f"{update.text}\n{update.lines}".strip()
            )
            log.info("%s %.8s %s %s", self._envelope.kind, self._envelope.id, update.kind, detail)
        key = self._keys.updates(self._envelope)
        with suppress(RedisError), self.connection.pipeline() as pipeline:
            pipeline.rpush(key, update.model_dump_json())
            pipeline.expire(key, _KEEP_SECONDS)
            pipeline.execute()


def _printable(text: str) -> str:
    """A file name that is not UTF-8 must not keep an update from being sent."""
    return text.encode(errors="replace").decode()
