"""Reads a launcher's command line: which packages, which of their commands, which arguments."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Manager, Package, Server

_Role = Literal["package", "with", "python"]

_PIP_BOUND = r"(?:[<>]=?|[=!~]=)\d+(?:\.\d+)*(?:\.\*|(?:\.?(?:a|b|rc|post|dev)\d+)*)"
_NPM_BOUND = r"(?:[<>]=?|[=^~])?v?(?:\d+|[x*])(?:\.(?:\d+|[x*])){0,2}(?:-[a-z]+(?:\.\d+)?)?"
# Neither can spell a file, a URL or another package. For npm it may be a tag, such as "next".
_RANGES: dict[Manager, str] = {
    "pip": rf"([^<>=!~]+)({_PIP_BOUND}(?:,{_PIP_BOUND})*)",
    "npm": rf"(.[^@]*)@({_NPM_BOUND}(?: (?:\|\| |- )?{_NPM_BOUND})*|[a-z][a-z0-9-]*)",
}
_NOT_IN_A_REGISTRY = r"://|^(?:git[+@]|git(?:hub|lab):|file:|[./~])|^[^@]+/"


@dataclass(frozen=True)
class _Launcher:
    manager: Manager
    options: dict[str, _Role]
    needless: str  # Flags that change nothing once the package is pinned.
    example: str


_NPX = _Launcher(
    "npm",
    {"--package": "package", "-p": "package"},
    r"-y|--yes(=true)?|-q|--quiet|-s|--silent|--prefer-o(n|ff)line|--bun|--loglevel=\w+",
    "npx [--package PACKAGE] NAME[@VERSION] ARGUMENTS",
)
_UVX = _Launcher(
    "pip",
    {
        "--from": "package",
        "--spec": "package",
        "--with": "with",
        "-w": "with",
        "--python": "python",
        "-p": "python",
    },
    r"-[qnU]|-qq|--(quiet|isolated|refresh|upgrade|native-tls|system-certs|link-mode=\w+)"
    r"|--no-(cache|progress|config|project)",
    "uvx [--from PACKAGE] [--with PACKAGE] NAME[@VERSION] ARGUMENTS",
)
_LAUNCHERS = {
    **dict.fromkeys(["npx", "npm exec", "npm x", "pnpx", "pnpm dlx", "yarn dlx"], _NPX),
    **dict.fromkeys(["bunx", "bun x"], _NPX),
    **dict.fromkeys(["uvx", "uv tool run", "uv run", "pipx run"], _UVX),
}


@dataclass(frozen=True)
class Requirement:
    package: Package
    range: str = ""  # As its manager takes it, for a package that has no exact version.


@dataclass(frozen=True)
class LaunchCommand:
    requirements: tuple[Requirement, ...]  # The server's own package first.
    command: str | None  # None: the one that goes by the package's name.
    args: tuple[str, ...]
    python: str | None = None

    @property
    def package(self) -> Package:
        return self.requirements[0].package


def parse_launch_command(server: Server) -> LaunchCommand | None:
    """None for a server that is not started by a launcher such as `npx` or `uvx`."""
    first, *rest = (server.command or "").split() or [""]
    words = [PurePosixPath(first).name, *rest, *server.args]
    for length in (1, 2, 3):
        if (name := " ".join(words[:length])) in _LAUNCHERS:
            try:
                return _read(name, words[length:])
            except ValueError as error:
                raise JobFailed(f"The server {server.name} can't be pinned. {error}") from None
    return None


def _read(name: str, words: list[str]) -> LaunchCommand | None:
    launcher = _LAUNCHERS[name]
    given: dict[_Role, list[str]] = {"package": [], "with": [], "python": []}
    while words and words[0].startswith("-") and (word := words.pop(0)) != "--":
        option, has_value, value = word.partition("=")
        if option in launcher.options and (has_value or words):
            given[launcher.options[option]].append(value if has_value else words.pop(0))
        elif name == "uv run" and not re.fullmatch(launcher.needless, word):
            return None
        elif not re.fullmatch(launcher.needless, word):
            raise ValueError(
                f"Leave out {option[:40]!r}, and name a package from the registry that this "
                f"machine uses: {launcher.example}."
            )
    # A comma parts two packages, unless it is between extras or between the bounds of a range.
    more = [each for text in given["with"] for each in re.split(r",\s*(?=\w)(?![^\[]*\])", text)]
    if name == "uv run":
        # Only `uv run --with PACKAGE COMMAND` runs from the registry, and not from a project.
        if not (more and words) or re.search(r"/|\.py$|^python", words[0]):
            return None
        given["package"], more = more, []
    if not words:
        raise ValueError(f"Say what to run: {launcher.example}.")
    program, *args = words
    if name.startswith("npm ") and "--" in args:
        args.remove("--")
    specs = [*(given["package"] or [program]), *more]
    return LaunchCommand(
        tuple(_requirement(launcher.manager, spec) for spec in specs),
        program if given["package"] else None,
        tuple(args),
        next(iter(given["python"]), None),
    )


def _requirement(manager: Manager, spec: str) -> Requirement:
    if re.search(_NOT_IN_A_REGISTRY, spec):
        raise ValueError(
            f"{spec[:80]!r} is a repository or a path, and only a registry's packages can be. Give "
            "the name under which it is published. If it has none, clone and build it in "
            "/workspace, and give the command that runs it from there."
        )
    if manager == "pip":
        spec = re.sub(r"\s*([<>=!~,]+)\s*", r"\1", spec.replace("@", "=="))
    try:
        return Requirement(Package.parse(manager, spec))
    except ValueError:
        if not (ranged := re.fullmatch(_RANGES[manager], spec, re.ASCII)):
            raise
        return Requirement(Package.parse(manager, ranged[1]), ranged[2])
