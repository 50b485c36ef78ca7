"""Has workers run jobs, and sees each through to its end, whatever becomes of Redis or a worker."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any, cast
from weakref import WeakValueDictionary

import redis.asyncio
import rq
from redis import Redis, RedisError

from selfwright_bot.disk import has_room
from selfwright_bot.errors import DiskFull
from selfwright_workers import wire
from selfwright_workers.folders import Folders
from selfwright_workers.jobs import (
    ImageMissing,
    Job,
    JobFailed,
    Order,
    Outage,
    Result,
    Start,
    Stop,
)
from selfwright_workers.wire import Reply, Ticket

log = logging.getLogger(__name__)

MOST_DEATHS = 3
PATIENCE_SECONDS = 60  # How long a control job waits for Redis and a worker. A build waits on.
ENGINE_SECONDS = 15  # How long any job waits for the engine, which is enough for a restart.
_NOTICE_SECONDS = 4
_CLAIM_SECONDS = 15
_REDIS_SECONDS = 5
_NO_WORKER = "No worker is running. Start `selfwright worker`, or see logs/workers.log."
_NO_BUILD_MACHINE = (
    "No build machine is running. Start `selfwright worker --queues build` on one, "
    "with the same REDIS_URL and SELFWRIGHT_REGISTRY."
)
_NO_REDIS = "Redis does not answer. Check REDIS_URL if it is set, or see logs/redis.log."


class Jobs:
    def __init__(self, redis_url: str, folders: Folders, registry: str | None = None) -> None:
        self.engine_outages = 0  # How often a job has found the engine down.
        self._folders = folders
        self._registry = registry
        # Each waiting job holds a connection. Time limits are ours: on Python 3.11 the
        # library's own can swallow a cancellation.
        self._redis = redis.asyncio.Redis.from_url(
            redis_url, socket_timeout=None, max_connections=10_000
        )
        self._for_rq = Redis.from_url(redis_url, socket_timeout=_REDIS_SECONDS)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, job: Job[Result], progress: Callable[[str], None] | None = None) -> Result:
        """Raises `JobFailed` or `DiskFull`. Cancelling withdraws a job that has not begun."""
        async with self._turn(job):
            deadline = None
            while (answer := await self._send(job, progress or log.debug)).kind == "no engine":
                self.engine_outages += 1
                deadline = deadline or time.monotonic() + ENGINE_SECONDS
                if time.monotonic() >= deadline:
                    raise Outage(answer.text, answer.lines)
                await asyncio.sleep(1)
        if answer.kind == "done":
            return cast(Result, wire.RESULTS[type(job)].model_validate_json(answer.text))
        if answer.kind == "order":
            parcel = await self.run(Order.model_validate_json(answer.text), progress)
            return await self.run(job.model_copy(update={"delivered": parcel}), progress)
        if not has_room(home := self._folders.home):
            raise DiskFull(f"A worker cannot write to {home}. Free some space there.")
        failure = ImageMissing if answer.kind == "image missing" else JobFailed
        raise failure(answer.text, answer.lines)

    async def troubles(self) -> list[str]:
        """What keeps jobs from running, each with its fix."""
        keys = wire.Keys(self._folders, self._registry)
        queues = wire.queues_behind(wire.QUEUES, self._registry)
        try:
            async with asyncio.timeout(_REDIS_SECONDS):
                workers = await self._redis.mget([keys.worker(queue) for queue in queues])
        except (RedisError, OSError):
            return [_NO_REDIS]
        unserved = (queue for queue, worker in zip(queues, workers, strict=True) if not worker)
        return list(dict.fromkeys(map(_nobody_serves, unserved)))

    async def close(self) -> None:
        await self._redis.aclose()
        self._for_rq.close()

    async def _send(self, job: Job[Any], progress: Callable[[str], None]) -> Reply:
        keys = wire.Keys(self._folders, job.registry if isinstance(job, Order) else None)
        queue = rq.Queue(keys.queue(wire.queue_of(job)), self._for_rq, serializer="json")
        errand = _Errand(job, self._redis, queue, keys, progress)
        try:
            return await errand.answer()
        finally:
            await errand.withdraw()

    def _turn(self, job: Job[Any]) -> AbstractAsyncContextManager[None]:
        """A container's jobs go one at a time, or one queued again might undo a later one."""
        if isinstance(job, Start | Stop):
            return self._turns.setdefault(job.name, asyncio.Lock())
        return nullcontext()


def _nobody_serves(queue: str) -> str:
    return _NO_BUILD_MACHINE if queue == wire.IMAGES else _NO_WORKER


class _Errand:
    """One job on its way. Time is counted in reads that came back empty, of a second each."""

    def __init__(
        self,
        job: Job[Any],
        client: redis.asyncio.Redis,
        queue: rq.Queue,
        keys: wire.Keys,
        progress: Callable[[str], None],
    ) -> None:
        self._ticket = Ticket(
            id=uuid.uuid4().hex, kind=type(job).__name__, body=job.model_dump_json()
        )
        self._redis = client
        self._queue = queue
        self._progress = progress
        self._claim = keys.claim(self._ticket, job)
        self._replies = keys.replies(self._ticket)
        self._worker = keys.worker(wire.queue_of(job))
        self._no_worker = _nobody_serves(wire.queue_of(job))
        self._waits_on = wire.queue_of(job) != wire.CONTROL
        self._entry = self._ticket.id  # The RQ job's id, which is new each time that it is queued.
        self._claimed = self._queued = self._began = False
        self._deaths = self._silent = self._stalled = 0

    async def answer(self) -> Reply:
        while True:
            try:
                async with asyncio.timeout(_REDIS_SECONDS + 1):
                    reply = await self._next_reply()
            except (RedisError, OSError):
                self._began = False  # If the job is lost now, it is not the job's fault.
                self._stall(_NO_REDIS)
                await asyncio.sleep(1)
                continue
            if reply is None:
                continue
            self._silent = self._stalled = 0
            match reply.kind:
                case "began":
                    self._began = True
                case "alive":
                    pass
                case "progress":
                    self._progress(reply.text)
                case "died":
                    self._lost(killed=True)
                case _:
                    return reply

    async def withdraw(self) -> None:
        with suppress(RedisError, OSError):  # The claim then lapses by itself.
            async with asyncio.timeout(_REDIS_SECONDS):
                if await self._redis.get(self._claim) == self._ticket.id.encode():
                    await self._redis.delete(self._claim)
                if await self._redis.lrem(self._queue.key, 1, self._entry):
                    await self._redis.delete(rq.job.Job.key_for(self._entry))
                await self._redis.delete(self._replies)

    async def _next_reply(self) -> Reply | None:
        if not self._queued:
            self._entry = uuid.uuid4().hex
            await self._hold_claim()
            await asyncio.to_thread(self._enqueue)
            self._queued = True
        if popped := await self._redis.blpop([self._replies], timeout=1):
            return Reply.model_validate_json(popped[1])

        await self._hold_claim()
        if await self._redis.lpos(self._queue.key, self._entry) is None:
            self._silent += 1
            if self._silent >= wire.SILENCE_SECONDS:
                self._lost(killed=self._began)
        elif await self._redis.exists(self._worker):
            self._stalled = 0
        else:
            self._stall(self._no_worker)
        return None

    def _enqueue(self) -> None:
        # Workers ignore the function's name, and go by the ticket.
        self._queue.enqueue_call("selfwright", kwargs=self._ticket.model_dump(), job_id=self._entry)

    async def _hold_claim(self) -> None:
        ours = self._ticket.id.encode()
        if self._claimed and await self._redis.get(self._claim) not in (None, ours):
            raise JobFailed("A newer job for the same container took this one's place.")
        await self._redis.set(self._claim, ours, ex=_CLAIM_SECONDS)
        self._claimed = True

    def _lost(self, *, killed: bool) -> None:
        self._deaths += killed
        if self._deaths >= MOST_DEATHS:
            raise JobFailed(
                f"The worker died {MOST_DEATHS} times on this job. "
                "Check that the machine has memory to spare, and see logs/workers.log."
            )
        self._queued, self._began, self._silent = False, False, 0
        self._progress("The job was interrupted, and is queued again.")

    def _stall(self, reason: str) -> None:
        self._stalled += 1
        if self._stalled == _NOTICE_SECONDS:
            self._progress(reason)
        if self._stalled >= PATIENCE_SECONDS and not self._waits_on:
            raise Outage(reason)
