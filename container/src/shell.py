"""Runs one shell command to its end, and says in words how it ended."""

import errno
import os
import re
import selectors
import signal
import subprocess
import threading
import time
from contextlib import suppress

import files
import processes
from calls import ToolError, this_call
from output import Output
from results import out_of_processes

_GLANCE_SECONDS = 0.05
_PIPE_BYTES = 1024 * 1024  # The most that a pipe can hold.


def run(command: str, timeout: float) -> str:
    output = Output()
    pipe, writer = os.pipe()
    try:
        try:
            process = _start(command, writer)
        finally:
            os.close(writer)
        status = _follow(process, pipe, output, time.monotonic() + timeout)
    finally:
        _release(pipe)
    text = output.text()
    notes = [f"[{note}]" for note in (_ending(status, timeout), _advice(command, text)) if note]
    if notes:
        text = "\n".join([text.rstrip("\n"), *notes]).lstrip("\n")
    if status != 0:
        raise ToolError(text)
    return text


def _start(command: str, writer: int) -> subprocess.Popen[bytes]:
    try:
        process = subprocess.Popen(
            ["bash", "-c", "--", command],
            cwd=files.WORKSPACE,
            env=os.environ | processes.mark(this_call.conversation),
            stdin=subprocess.DEVNULL,
            stdout=writer,
            stderr=writer,
            start_new_session=True,
        )
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.ENOMEM):
            raise ToolError(out_of_processes()) from None
        if error.errno == errno.E2BIG:
            raise ToolError("The command is too long. Save it with write_file; run that.") from None
        raise
    processes.make_expendable(process.pid)
    return process


def _follow(
    process: subprocess.Popen[bytes], pipe: int, output: Output, deadline: float
) -> int | None:
    """Collect output until the shell itself ends. Returns its status, or None if we ended it."""
    try:
        with selectors.PollSelector() as selector:
            selector.register(pipe, selectors.EVENT_READ)
            while time.monotonic() < deadline and not this_call.cancelled.is_set():
                status = process.poll()  # Before the read, so that the last read misses nothing.
                ready = selector.select(_GLANCE_SECONDS if status is None else 0)
                data = os.read(pipe, _PIPE_BYTES) if ready else b""
                output.add(data)
                if status is not None:
                    return status
                if ready and not data:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_GLANCE_SECONDS)
        return None
    finally:
        if process.returncode is None:
            processes.kill_session(process.pid)
            process.wait()


def _release(pipe: int) -> None:
    """A background job may still hold the pipe, and would die if it wrote to a closed one."""

    def drain() -> None:
        while os.read(pipe, 65536):
            pass
        os.close(pipe)

    try:
        threading.Thread(target=drain, daemon=True).start()
    except RuntimeError:
        os.close(pipe)


def _ending(status: int | None, timeout: float) -> str:
    if status is None:
        return (
            f"Timed out after {timeout:g} s and was killed, with all that it started. "
            "Give a longer timeout, or run it in the background."
        )
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return "Exit status 137: killed, most likely for running out of memory. Work in parts."
    if status < 0:
        return f"Exit status {128 - status}: ended by a signal ({signal.strsignal(-status)})."
    return f"Exit status {status}" if status else ""


def _advice(command: str, text: str) -> str:
    if re.search(r"fork: (retry: )?(Resource temporarily|Cannot allocate)|Cannot fork", text):
        return out_of_processes()
    refusals = [line for line in text.lower().splitlines() if "read-only file system" in line]
    if not refusals:
        return ""
    source = str(files.SOURCE)
    # After `cd`, a refusal names its file by a relative path.
    if any(source.lower() in line or (source in command and "/" not in line) for line in refusals):
        return files.OWN_SOURCE
    return files.READ_ONLY
