"""MCP servers' packages, and the SDK that speaks to them. Each has a folder, and needs no image."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from selfwright_workers.folders import agent_owner
from selfwright_workers.jobs import ImageMissing, JobFailed
from selfwright_workers.revision import Frozen, Package, Revision, Server
from selfwright_workers.sandboxes import npm, pip
from selfwright_workers.sandboxes.build_container import (
    BuildContainer,
    ImageStore,
    split_dependencies,
)
from selfwright_workers.sandboxes.cache import (
    Cache,
    ImageRecord,
    InstallScript,
    digest,
    folder_size,
)
from selfwright_workers.sandboxes.launchers import LaunchCommand, Requirement, parse_launch_command
from selfwright_workers.sandboxes.layout import SDK, SERVERS, Mount
from selfwright_workers.sandboxes.network import without_passwords
from selfwright_workers.sandboxes.protocol import Progress

CONTENTS_FILE = "contents.json"
SDK_PACKAGE = Package(manager="pip", name="mcp", version="2.4.1")
# All that it brings along, at the versions in constraints.txt, with which the runner is tested.
_SDK_DEPENDENCIES = """
annotated-types==0.8.0 anyio==4.16.0 attrs==26.1.0 cffi==2.1.1 click==8.5.1 cryptography==51.0.1
h11==0.16.0 httpcore2==2.18.2 httpx2==2.18.2 idna==3.22 jsonschema==4.26.0
jsonschema-specifications==2025.9.1 mcp-types==2.4.1 opentelemetry-api==1.46.2 pycparser==3.12
pydantic==2.14.4 pydantic-core==2.50.5 pyjwt==2.15.1 python-multipart==0.0.37 referencing==0.37.0
rpds-py==2026.9.1 sse-starlette==4.0.1 starlette==1.11.2 truststore==0.10.5
typing-extensions==4.16.0 typing-inspection==0.4.5 uvicorn==0.58.0
"""
SDK_PINS = tuple(Package.parse("pip", spec) for spec in _SDK_DEPENDENCIES.split())


class InstalledServer(Frozen):
    package: Package
    dependencies: tuple[Package, ...]
    commands: tuple[str, ...]
    scripts: tuple[InstallScript, ...] = ()
    size: int


def _folder(cache: Cache, image: ImageRecord, target: str, *pins: Package) -> Path:
    """Where these packages lie: with their scripts run, if that has been approved."""
    unscripted = cache.root / "servers" / digest(image.runtime, target, [pin.spec for pin in pins])
    ready = unscripted.with_suffix(".ready")
    return ready if ready.is_dir() else unscripted


def _target(server: Server) -> str:
    return f"{SERVERS}/{server.name}"


def server_folders(cache: Cache, image: ImageRecord, revision: Revision) -> dict[str, Path]:
    """The folders that a revision needs, by where its containers see them."""
    folders = {SDK: _folder(cache, image, SDK, SDK_PACKAGE, *SDK_PINS)} if revision.servers else {}
    for server in revision.servers:
        if server.package:
            target = _target(server)
            folders[target] = _folder(cache, image, target, server.package, *server.dependencies)
    return folders


def server_mounts(cache: Cache, image: ImageRecord, revision: Revision) -> list[Mount]:
    mounts = []
    for target, folder in server_folders(cache, image, revision).items():
        source = next(folder.glob("files/lib/*/site-packages" if target == SDK else "files"), None)
        if source is None:
            raise ImageMissing(f"The packages for {target} are gone, and must be fetched again.")
        mounts.append(Mount(source, target))
    return mounts


@dataclass(frozen=True)
class ServerInstaller:
    cache: Cache
    images: ImageStore
    image: ImageRecord
    approved: bool
    registries: Callable[[], Mapping[str, str]]
    progress: Progress
    note: Callable[[str], None]  # For the card.

    def fetch_sdk(self) -> None:
        folder = _folder(self.cache, self.image, SDK, SDK_PACKAGE, *SDK_PINS)
        with self.cache.lock("sdk"):  # Or each of several servers' builds would fetch it.
            if not folder.is_dir():
                self._fetch(SDK, [Requirement(SDK_PACKAGE)], SDK_PINS)
        os.utime(folder)

    def build(self, server: Server) -> tuple[Server, InstalledServer | None]:
        # One that was approved as a plain command stays one, even if its launcher is now known.
        parsed = None if server.launch and not server.package else parse_launch_command(server)
        if parsed is None:
            launch = (server.command, *server.args) if server.command else ()
            plain = {"package": None, "dependencies": (), "launch": launch}
            return server.model_copy(update=plain), None

        target = _target(server)
        pins = server.dependencies
        known = (server.package, *reversed(pins)) if server.package else ()
        wanted = [_pinned(requirement, known) for requirement in parsed.requirements]
        package = wanted[0].package
        folder = _folder(self.cache, self.image, target, package, *pins)
        if not folder.is_dir() or not (known or len(wanted) == 1):
            folder = self._fetch(target, wanted, pins)
        if parsed.python and not known:
            ours = next(folder.glob("files/lib/python3*")).name.removeprefix("python")
            if not f"{parsed.python.removeprefix('python')}.".startswith(f"{ours}."):
                self.note(
                    f"The server {server.name} asks for Python {parsed.python[:40]}. "
                    f"It gets {ours}, the only one here, which its packages accept."
                )
        if self.approved and _contents(folder).scripts:
            folder = self._run_scripts(target, folder)
        os.utime(folder)

        contents = _contents(folder)
        commands = "node_modules/.bin" if package.manager == "npm" else "bin"
        filled = {
            "package": contents.package,
            "dependencies": contents.dependencies,
            "launch": (f"{target}/{commands}/{_command(parsed, contents)}", *parsed.args),
        }
        return server.model_copy(update=filled), contents

    def _fetch(self, target: str, asked: list[Requirement], pins: tuple[Package, ...]) -> Path:
        ranges = {each.package: each.range for each in asked}
        wanted = list(ranges)
        self.progress(f"Fetching {wanted[0].manager} {wanted[0].spec}")
        with self.cache.staging() as staging:
            files = staging / "files"
            files.mkdir()
            os.chown(files, *agent_owner())
            scripts: list[InstallScript] = []
            with self.images.build_container(
                self.image, Mount(files, target, writable=True)
            ) as container:
                if wanted[0].manager == "npm":
                    entries, scripts = npm.install(
                        container, target, wanted, pins, self.registries(), ranges
                    )
                    found = [entry.package for entry in entries]
                    commands = tuple(
                        command
                        for package in wanted
                        for command in next(e.commands for e in entries if e.name == package.name)
                    )
                else:
                    pip.create(container, target, see_system=False)
                    before = container.list(f"{target}/bin")
                    try:
                        found = pip.install(
                            container, target, wanted, pins, self.registries(), ranges
                        )
                    except JobFailed as error:
                        raise _with_our_python(error, container) from None
                    commands = tuple(Path(p).name for p in container.list(f"{target}/bin") - before)
            split_dependencies(wanted, found)  # Fails unless all are there.
            (package,), dependencies = split_dependencies(wanted[:1], found)
            contents = InstalledServer(
                package=package,
                dependencies=dependencies,
                commands=tuple(sorted(commands)),
                scripts=tuple(scripts),
                size=folder_size(files),
            )
            (staging / CONTENTS_FILE).write_text(contents.model_dump_json(), "utf-8")
            named_by = pins if target == SDK else dependencies
            folder = _folder(self.cache, self.image, target, package, *named_by)
            self.cache.publish(staging, folder)
        return folder

    def _run_scripts(self, target: str, unscripted: Path) -> Path:
        """In a copy, so that a script that fails or is killed spoils nothing."""
        contents = _contents(unscripted)
        self.progress(f"Running the install scripts of {contents.package.name}")
        registries = {name: without_passwords(url) for name, url in self.registries().items()}
        with self.cache.staging() as staging:
            subprocess.run(["cp", "-a", unscripted / "files", staging], check=True)
            folder = Mount(staging / "files", target, writable=True)
            with self.images.build_container(self.image, folder) as container:
                npm.run_scripts(container, target, contents.scripts, registries)
            done = contents.model_copy(update={"scripts": ()})
            (staging / CONTENTS_FILE).write_text(done.model_dump_json(), "utf-8")
            self.cache.publish(staging, unscripted.with_suffix(".ready"))
        return unscripted.with_suffix(".ready")


def _contents(folder: Path) -> InstalledServer:
    return InstalledServer.model_validate_json((folder / CONTENTS_FILE).read_bytes())


def _pinned(asked: Requirement, known: Sequence[Package]) -> Requirement:
    """At the version that an earlier build of the same command line gave it, if there was one."""
    wanted = asked.package
    for pin in known:
        fits = wanted.version is None or f"{pin.version}.".startswith(f"{wanted.version}.")
        if pin.key == wanted.key and fits:
            return Requirement(wanted.model_copy(update={"version": pin.version}))
    return asked


def _with_our_python(error: JobFailed, container: BuildContainer) -> JobFailed:
    """pip reports a version that needs another Python as one that does not exist."""
    if not re.search("No matching distribution|requires a different Python", error.lines):
        return error
    ours = container.run("python3", "-V", failure="Could not run Python.").strip()
    return JobFailed(
        f"pip found no wheel of that for {ours}, the only Python here. Check the name and "
        "version. If it needs another Python, give a version of the server that runs on this one, "
        "or use its npm package or its url.",
        error.lines,
    )


def _command(parsed: LaunchCommand, contents: InstalledServer) -> str:
    name = parsed.package.bare_name.rpartition("/")[2]
    for command in contents.commands:
        if command == (parsed.command or name):
            return command
    if parsed.command is None:
        alike = [command for command in contents.commands if command.replace("_", "-") == name]
        if len(choices := alike or contents.commands) == 1:
            return choices[0]
    if not contents.commands:
        raise JobFailed(f"{parsed.package.name} has no command to run, so it is not a server.")
    option = "--package" if parsed.package.manager == "npm" else "--from"
    raise JobFailed(
        f"{parsed.package.name} has no command named {(parsed.command or name)[:80]!r}. "
        f"Write {option} {parsed.package.name} and then one of: {', '.join(contents.commands)}."
    )
