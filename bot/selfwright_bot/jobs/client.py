"""Sends jobs to the workers and waits for their results, even if Redis or a worker restarts."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from typing import Any
from weakref import WeakValueDictionary

import redis.asyncio
import rq
from redis import Redis, RedisError

from selfwright_bot.base.disk import has_room
from selfwright_bot.base.errors import DiskFull
from selfwright_bot.base.types import Progress
from selfwright_bot.jobs.pending import (
    NO_REDIS,
    REDIS_SECONDS,
    PendingJob,
    WorkerFailed,
    no_worker_message,
)
from selfwright_workers import wire
from selfwright_workers.folders import Folders
from selfwright_workers.jobs import (
    NODE_DOWN,
    CloseVolume,
    ImageMissing,
    Job,
    JobFailed,
    OpenVolume,
    Outage,
    RemoteBuild,
    ResultT,
    Start,
    Stop,
    VolumeName,
)
from selfwright_workers.wire import JobUpdate

log = logging.getLogger(__name__)

ENGINE_SECONDS = 15  # How long any job waits for the engine, which is enough for a restart.


class JobClient:
    def __init__(self, redis_url: str, folders: Folders, registry: str | None = None) -> None:
        self.engine_outages = 0  # How often a job has found the engine down.
        self._pending: set[PendingJob] = set()
        self._folders = folders
        self._registry = registry
        # Each waiting job holds a connection. Time limits are ours: on Python 3.11 the
        # library's own can swallow a cancellation.
        self._redis = redis.asyncio.Redis.from_url(
            redis_url, socket_timeout=None, max_connections=10_000
        )
        self._for_rq = Redis.from_url(redis_url, socket_timeout=REDIS_SECONDS)
        self._locks: WeakValueDictionary[str | VolumeName, asyncio.Lock] = WeakValueDictionary()

    async def run(self, job: Job[ResultT], progress: Progress | None = None) -> ResultT:
        """Raises `JobFailed` or `DiskFull`. Cancelling withdraws it, and ends a build."""
        async with self._lock_for(job):
            deadline = None
            while (outcome := await self._send(job, progress or log.debug)).kind == "no engine":
                if outcome.text == NODE_DOWN:  # It explains no other job's failure.
                    raise Outage(outcome.text, outcome.lines)
                self.engine_outages += 1
                deadline = deadline or time.monotonic() + ENGINE_SECONDS
                if time.monotonic() >= deadline:
                    raise Outage(outcome.text, outcome.lines)
                await asyncio.sleep(1)
        if outcome.kind == "done":
            return outcome.result_of(job)
        if outcome.kind == "order":
            pushed = await self.run(RemoteBuild.model_validate_json(outcome.text), progress)
            return await self.run(job.model_copy(update={"delivered": pushed}), progress)
        if not has_room(home := self._folders.home):
            raise DiskFull(f"A worker cannot write to {home}. Free some space there.")
        if outcome.text == wire.WORKER_FAULT:
            raise WorkerFailed(outcome.text, outcome.lines)
        failure = ImageMissing if outcome.kind == "image missing" else JobFailed
        raise failure(outcome.text, outcome.lines)

    @property
    def is_stalled(self) -> bool:
        """Whether some job waits for Redis or a worker to come back."""
        return any(each.is_stalled for each in self._pending)

    @contextmanager
    def blaming_outages(self) -> Iterator[None]:
        """Containers end with their engine, so a failure while that was down is an `Outage`."""
        before = self.engine_outages
        try:
            yield
        except JobFailed as failure:
            if self.engine_outages > before:
                raise Outage(failure.summary, failure.lines) from failure
            raise

    async def troubles(self) -> list[str]:
        """What keeps jobs from running, each with its fix."""
        keys = wire.Keys(self._folders, self._registry)
        queues = wire.queues_to_serve(wire.QUEUES, self._registry)
        try:
            async with asyncio.timeout(REDIS_SECONDS):
                workers = await self._redis.mget([keys.worker(queue) for queue in queues])
        except (RedisError, OSError):
            return [NO_REDIS]
        unserved = (queue for queue, worker in zip(queues, workers, strict=True) if not worker)
        return list(dict.fromkeys(map(no_worker_message, unserved)))

    async def close(self) -> None:
        await self._redis.aclose()
        self._for_rq.close()

    async def _send(self, job: Job[Any], progress: Progress) -> JobUpdate:
        registry = job.registry if isinstance(job, RemoteBuild) else self._registry
        keys = wire.Keys(self._folders, registry)
        queue = rq.Queue(keys.queue(wire.queue_of(job)), self._for_rq, serializer="json")
        pending = PendingJob(job, self._redis, queue, keys, progress)
        self._pending.add(pending)
        try:
            return await pending.outcome()
        finally:
            self._pending.remove(pending)
            await pending.withdraw()

    def _lock_for(self, job: Job[Any]) -> AbstractAsyncContextManager[None]:
        """Jobs for one thing go one at a time, or one queued again might undo a later one."""
        if isinstance(job, Start | Stop):
            return self._locks.setdefault(job.name, asyncio.Lock())
        if isinstance(job, OpenVolume | CloseVolume):
            return self._locks.setdefault(job.volume, asyncio.Lock())
        return nullcontext()
