"""What a step is on every protocol. A subclass adds the request, the stream and the errors."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Callable

import httpx2

from selfwright_bot.model import failures
from selfwright_bot.model.failures import BROKE_OFF, GARBLED, Server, ThinkingMissing
from selfwright_bot.model.protocol import Request, Step, Transient, Unacceptable
from selfwright_bot.model.stream import Garbled

ANTHROPIC_URL = "https://api.anthropic.com"  # Here, so that reading it imports no SDK.


def timeout() -> httpx2.Timeout:
    return httpx2.Timeout(failures.SILENCE, connect=10)


class Provider(ABC):
    def __init__(self, server: Server) -> None:
        self.name = server.model
        self._server = server
        # Learnt from a refusal. A call has no thinking after a compaction, or from another model.
        self._pads_thinking = False

    async def step(self, request: Request, on_text: Callable[[str], None]) -> Step:
        is_padded = self._pads_thinking
        try:
            async with asyncio.timeout(failures.LONGEST_ANSWER):
                step = await self._ask(request, on_text)
        except (httpx2.RequestError, TimeoutError) as error:
            raise self._server.lost(error) from None
        except (json.JSONDecodeError, UnicodeDecodeError, Garbled):
            raise Transient(GARBLED) from None
        except Unacceptable as refusal:
            # If padding did not help, it may be what is refused.
            self._pads_thinking = not is_padded and isinstance(refusal, ThinkingMissing)
            if not self._pads_thinking:
                raise
            raise Transient(str(refusal)) from None
        if step is None:
            raise Transient(BROKE_OFF)
        return step

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _ask(self, request: Request, on_text: Callable[[str], None]) -> Step | None:
        """None if the stream ended before the answer did."""
