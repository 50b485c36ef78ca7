"""Keeps a worker process ready for each queue, all forked from this one to share its memory.

A worker that takes a build says so, and ends with that build. Another is forked in its place, so
builds run side by side, and an idle pool has one process for each queue. On Kubernetes, control
jobs run in the same way, since each may wait for a pod.
"""

import gc
import logging
import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from redis import RedisError

from selfwright_workers.jobs import JobFailed
from selfwright_workers.lifetime import tie_to_this_process
from selfwright_workers.queue_worker import QueueWorker
from selfwright_workers.sandboxes.kubernetes.api import load_client
from selfwright_workers.settings import WorkerSettings
from selfwright_workers.wire import BUILD, CONTROL, queues_to_serve

log = logging.getLogger(__name__)

MOST_BUILDS = 8  # Twice the bot's trials, which leaves room for undoing and for waking agents.
MOST_POD_JOBS = 64
_BUSY = signal.SIGRTMIN  # Unlike the ordinary signals, several of these are not merged into one.
_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGCHLD, _BUSY}
_SHORTEST_LIFE_SECONDS = 1.0


def run(settings: WorkerSettings, redis_url: str, queues: Sequence[str]) -> None:
    """Serve until SIGTERM or SIGINT. A job that this cuts short is queued again by the bot."""
    queues = queues_to_serve(queues, settings.registry)
    if queues == [BUILD]:
        log.warning(
            "SELFWRIGHT_REGISTRY is not set, so this builds only for a bot whose data folder is "
            "%s, on this machine.",
            settings.folders.home,
        )
    if settings.namespace and CONTROL in queues:
        with suppress(JobFailed):  # Each job then says why, where people see it.
            load_client()
    gc.freeze()  # Or each child's collector would copy the pages that they share.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    workers: dict[int, str] = {}  # The queue of each process.
    busy: set[int] = set()
    for queue in queues:
        log.info("Serving the %s queue.", queue)
    try:
        while True:
            for queue in queues:
                own = {pid for pid, served in workers.items() if served == queue}
                if own <= busy and len(own) < _most_at_once(settings, queue):
                    workers[_fork(settings, redis_url, queue)] = queue
                    started = time.monotonic()
            received = signal.sigwaitinfo(_SIGNALS)
            if received.si_signo in (signal.SIGTERM, signal.SIGINT):
                return
            if received.si_signo == _BUSY:
                busy.add(received.si_pid)
            for pid in list(workers):
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    queue = workers.pop(pid)
                if status:
                    log.warning("The %s worker ended. Starting another.", queue)
                    time.sleep(max(0, started + _SHORTEST_LIFE_SECONDS - time.monotonic()))
            busy &= workers.keys()
    finally:
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        while signal.sigtimedwait({_BUSY}, 0):  # Once unblocked, it would kill this process.
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _most_at_once(settings: WorkerSettings, queue: str) -> int:
    if queue != CONTROL:
        return MOST_BUILDS
    return MOST_POD_JOBS if settings.namespace else 1


def _fork(settings: WorkerSettings, redis_url: str, queue: str) -> int:
    tie, say_busy = tie_to_this_process(), partial(os.kill, os.getpid(), _BUSY)
    if pid := os.fork():
        return pid
    try:
        tie()
        os.setpgrp()  # A Ctrl-C is for the parent to act on.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        stays = _most_at_once(settings, queue) == 1
        worker = QueueWorker(settings, redis_url, queue, (lambda: None) if stays else say_busy)
        if stays:
            worker.work(logging_level="WARNING")
        elif worker.work(logging_level="WARNING", max_jobs=1):
            os._exit(0)
    except RedisError as error:
        log.error("Cannot use Redis. Check that it runs, and REDIS_URL. %s", error)
    except Exception:
        log.exception("The %s worker failed.", queue)
    finally:
        os._exit(1)
