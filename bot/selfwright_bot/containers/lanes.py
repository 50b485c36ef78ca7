"""How many calls a container takes at a time. Each costs it a thread, and a command more."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from selfwright_bot.base.types import Json

MOST_COMMANDS = 48
MOST_LONG_COMMANDS = 32
MOST_FILE_CALLS = 16
MOST_OTHER_CALLS = 64
_SHORT_SECONDS = 120  # A command's timeout, unless it asks for another.
_FILE_TOOLS = ("read_file", "write_file", "edit_file")

OnWait = Callable[[bool], None]  # Hears True when a call has to wait, and False when it starts.


class Lanes:
    """Each kind of call has a line of its own, so that slow ones hold up no quick ones."""

    def __init__(self) -> None:
        self._commands = asyncio.Semaphore(MOST_COMMANDS)
        self._long_commands = asyncio.Semaphore(MOST_LONG_COMMANDS)
        self._files = asyncio.Semaphore(MOST_FILE_CALLS)
        self._others = asyncio.Semaphore(MOST_OTHER_CALLS)

    @asynccontextmanager
    async def place(self, tool: str, input: Json, on_wait: OnWait) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            has_waited = False
            for lane in self._lanes(tool, input):
                if lane.locked() and not has_waited:
                    on_wait(has_waited := True)
                await held.enter_async_context(lane)
            if has_waited:
                on_wait(False)
            yield

    def _lanes(self, tool: str, input: Json) -> list[asyncio.Semaphore]:
        if tool != "bash":
            return [self._files if tool in _FILE_TOOLS else self._others]
        timeout = input.get("timeout")
        is_long = isinstance(timeout, int | float) and timeout > _SHORT_SECONDS
        return [self._long_commands, self._commands] if is_long else [self._commands]
