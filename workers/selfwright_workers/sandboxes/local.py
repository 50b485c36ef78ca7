"""Agents under bubblewrap, for a machine with no container engine."""

import os
import re
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

from selfwright_workers.jobs import (
    ContainerExit,
    ContainerStatus,
    JobFailed,
    Route,
    Start,
    instance_name,
)
from selfwright_workers.revision import Frozen
from selfwright_workers.sandboxes import layout, routes
from selfwright_workers.sandboxes.base import (
    NO_ROUTE,
    BaseSandbox,
    ended_container,
    running_container,
)
from selfwright_workers.sandboxes.bubblewrap import confine, how_to_allow, system_path
from selfwright_workers.sandboxes.cache import Cache, remove, write_atomically
from selfwright_workers.sandboxes.local_images import LocalImages, make_foundation
from selfwright_workers.settings import WorkerSettings

# Outlives the job, and saves the container's exit status and the end of its output.
# It closes its own stdout to tell us that it has started.
_SUPERVISOR = f"""
folder=$1; shift; exec >/dev/null
{{ "$@"; echo $? > "$folder/status"; }} 2>&1 |
    PATH={layout.SYSTEM_PATH} tail -c {layout.OUTPUT_TAIL_BYTES} > "$folder/output"
"""
_MARK = re.compile(rb"\0(selfwright-container-[0-9a-f]{32})\0")
_STOP_SECONDS = 30


class _StartRecord(Frozen):
    boot: str
    mark: str  # On the command line of its outermost processes. Unlike a pid, it is never reused.


class LocalSandbox(BaseSandbox):
    def __init__(self, settings: WorkerSettings) -> None:
        cache = Cache(settings.folders, "local")
        self._folders = settings.folders
        self._containers = settings.folders.runtime / "containers"
        self._local = LocalImages(settings, cache)
        super().__init__(cache, self._local)

    def check(self) -> None:
        with self._cache.staging() as image:
            make_foundation(image)
            argv = ["python3", "-Ic", "import sys; assert sys.version_info >= (3, 11)"]
            command = confine(self._folders, image, [], argv, cwd="/tmp")
            done = subprocess.run(command, env={"PATH": system_path()}, capture_output=True)
        if done.returncode != 0:
            said = done.stderr.decode(errors="replace").strip()[-1000:]
            raise JobFailed(
                "bubblewrap can't make a sandbox here. Allow it user namespaces, "
                "or use Docker with SELFWRIGHT_SANDBOX=docker.",
                f"{said}\n{how_to_allow(said)}",
            )

    def start(self, job: Start) -> None:
        with self._cache.lock(f"container-{job.instance}"):
            started = self._start_record(job.instance)
            if (
                started
                and started.boot == job.boot
                and started.mark in _marked_processes().values()
            ):
                return
            image = self._image(job)
            mounts = self._mounts(job, image)
            environment = self._environment(job, mounts, system_path())
            files = self._local.current_folder(image)
            bwrap, *rest = confine(
                self._folders, files, mounts, layout.RUNNER, cwd=layout.WORKSPACE
            )
            self._remove(job.instance)

            folder = self._containers / job.instance
            mark = f"selfwright-container-{uuid.uuid4().hex}"
            # Written first, so that a job that is killed leaves no process that we can't find.
            write_atomically(
                folder / "started", _StartRecord(boot=job.boot, mark=mark).model_dump_json()
            )
            supervisor = subprocess.Popen(
                ["/bin/sh", "-c", _SUPERVISOR, mark, folder, bwrap, "--unsetenv", mark, *rest],
                env=environment,
                cwd="/",
                umask=0o022,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            assert supervisor.stdout
            with supervisor.stdout:
                supervisor.stdout.read()
            supervisor.returncode = 0  # Nobody will wait for it.

    def route(self, job: Route) -> None:
        with self._cache.lock(f"container-{job.instance}"):
            started = self._start_record(job.instance)
            marked = _marked_processes().items()
            ours = (pid for pid, mark in marked if started and mark == started.mark)
            if not (pid := next(filter(_is_first_in_sandbox, ours), None)):
                raise JobFailed("The container is gone.")
            program = [sys.executable, "-IS", routes.__file__, str(pid)]
            done = subprocess.run([*program, *map(str, job.addresses)], capture_output=True)
        if done.returncode != 0:
            raise JobFailed(NO_ROUTE, done.stderr.decode(errors="replace").strip()[-300:])

    def stop(self, name: str, slot: int | None = None) -> None:
        further = [] if slot else [folder.name for folder in self._containers.glob(f"{name}_*")]
        for instance in [instance_name(name, slot), *further]:
            with self._cache.lock(f"container-{instance}"):
                self._remove(instance)

    def list_containers(self) -> list[ContainerStatus]:
        containers = []
        marks = set(_marked_processes().values())
        for instance in sorted(folder.name for folder in self._containers.glob("*")):
            with self._cache.lock(f"container-{instance}"):
                if started := self._start_record(instance):
                    # It may have started since we looked.
                    if started.mark in marks or started.mark in _marked_processes().values():
                        status = running_container(instance, started.boot)
                    else:
                        status = self._ended(instance, started.boot)
                    containers.append(status)
        return containers

    def _start_record(self, instance: str) -> _StartRecord | None:
        try:
            return _StartRecord.model_validate_json(
                (self._containers / instance / "started").read_bytes()
            )
        except (FileNotFoundError, ValueError):
            return None

    def _ended(self, instance: str, boot: str) -> ContainerStatus:
        status, output = None, b""
        with suppress(FileNotFoundError, ValueError):
            output = (self._containers / instance / "output").read_bytes()
            status = int((self._containers / instance / "status").read_text())
        return ended_container(instance, boot, ContainerExit(status=status), output)

    def _remove(self, instance: str) -> None:
        if started := self._start_record(instance):
            # One of them is the sandbox's first process, and the kernel ends the rest with it.
            while pids := [
                pid for pid, mark in _marked_processes().items() if mark == started.mark
            ]:
                _kill(pids, started.mark)
        remove(self._containers / instance)


def _mark_of(pid: int) -> str | None:
    try:
        found = _MARK.search(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return None
    return found[1].decode() if found else None


def _marked_processes() -> dict[int, str]:
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return {pid: mark for pid in pids if (mark := _mark_of(pid))}


def _is_first_in_sandbox(pid: int) -> bool:
    """That one is bubblewrap's own. Any other could be a program that has copied the mark."""
    try:
        return bool(re.search(rb"\nNSpid:.*\d\t1\n", Path(f"/proc/{pid}/status").read_bytes()))
    except OSError:
        return False


def _kill(pids: list[int], mark: str) -> None:
    """Kill those that still bear the mark, and wait until they have ended."""
    ours = [pid for pid in pids if _mark_of(pid) == mark]
    for pid in ours:
        for kill in (os.killpg, os.kill):  # The supervisor's `tail` bears no mark.
            with suppress(ProcessLookupError):
                kill(pid, signal.SIGKILL)
    # Polled, because some builds of Python, such as conda's, lack os.pidfd_open.
    deadline = time.monotonic() + _STOP_SECONDS
    while not all(map(_has_ended, ours)):
        if time.monotonic() > deadline:
            raise JobFailed("A container's processes won't end. Check for a hung disk.")
        time.sleep(0.005)


def _has_ended(pid: int) -> bool:
    """Go by its state: the first process loses its mark before the others have ended."""
    try:
        return b"\nState:\tZ" in Path(f"/proc/{pid}/status").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return True
