"""Keeps one worker process for each queue, all forked from this one to share its memory."""

import gc
import logging
import os
import signal
import time
from collections.abc import Sequence

from redis import RedisError

from selfwright_workers.lifetime import tie_to_this_process
from selfwright_workers.queue_worker import QueueWorker
from selfwright_workers.settings import WorkerSettings
from selfwright_workers.wire import BUILD, queues_to_serve

log = logging.getLogger(__name__)

_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGCHLD}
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
    gc.freeze()  # Or each child's collector would copy the pages that they share.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    workers = {queue: _fork(settings, redis_url, queue) for queue in queues}
    started = time.monotonic()
    try:
        while signal.sigwait(_SIGNALS) == signal.SIGCHLD:
            for queue, pid in list(workers.items()):
                if os.waitpid(pid, os.WNOHANG)[0]:
                    del workers[queue]
                    log.warning("The %s worker ended. Starting another.", queue)
                    time.sleep(max(0, started + _SHORTEST_LIFE_SECONDS - time.monotonic()))
                    workers[queue] = _fork(settings, redis_url, queue)
                    started = time.monotonic()
    finally:
        for pid in workers.values():
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _fork(settings: WorkerSettings, redis_url: str, queue: str) -> int:
    tie = tie_to_this_process()
    if pid := os.fork():
        return pid
    try:
        tie()
        os.setpgrp()  # A Ctrl-C is for the parent to act on.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        log.info("Serving the %s queue.", queue)
        QueueWorker(settings, redis_url, queue).work(logging_level="WARNING")
    except RedisError as error:
        log.error("Cannot use Redis. Check that it runs, and REDIS_URL. %s", error)
    except Exception:
        log.exception("The %s worker failed.", queue)
    finally:
        os._exit(1)
