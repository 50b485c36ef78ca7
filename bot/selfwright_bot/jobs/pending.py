"""Queues one job and follows its updates. If the job is lost, it is queued again."""

import asyncio
import time
import uuid
from contextlib import suppress
from typing import Any

import redis.asyncio
import rq
from redis import RedisError

from selfwright_bot.base.types import Progress
from selfwright_workers import wire
from selfwright_workers.jobs import Job, JobFailed, Outage
from selfwright_workers.wire import JobEnvelope, JobUpdate

MOST_DEATHS = 3
PATIENCE_SECONDS = 60  # How long a control job waits for Redis and a worker. Builds have no limit.
_NOTICE_SECONDS = 4
_CLAIM_SECONDS = 15
REDIS_SECONDS = 5
_NO_WORKER = "No worker is running. Start `selfwright worker`, or see logs/workers.log."
NO_BUILD_MACHINE = (
    "No build machine is running. Start `selfwright worker --queues build` on one, "
    "with the same REDIS_URL and SELFWRIGHT_REGISTRY."
)
NO_REDIS = "Redis does not answer. Check REDIS_URL if it is set, or see logs/redis.log."


class WorkerFailed(JobFailed):
    """The fault is the worker's, and not that of what it was given."""


def no_worker_message(queue: str) -> str:
    return NO_BUILD_MACHINE if queue == wire.IMAGES else _NO_WORKER


class PendingJob:
    """Time is counted in reads of Redis that came back empty, which take a second each."""

    def __init__(
        self,
        job: Job[Any],
        client: redis.asyncio.Redis,
        queue: rq.Queue,
        keys: wire.Keys,
        progress: Progress,
    ) -> None:
        self._envelope = JobEnvelope.of(job)
        self._redis = client
        self._queue = queue
        self._progress = progress
        self._claim = keys.claim(self._envelope, job)
        self._updates = keys.updates(self._envelope)
        self._worker = keys.worker(wire.queue_of(job))
        self._no_worker = no_worker_message(wire.queue_of(job))
        self._is_build = wire.queue_of(job) != wire.CONTROL
        self._rq_id = self._envelope.id  # The RQ job's id. It is new each time that it is queued.
        self._claimed = self._queued = self._began = self._ended = False
        self._renewed_at = 0.0
        self._deaths = self._silent = self._stalled = 0

    @property
    def is_stalled(self) -> bool:
        """For want of Redis or a worker."""
        return self._stalled > 0

    async def outcome(self) -> JobUpdate:
        while True:
            try:
                async with asyncio.timeout(REDIS_SECONDS + 1):
                    update = await self._next_update()
            except (RedisError, OSError):
                self._began = False  # If the job is lost now, it is not the job's fault.
                self._stall(NO_REDIS)
                await asyncio.sleep(1)
                continue
            if update is None:
                continue
            self._silent = self._stalled = 0
            match update.kind:
                case "began":
                    self._began = True
                case "alive":
                    pass
                case "progress":
                    self._progress(update.text)
                case "died":
                    self._requeue(killed=True)
                case _:
                    self._ended = True
                    return update

    async def withdraw(self) -> None:
        with suppress(RedisError, OSError):  # The claim then expires by itself.
            async with asyncio.timeout(REDIS_SECONDS):
                if self._is_build and not self._ended:
                    await self._redis.set(self._claim, wire.WITHDRAWN, ex=_CLAIM_SECONDS)
                elif await self._redis.get(self._claim) == self._envelope.id.encode():
                    await self._redis.delete(self._claim)
                if await self._redis.lrem(self._queue.key, 1, self._rq_id):
                    await self._redis.delete(rq.job.Job.key_for(self._rq_id))
                await self._redis.delete(self._updates)

    async def _next_update(self) -> JobUpdate | None:
        if not self._queued:
            self._rq_id = uuid.uuid4().hex
            await self._renew_claim()
            await asyncio.to_thread(self._enqueue)
            self._queued = True
        if time.monotonic() - self._renewed_at > _CLAIM_SECONDS / 3:
            await self._renew_claim()  # Or a build with much to say would lose it.
        if popped := await self._redis.blpop([self._updates], timeout=1):
            return JobUpdate.model_validate_json(popped[1])

        await self._renew_claim()
        if await self._redis.lpos(self._queue.key, self._rq_id) is None:
            self._silent += 1
            if self._silent >= wire.SILENCE_SECONDS:
                self._requeue(killed=self._began)
        elif await self._redis.exists(self._worker):
            self._stalled = 0
        else:
            self._stall(self._no_worker)
        return None

    def _enqueue(self) -> None:
        # Workers ignore the function's name, and go by the envelope.
        self._queue.enqueue_call(
            "selfwright", kwargs=self._envelope.model_dump(), job_id=self._rq_id
        )

    async def _renew_claim(self) -> None:
        ours = self._envelope.id.encode()
        if self._claimed and await self._redis.get(self._claim) not in (None, ours):
            raise JobFailed("A newer job for the same container took this one's place.")
        await self._redis.set(self._claim, ours, ex=_CLAIM_SECONDS)
        self._claimed, self._renewed_at = True, time.monotonic()

    def _requeue(self, *, killed: bool) -> None:
        self._deaths += killed
        if self._deaths >= MOST_DEATHS:
            raise WorkerFailed(
                f"The worker died {MOST_DEATHS} times on this job. "
                "Check that the machine has memory to spare, and see logs/workers.log."
            )
        self._queued, self._began, self._silent = False, False, 0
        self._progress("The job was interrupted, and is queued again.")

    def _stall(self, reason: str) -> None:
        self._stalled += 1
        if self._stalled == _NOTICE_SECONDS:
            self._progress(reason)
        if self._stalled >= PATIENCE_SECONDS and not self._is_build:
            raise Outage(reason)
