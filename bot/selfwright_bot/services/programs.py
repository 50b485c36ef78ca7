"""Finds the programs that Selfwright runs, and offers to install those that are missing."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.settings import Settings
from selfwright_bot.services.child import inherited_environment


@dataclass(frozen=True)
class _PackageManager:
    install: str
    redis: str
    refresh: str | None = None


_MANAGERS = {
    "apt-get": _PackageManager(
        "install -y --no-install-recommends", "redis-server", refresh="update"
    ),
    "dnf": _PackageManager("install -y", "/usr/bin/redis-server"),  # From Redis, or from Valkey.
    "pacman": _PackageManager("-S --needed --noconfirm", "valkey"),
    "zypper": _PackageManager("--non-interactive install", "redis"),
    "apk": _PackageManager("add", "redis"),
}
_PROGRAMS = {"Redis": ("redis-server", "valkey-server"), "bubblewrap": ("bwrap",)}


def ensure_programs(settings: Settings) -> None:
    install_missing(needed_programs(settings), ask=True)


def needed_programs(settings: Settings) -> list[str]:
    if settings.redis_url:
        return []  # Then the workers run elsewhere too.
    if sys.platform != "linux":
        raise CannotStart("Selfwright needs Linux. Run it in a Linux machine or container.")
    needed = ["Redis"]
    if not _find("bubblewrap") and (
        settings.sandbox == "local" or (settings.sandbox == "auto" and not _docker_answers())
    ):
        needed.append("bubblewrap")
    return needed


def redis_server() -> str:
    if path := _find("Redis"):
        return path
    raise CannotStart("Redis is missing. Install redis-server or valkey-server, or set REDIS_URL.")


def how_to_install(program: str) -> str | None:
    """None if it is there."""
    if _find(program):
        return None
    line = _shell_line(_install_commands([program]))
    return f"Run: {line}" if line else "Install it from your distribution's packages."


def install_missing(needed: Sequence[str], *, ask: bool) -> None:
    missing = [program for program in needed if not _find(program)]
    if not missing:
        return
    need = f"Selfwright needs {' and '.join(missing)}."
    commands = _install_commands(missing)
    if not commands:
        raise CannotStart(f"{need} Use your distribution's packages, then start again.")
    line = _shell_line(commands)
    advice = f"{need} Run this, then start again:\n  {line}"
    if not shutil.which(commands[0][0]):
        raise CannotStart(
            f"{need} Run this as root, then start again:\n  {line.replace('sudo ', '')}"
        )
    if ask and not _confirm(f"{need} This will run:\n  {line}\nGo ahead? [Y/n] "):
        raise CannotStart(advice)
    environment = inherited_environment() | {"DEBIAN_FRONTEND": "noninteractive"}
    for command in commands:  # A refresh that fails for one source need not stop the install.
        subprocess.run(command, env=environment, check=False)
    if not all(_find(program) for program in missing):
        raise CannotStart(f"The install failed. {advice}")


def _find(program: str) -> str | None:
    # Some distributions keep servers in sbin, which is not on a plain user's PATH.
    folders = os.get_exec_path()
    if "/usr/bin" in folders:
        folders.append("/usr/sbin")
    found = (shutil.which(name, path=os.pathsep.join(folders)) for name in _PROGRAMS[program])
    return next(filter(None, found), None)


def _install_commands(missing: Sequence[str]) -> list[list[str]]:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    for name, manager in _MANAGERS.items():
        if shutil.which(name):
            packages = [manager.redis if program == "Redis" else program for program in missing]
            refresh = [[*sudo, name, manager.refresh]] if manager.refresh else []
            return [*refresh, [*sudo, name, *manager.install.split(), *packages]]
    return []


def _shell_line(commands: list[list[str]]) -> str:
    return " && ".join(" ".join(command) for command in commands)


def _confirm(question: str) -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    try:
        return input(question).strip().lower() in ("", "y", "yes")
    except EOFError:
        return False


def _docker_answers() -> bool:
    """Asked in a child, since the bot itself never holds the Docker socket."""
    ping = [sys.executable, "-P", "-c", "import docker; docker.from_env(timeout=5).ping()"]
    asked = subprocess.run(ping, env=inherited_environment(), capture_output=True, check=False)
    return asked.returncode == 0
