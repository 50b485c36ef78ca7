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
_SILENCES = 3  # In a row, so that a lost packet does not pass for a policy.
_SILENCES_AFTER_AN_ANSWER = 15
_SHORTEST_WAIT_SECONDS = 0.1
_PAUSE_SECONDS = 0.25


def prove_closed() -> None:
    """Exits unless it is. The kernel makes these connections, however busy either side is."""
    host, port = bot_address()
    wait = max(_SHORTEST_WAIT_SECONDS, 10 * _reach(host, port))
    began, silences, needed = time.monotonic(), 0, _SILENCES
    while silences < needed:
        if _answers(host, port + 1, wait):
            if time.monotonic() - began > _POLICY_SECONDS:
                sys.exit(OPEN)
            silences, needed = 0, _SILENCES_AFTER_AN_ANSWER
            time.sleep(_PAUSE_SECONDS)
        elif _answers(host, port, wait):  # Silence counts only while the bot answers as quickly.
            silences += 1
        elif time.monotonic() - began > PATIENCE_SECONDS:
            raise TimeoutError
        else:
            silences = 0
            time.sleep(_PAUSE_SECONDS)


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
