"""`python -m selfwright_workers [QUEUE...]`: workers, with none of the bot's code or settings."""

import os
import sys

from selfwright_workers.logs import log_to_stderr
from selfwright_workers.pool import run
from selfwright_workers.settings import WorkerSettings
from selfwright_workers.wire import QUEUES


def main() -> None:
    # Taken out of the environment, so that no program that a job runs inherits it.
    redis_url = os.environ.pop("REDIS_URL", None)
    if not redis_url:
        sys.exit("Set REDIS_URL to the Redis that the bot uses.")
    try:
        settings = WorkerSettings()
        log_to_stderr(settings.log_format)
        run(settings, redis_url, sys.argv[1:] or QUEUES)
    except ValueError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
