"""Runs pure Python whose cost grows with its input in another process.

A thread would not do: it holds the interpreter's lock, and so slows the event loop anyway.
"""

import os
import signal
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from anyio import BrokenWorkerProcess, CapacityLimiter, to_process
from anyio.lowlevel import RunVar

from selfwright_bot.base.errors import Refused

SMALL = 4000  # Characters. Work on less costs about as much as handing it over.
MOST_SECONDS = 30
_MOST_PROCESSES = 4
_NICENESS = 10

_limiter: RunVar[CapacityLimiter] = RunVar("compute")

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class TooHeavy(Refused):
    """The work was ended at its time limit, or for lack of memory."""


async def compute(
    function: Callable[[*Arguments], Result], *arguments: *Arguments, size: int
) -> Result:
    """`size` is the input's length. The function, its arguments and its result must pickle."""
    if size <= SMALL:
        return function(*arguments)
    if _limiter.get(None) is None:
        _limiter.set(CapacityLimiter(_MOST_PROCESSES))
    try:
        return await to_process.run_sync(
            _limited, function, arguments, MOST_SECONDS, cancellable=True, limiter=_limiter.get()
        )
    except BrokenWorkerProcess:
        raise TooHeavy(
            f"That took over {MOST_SECONDS} s or too much memory to work out. Try a smaller part."
        ) from None


def _limited(
    function: Callable[[*Arguments], Result], arguments: tuple[*Arguments], seconds: int
) -> Result:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The bot ends this process.
    os.setpriority(os.PRIO_PROCESS, 0, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
    signal.alarm(seconds)  # It kills, even inside a regular expression, and if the bot has died.
    try:
        return function(*arguments)
    finally:
        signal.alarm(0)
