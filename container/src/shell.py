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

import census
import files
import overuse
import processes
from calls import ToolError, this_call
from output import Output
from results import out_of_processes

_GLANCE_SECONDS = 0.05
_PIPE_BYTES = 1024 * 1024  # The most that a pipe can hold.
# Or hundreds of processes that spin would leave the runner no time to end them.
_NICE = "nice -n 19 " if overuse.has_own_processor_share() else ""
# All is set before the command can fork. `census` says what the limit on locks is for.
_LAUNCH = f'ulimit -Sx "$1"; echo 1000 >/proc/self/oom_score_adj; exec {_NICE}bash -c -- "$2" 2>&1'
_NO_FORK = r"fork: (retry: )?(Resource temporarily|Cannot alloc)|Cannot fork|t start new thread"
_NO_MEMORY = r"MemoryError|Cannot allocate memory|cannot allocate|bad_alloc|memory exhausted"
_WAS_CROWDED = (
    "The container was at its limit on processes (512, with threads, for all its conversations). "
    "If something did not start, run it again, with fewer at a time."
)


def run(command: str, timeout: float) -> str:
    output, kills = Output(), overuse.memory_kills()
    overuse.watch(counted := census.Command(this_call.conversation))
    try:
        status = _run(command, counted, output, timeout)
        text = output.text()
        advice = _advice(command, text, status)
    finally:
        counted.is_running = False
    earlier = processes.untold.pop(counted.conversation, "")
    notes = [_ending(status, timeout, overuse.memory_kills() > kills), advice]
    if counted.killed_for:
        notes = [counted.killed_for]
    if notes := [f"[{note}]" for note in (*notes, earlier and f"Earlier: {earlier}") if note]:
        text = "\n".join([text.rstrip("\n"), *notes]).lstrip("\n")
    if status != 0 or counted.killed_for:
        raise ToolError(text)
    return text


def _run(command: str, counted: census.Command, output: Output, timeout: float) -> int | None:
    pipe, writer = os.pipe()
    try:
        try:
            process = _start(command, counted.number, writer)
        finally:
            os.close(writer)
        status = _follow(process, pipe, output, time.monotonic() + timeout)
        if status is None or counted.killed_for:
            processes.end_command(counted)
        return status
    finally:
        _release(pipe)


def _start(command: str, number: int, writer: int) -> subprocess.Popen[bytes]:
    try:
        return processes.patiently(
            lambda: subprocess.Popen(
                ["bash", "-c", _LAUNCH, "bash", str(number), command],
                cwd=files.WORKSPACE,
                env=os.environ | processes.mark(this_call.conversation),
                stdin=subprocess.DEVNULL,
                stdout=writer,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        )
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.ENOMEM):
            raise ToolError(out_of_processes()) from None
        if error.errno == errno.E2BIG:
            raise ToolError("The command is too long. Save it with write_file; run that.") from None
        raise


def _follow(
    process: subprocess.Popen[bytes], pipe: int, output: Output, deadline: float
) -> int | None:
    """Collect output until the shell itself ends. Returns its status, or None if we ended it."""
    try:
        with selectors.PollSelector() as selector:
            selector.register(pipe, selectors.EVENT_READ)
            is_late = False
            while not (is_late or this_call.cancelled.is_set()):
                # Both before the read, so that the last read misses nothing.
                is_late, status = time.monotonic() >= deadline, process.poll()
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


def _ending(status: int | None, timeout: float, memory_ran_out: bool) -> str:
    if status is None:
        return (
            f"Timed out after {timeout:g} s and was killed, with all that it started. "
            "Give a longer timeout, or run it in the background."
        )
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        if memory_ran_out:
            return "Exit status 137: killed for running out of memory (2 GiB). Work in parts."
        return "Exit status 137: killed. There is no sign that it ran out of memory."
    if status > 0 and memory_ran_out:
        return f"Exit status {status}. Meanwhile the container reached its limit on memory (2 GiB)."
    if status < 0:
        return f"Exit status {128 - status}: ended by a signal ({signal.strsignal(-status)})."
    return f"Exit status {status}" if status else ""


def _advice(command: str, text: str, status: int | None) -> str:
    if re.search(_NO_FORK, text):
        processes.end_flood()  # It may have given up before the watch saw it.
        return _WAS_CROWDED
    if status and re.search(_NO_MEMORY, text):
        return "It asked for more memory than it got. The limit on memory is 2 GiB. Work in parts."
    refusals = [line for line in text.lower().splitlines() if "read-only file system" in line]
    if not refusals:
        return ""
    source = str(files.SOURCE)
    # After `cd`, a refusal names its file by a relative path.
    if any(source.lower() in line or (source in command and "/" not in line) for line in refusals):
        return files.OWN_SOURCE
    return files.READ_ONLY
