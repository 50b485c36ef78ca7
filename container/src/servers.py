"""An MCP server, as the link sees it. Each has a thread, so none can hold up anything else."""

import sys
import threading
from collections.abc import Callable
from typing import Any

from calls import Tool
from results import NO_PROCESSES, well_formed

SDK = "/opt/mcp/sdk"


class Server:
    def __init__(self, spec: dict[str, Any], changed: Callable[[], None]) -> None:
        from concurrent.futures import Future

        self.spec = spec
        # Status, error and tools in one value, so that a reader never sees half of a change.
        self.now: tuple[str, str | None, list[Tool]] = ("starting", None, [])
        self.instructions = ""  # Set before it reports that it is connected.
        self._changed = changed
        self._stopped: Future[None] = Future()
        self.thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        if SDK not in sys.path:
            sys.path.insert(1, SDK)  # Ahead of the agent's pip packages, whose versions may differ.
        try:
            self.thread.start()
        except RuntimeError:
            self._report("failed", NO_PROCESSES, [])

    def stop(self) -> None:
        self._stopped.set_result(None)

    def _run(self) -> None:
        try:
            import mcp_session  # It brings in the SDK, which is slow to import and large.

            mcp_session.run(self.spec, self._report, self._stopped, self._instruct)
        except Exception as error:
            self._report("failed", f"The MCP client could not run: {error!r}", [])

    def _instruct(self, words: str) -> None:
        self.instructions = well_formed(words[:8000])

    def _report(self, status: str, error: str | None, tools: list[Tool]) -> None:
        # The bot shows less than this, so the cut can't leave it half a secret to show.
        self.now = status, error and well_formed(error)[:8000], tools
        self._changed()
