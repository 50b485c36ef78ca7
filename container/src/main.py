"""The runner: serves this container's tools to the bot."""

import os
import signal
import sys

# `python3 -I` leaves this folder off the path, and the workspace too, which must stay off it.
sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))  # noqa: PTH100, PTH120

import link
import relay
import toolbox
from forwards import Forwards


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # Only tests set these two. They are taken out, so that nothing we start inherits them.
    sockets = os.environ.pop("SELFWRIGHT_LINK", "/run/link")
    port = int(os.environ.pop("SELFWRIGHT_RELAY_PORT", "3128"))

    tools = toolbox.discover()
    os.environ.update(relay.start(port, f"{sockets}/proxy.sock"))
    forwards = Forwards(f"{sockets}/proxy.sock")
    link.Link(tools, forwards).run(f"{sockets}/link.sock", os.environ.get("SELFWRIGHT_BOOT", ""))


if __name__ == "__main__":
    main()
