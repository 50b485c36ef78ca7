"""Tries again, a bounded number of times."""

from collections.abc import Sequence

from tenacity import (
    AsyncRetrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_chain,
    wait_fixed,
)


def retrying(on: type[Exception], pauses: Sequence[float]) -> AsyncRetrying:
    """One more attempt after each pause, in seconds. The last failure is raised as it is."""
    return AsyncRetrying(
        retry=retry_if_exception_type(on),
        stop=stop_after_attempt(len(pauses) + 1),
        wait=wait_chain(*map(wait_fixed, pauses)),
        reraise=True,
    )
