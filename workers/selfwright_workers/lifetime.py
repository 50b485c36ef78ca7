"""Ties a child process to its parent, so that a SIGKILL leaves nothing running."""

import ctypes
import os
import signal
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1


def tie_to_this_process(ending: signal.Signals = signal.SIGKILL) -> Callable[[], None]:
    """Call this before a fork, and its result in the child, which then gets `ending` when we die.

    Linux watches the thread that forked, so that thread must outlive the child.
    """
    parent = os.getpid()
    prctl = ctypes.CDLL(None).prctl  # Looked up here: after a fork, the loader may be locked.

    def tie() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(ending))
        if os.getppid() != parent:
            os._exit(1)

    return tie
