"""The terminal chat on a real pty, read through a terminal emulator."""

import os
import stat
import subprocess
import sys
import termios

import pytest

from tests.bot.platforms.terminal import echo
from tests.support.terminal_window import Window

CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"


@pytest.fixture
def history(tmp_path):
    return tmp_path / "home" / "history"


@pytest.fixture
def window(history):
    windows = []

    def start(columns=80, stdin=None):
        command = [sys.executable, echo.__file__, history]
        windows.append(Window(command, os.environ, 16, columns, stdin))
        if not stdin:
            windows[-1].sees("Welcome.")
        return windows[-1]

    yield start
    for each in windows:
        each.close()


@pytest.mark.parametrize("columns", [40, 80])
def test_a_reply_taller_than_the_window_streams_and_is_kept_once(window, columns):
    chat = window(columns)
    chat.type("tall\r")
    chat.sees("row 59.")
    chat.type("go\r")
    text = chat.sees("finished")
    assert [text.count(f"row {number}.") for number in range(60)] == [1] * 60
    assert "agent> row 0." in text
    assert "Working" not in text


def test_what_is_redrawn_never_reaches_the_top_row(window):
    chat = window()
    chat.type("tall\r")
    chat.sees("row 59.")
    chat.type("/")
    chat.until(lambda text: "Show what is running" in text)
    assert chat.screen.display[0].rstrip() == "you> tall"


def test_the_prompt_works_during_a_build_and_keeps_a_half_typed_line(window):
    chat = window()
    chat.type("build\r")
    chat.sees("Building\n  Unpacking libavcodec")
    chat.type("hello\r")
    chat.sees("got 'hello'")
    chat.type("go\rhalf")
    chat.until(lambda text: "Unpacking" not in text and "installed" in text)
    text = chat.sees("ffmpeg is installed.", prompt="you> half")
    assert "Building" not in text
    assert text.count("⚙ bash: ffmpeg -version") == 1


def test_a_card_is_a_panel_that_can_be_answered(window):
    chat = window(40)
    chat.type("card\r")
    assert "│ main wants apt ffmpeg" in chat.sees("│ /approve or /reject [reason]")
    chat.type("/reject too big\r")
    chat.sees("approve=False reason='too big'")


def test_ctrl_c_clears_then_stops_and_ctrl_d_leaves_the_terminal_as_it_was(window):
    chat = window()
    chat.type(f"oops{CTRL_C}kept\r")
    assert "/stop" not in chat.sees("got 'kept'")
    chat.type(CTRL_C)
    assert "press Ctrl-D" in chat.sees("got '/stop'")
    chat.type(CTRL_D)
    chat.until(lambda text: text.endswith("got '/stop'"))
    assert chat.process.wait() == 0
    assert termios.tcgetattr(chat.tty) == chat.modes


def test_a_paste_is_one_message_and_commands_complete(window):
    chat = window()
    chat.type("\x1b[200~  one\r\n/quit\r\nthree\x1b[201~\r")
    chat.sees(r"got '  one\n/quit\nthree'")
    chat.type("/st")
    chat.until(lambda text: "Show what is running" in text)
    chat.type("\t\r")
    chat.sees("got '/status'")


def test_history_is_private_and_outlives_the_run(window, history):
    first = window()
    first.type("remember me\r/quit\r")
    assert first.process.wait() == 0
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    second = window()
    second.type(UP)
    second.sees("", prompt="you> /quit")
    second.type(UP + "\r")
    second.sees("got 'remember me'")


def test_the_chat_works_when_history_cannot_be_written(window, history):
    history.mkdir(parents=True)
    chat = window()
    chat.type("hello\r")
    assert "History is not kept" in chat.sees("got 'hello'")


def test_a_failure_to_store_a_message_is_not_swallowed(window):
    chat = window()
    chat.type("crash\r")
    chat.until(lambda text: "RuntimeError: the store is gone" in text)
    assert chat.process.wait() == 1


def test_piped_input_is_drawn_in_full_on_a_terminal(window):
    chat = window(stdin=subprocess.PIPE)
    with chat.process.stdin as pipe:
        pipe.write(b"tall\ncard\nbuild\n")
    text = chat.until(lambda text: text.endswith("ffmpeg is installed."))
    assert chat.process.wait() == 0
    assert text.count("agent> row 0.") == text.count("│ main wants apt ffmpeg") == 1
