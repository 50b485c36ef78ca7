"""Proves that this pod is closed: a cluster can accept a NetworkPolicy and not enforce it.

The bot listens at two ports, and the policy allows only the first. The second is the canary.
"""

import socket
import sys
import time

from selfwright_pods.dialing import PATIENCE_SECONDS, bot_address, run

OPEN = (
    "The cluster does not enforce the agents' NetworkPolicy, so nothing is run: a pod reached a "
    "port that the policy forbids. Use a network plugin that enforces it, such as Calico or Cilium."
)
_POLICY_SECONDS = 8  # A network plugin may close a new pod a moment late.
_TRIES = 3  # So that a lost packet does not pass for a policy.
_SHORTEST_WAIT_SECONDS = 0.1
_PAUSE_SECONDS = 0.25


def prove_closed() -> None:
    """Exits unless it is. The kernel makes these connections, however busy either side is."""
    host, port = bot_address()
    wait = max(_SHORTEST_WAIT_SECONDS, 10 * _reach(host, port))
    deadline = time.monotonic() + _POLICY_SECONDS
    while any(_answers(host, port + 1, wait) for _ in range(_TRIES)):
        if time.monotonic() > deadline:
            sys.exit(OPEN)
        time.sleep(_PAUSE_SECONDS)
    # If the bot went away meanwhile, the canary's silence has shown nothing.
    socket.create_connection((host, port), PATIENCE_SECONDS).close()


def _reach(host: str, port: int) -> float:
    """How long a connection takes, once one can be made."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        began = time.monotonic()
        try:
            socket.create_connection((host, port), 0.9).close()  # Less than a resend takes.
            return time.monotonic() - began
        except OSError:
            if began > deadline:
                raise
            time.sleep(_PAUSE_SECONDS)


def _answers(host: str, port: int, seconds: float) -> bool:
    try:
        socket.create_connection((host, port), seconds).close()
    except OSError:
        return False
    return True


if __name__ == "__main__":
    run(prove_closed)
