"""The `you> ` prompt. It is never left between lines, so it can be used at any time."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from selfwright_bot.domain.chat import Notice
from selfwright_bot.domain.logins import mentions_login
from selfwright_bot.platforms.terminal.live import LiveScreen


async def prompt(
    screen: LiveScreen, history: Path, commands: Mapping[str, str], take: Callable[[str], bool]
) -> None:
    """Hand each line to `take`, until that returns False or Ctrl-D is pressed."""
    keys = KeyBindings()

    def hand_over(line: str) -> None:
        try:
            if not take(line):
                session.app.exit()
        except Exception as error:  # The event loop would only log it.
            session.app.exit(exception=error)

    @keys.add("enter", filter=has_focus(DEFAULT_BUFFER))
    def send(event: KeyPressEvent) -> None:
        line = event.current_buffer.text
        event.current_buffer.reset(
            append_to_history=bool(line.strip()) and not mentions_login(line)
        )
        hand_over(line)

    @keys.add("c-c", filter=has_focus(DEFAULT_BUFFER))
    def clear_or_stop(event: KeyPressEvent) -> None:
        if event.current_buffer.text:
            event.current_buffer.reset()
        else:
            hand_over("/stop")
            screen.print(Notice("To leave, press Ctrl-D."))

    session: PromptSession[None] = PromptSession(
        lambda: ANSI(screen.changing() + "\n\x1b[1;32myou> "),
        history=_history(history, screen),
        completer=_Commands(commands),
        # The menu takes up room, so it is only there for a command.
        complete_while_typing=Condition(lambda: _is_command(session.default_buffer.text)),
        key_bindings=keys,
        prompt_continuation=" " * len("you> "),
        enable_suspend=True,
        output=screen.output,
    )
    with suppress(EOFError):
        await screen.run(session.app)


def _is_command(text: str) -> bool:
    return text.startswith(("/", "!")) and " " not in text


class _Commands(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        if _is_command(typed):
            for name, purpose in sorted(self._commands.items()):
                if name.startswith(typed[1:].lower()):
                    yield Completion(typed[0] + name, -len(typed), display_meta=purpose)


class _HistoryFile(FileHistory):
    def store_string(self, string: str) -> None:
        with suppress(OSError):  # A full disk must not cost the message itself.
            super().store_string(string)


def _history(path: Path, screen: LiveScreen) -> History:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.open("a+b").close()
        path.chmod(0o600)
    except OSError as error:
        screen.print(Notice(f"History is not kept, until {path} can be written: {error.strerror}."))
        return InMemoryHistory()
    return _HistoryFile(path)
