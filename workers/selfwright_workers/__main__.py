"""`python -m selfwright_workers [QUEUE...]`: workers, with none of the bot's code or settings."""

import os
import sys
import warnings

from selfwright_workers.logs import log_to_stderr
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
        _hide_unused_libraries()
        from selfwright_workers.pool import run

        run(settings, redis_url, sys.argv[1:] or QUEUES)
    except ValueError as error:
        sys.exit(str(error))


def _hide_unused_libraries() -> None:
    """requests and redis load them if they can, which takes 3 MB. Docker answers in UTF-8."""
    for name in ("charset_normalizer", "opentelemetry"):
        sys.modules[name] = None  # type: ignore[assignment]  # None means missing.
    warnings.filterwarnings("ignore", "Unable to find acceptable character detection")


if __name__ == "__main__":
    main()
