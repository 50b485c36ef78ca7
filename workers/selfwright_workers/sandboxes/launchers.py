"""Reads an `npx` or `uvx` command line: which package, which of its commands, which arguments."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Manager, Package, Server


@dataclass(frozen=True)
class _Launcher:
    manager: Manager
    package_options: tuple[str, ...]
    needless_flags: tuple[str, ...]
    example: str


_LAUNCHERS = {
    "npx": _Launcher(
        "npm",
        ("--package", "-p"),
        ("-y", "--yes", "--yes=true", "-q", "--quiet", "--silent", "--prefer-online"),
        "npx [--package PACKAGE] NAME[@VERSION] ARGUMENTS",
    ),
    "uvx": _Launcher(
        "pip",
        ("--from",),
        ("-q", "--quiet", "--isolated", "--refresh", "--no-cache", "--native-tls"),
        "uvx [--from PACKAGE] NAME[@VERSION] ARGUMENTS",
    ),
}


@dataclass(frozen=True)
class LaunchCommand:
    package: Package
    command: str | None  # None: the one that goes by the package's name.
    args: tuple[str, ...]


def parse_launch_command(server: Server) -> LaunchCommand | None:
    """None for a server that is not started by `npx` or `uvx`."""
    first, *rest = (server.command or "").split() or [""]
    launcher = _LAUNCHERS.get(PurePosixPath(first).name)
    if launcher is None:
        return None
    try:
        if rest:
            raise ValueError(f"Give {first} alone as the command, and the rest as args.")
        return _read(launcher, list(server.args))
    except ValueError as error:
        raise JobFailed(f"The server {server.name} can't be pinned. {error}") from None


def _read(launcher: _Launcher, words: list[str]) -> LaunchCommand:
    source = None
    while words and words[0].startswith("-") and (word := words.pop(0)) != "--":
        option, has_value, value = word.partition("=")
        if option in launcher.package_options and source is None and (has_value or words):
            source = value if has_value else words.pop(0)
        elif word not in launcher.needless_flags:
            raise ValueError(
                f"Leave out {option[:40]!r}, and name one package: {launcher.example}."
            )
    if not words:
        raise ValueError(f"Say what to run: {launcher.example}.")
    spec = words[0] if source is None else source
    if launcher.manager == "pip" and "/" not in spec:
        spec = spec.replace("@", "==")
    command = None if source is None else words[0]
    return LaunchCommand(Package.parse(launcher.manager, spec), command, tuple(words[1:]))
