"""The chat on a terminal: a transcript that scrolls, and below it all that is still changing."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import lru_cache

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Size
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.layout import FormattedTextControl, Layout, Window
from prompt_toolkit.output.vt100 import Vt100_Output
from rich.console import Console, RenderableType
from rich.theme import Theme

from selfwright_bot.domain.chat import Notice, Reply
from selfwright_bot.platforms.terminal.look import look, progress
from selfwright_bot.platforms.terminal.screen import Entry, Stdout, ToolUse, Typed, Unfinished

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.1
_TYPING_SECONDS = 6
# The defaults assume a dark background.
_THEME = {"markdown.code": "cyan", "markdown.code_block": "none"}


def _room() -> Size:
    """All but the top row: when that is erased too, tmux copies the window to the scrollback."""
    try:
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
    except OSError:  # The terminal has hung up.
        columns = rows = 0
    return Size(rows=max((rows or 24) - 1, 1), columns=columns or 80)


class LiveScreen:
    def __init__(self, stdout: Stdout) -> None:
        self._stdout = stdout
        self._console = Console(theme=Theme(_THEME))
        # Without cursor reports, a redraw never waits for the terminal.
        self.output = Vt100_Output(sys.stdout, _room, os.environ.get("TERM"), enable_cpr=False)
        self._app: Application[None] | None = None
        self._unfinished: dict[str, Unfinished] = {}
        self._typing_until = 0.0
        self._draw_post = lru_cache(maxsize=4)(lambda post, width: self._draw(look(post), width))

    def print(self, entry: Entry) -> None:
        if isinstance(entry, Reply | Notice):
            self._typing_until = 0.0
        gap = [""] if isinstance(entry, Typed) else []
        text = "\n".join([*gap, *self._draw(look(entry), _room().columns), ""])
        if self._app and self._app.is_running:
            # Not run_in_terminal: it leaves raw mode, so keys pressed just then go astray.
            self._app.renderer.erase()
            self.output.enable_bracketed_paste()
            self.output.flush()
            self._app.invalidate()
        self._stdout.write(text)

    def unfinished(self, message_id: str, post: Unfinished | None) -> None:
        if post is not None:
            self._unfinished[message_id] = post
        elif isinstance(self._unfinished.pop(message_id, None), ToolUse):
            self._typing_until = 0.0

    def typing(self) -> None:
        self._typing_until = time.monotonic() + _TYPING_SECONDS

    def changing(self) -> str:
        """The end of what is unfinished. What left the window could never be taken back."""
        rows, width = _room()
        posts = self._unfinished.values()
        spinner = _SPINNER[int(time.monotonic() / _FRAME_SECONDS) % len(_SPINNER)]
        lines: list[str] = []
        for post in posts:
            if isinstance(post, Reply):
                lines += self._draw_post(post, width)
        stages = [post.text for post in posts if isinstance(post, Notice)]
        if len(stages) < len(posts) or time.monotonic() < self._typing_until:
            stages.append("Working…")
        for stage in stages:
            lines += self._draw(progress(spinner, stage), width)
        return "".join(line + "\n" for line in lines[-max(rows // 2, 1) :])

    async def run(self, app: Application[None]) -> None:
        """Run an application that shows `changing()`, and print above it meanwhile."""

        async def animate() -> None:
            was_busy = False
            while True:
                busy = bool(self._unfinished) or time.monotonic() < self._typing_until
                if busy or was_busy:
                    app.invalidate()
                was_busy = busy
                await asyncio.sleep(_FRAME_SECONDS)

        def start() -> None:
            app.create_background_task(animate())

        self._app = app
        app.erase_when_done = True
        # Signals and stray exceptions stay the bot's business.
        await app.run_async(start, set_exception_handler=False, handle_sigint=False)

    @asynccontextmanager
    async def animated(self) -> AsyncIterator[None]:
        control = FormattedTextControl(lambda: ANSI(self.changing()), show_cursor=False)
        with create_pipe_input() as no_keys:
            app = Application[None](Layout(Window(control)), input=no_keys, output=self.output)
            running = asyncio.create_task(self.run(app))
            try:
                yield
            finally:
                running.cancel()
                with suppress(asyncio.CancelledError):
                    await running

    def _draw(self, renderable: RenderableType, width: int) -> list[str]:
        self._console.width = width
        with self._console.capture() as capture:
            self._console.print(renderable, crop=False)
        return [line.rstrip(" ") for line in capture.get().splitlines()]
