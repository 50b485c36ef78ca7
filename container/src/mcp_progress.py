"""One call's reports of progress, which put off its deadline and are passed on to the chat."""

import asyncio
import time

from results import well_formed


class Progress:
    def __init__(self, silent_seconds: float, longest_seconds: float) -> None:
        self._silent, self._longest = silent_seconds, longest_seconds
        self._ceiling = time.monotonic() + longest_seconds
        self._timeout: asyncio.Timeout | None = None
        self._line = self._told = ""
        self._told_at = float("-inf")

    def deadline(self) -> asyncio.Timeout:
        self._timeout = asyncio.timeout(self._silent)
        return self._timeout

    async def report(self, progress: float, total: float | None, message: str | None) -> None:
        if self._timeout and not self._timeout.expired():
            left = min(self._silent, self._ceiling - time.monotonic())
            self._timeout.reschedule(asyncio.get_running_loop().time() + left)
        how_far = f"{progress / total:.0%}" if total else "" if message else f"{progress:g} done"
        # The bot shows less than this, so the cut can't leave it half a secret to show.
        self._line = well_formed(f"{how_far} {message or ''}".strip()[:8000])

    def news(self, every: float) -> str:
        """For the call's own thread: the latest line, if it is new and one is due."""
        if self._line == self._told or time.monotonic() - self._told_at < every:
            return ""
        self._told, self._told_at = self._line, time.monotonic()
        return self._told

    def why_late(self) -> str:
        if time.monotonic() > self._ceiling - 0.01:
            return f"was still working after {self._longest} s, the longest that a call may take."
        since = " of its last report of progress" if self._line else ""
        return f"did not answer within {self._silent} s{since}."
