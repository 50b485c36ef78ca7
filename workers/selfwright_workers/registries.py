"""The package registries that this machine uses, as pip, npm and apt themselves tell it."""

import ast
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

Address = tuple[str, int]

_DEFAULT_PORTS = {"http": 80, "https": 443}
# A virtual environment may have no pip, but Python carries a copy for making one.
FIND_PIP = """
import glob, os, sys, sysconfig
bundled = os.path.join(os.path.dirname(os.__file__), "ensurepip", "_bundled")
sys.path += glob.glob(os.path.join(sysconfig.get_config_var("WHEEL_PKG_DIR") or bundled, "pip-*"))
"""
_ASK_PIP = (
    FIND_PIP
    + """
import importlib.util, runpy
if not importlib.util.find_spec("pip"):
    sys.exit()
from pip._internal.models.index import PyPI
print(f"default.index-url={PyPI.simple_url!r}")
print(f"default.files-url={'https://' + PyPI.file_storage_domain!r}")
sys.argv = ["pip", "config", "list"]
runpy.run_module("pip", run_name="__main__")
"""
)
_PIP_SECTIONS = ("default", "global", "install", ":env:")  # Later ones win.
_NPMRC_REGISTRY = re.compile(
    r"""(?m)^[ \t]*["']?((?:@[^\s:="']+:)?registry)["']?[ \t]*=[ \t]*["']?([^\s"']+)"""
)


@dataclass(frozen=True)
class PipSources:
    index: str | None
    extra_indexes: tuple[str, ...]
    links: tuple[str, ...]
    files: str | None  # The default index serves its files from a second host.


class LookupFailed(Exception):
    """A tool is installed, but did not answer. It may next time, so this is never kept."""

    def __init__(self, tool: str, command: str) -> None:
        super().__init__(
            f"Could not ask {tool} which registries it uses, so a mirror may be missed. "
            f"See what `{command}` prints."
        )


def pip_sources() -> PipSources:
    failure = LookupFailed("pip", "python3 -m pip config list")
    output = _output_of(failure, sys.executable, "-c", _ASK_PIP)
    output = output or _output_of(failure, "python3", "-c", _ASK_PIP)
    listed = dict(line.split("=", 1) for line in output.splitlines() if "=" in line)

    def urls(option: str) -> tuple[str, ...]:
        values = [listed[key] for part in _PIP_SECTIONS if (key := f"{part}.{option}") in listed]
        return tuple(filter(_address, ast.literal_eval(values[-1]).split())) if values else ()

    return PipSources(
        index=next(iter(urls("index-url")), None),
        extra_indexes=urls("extra-index-url"),
        links=urls("find-links"),
        files=next(iter(urls("files-url")), None),
    )


def npm_sources() -> dict[str, str]:
    """By npm's own keys: "registry", and "@scope:registry" for a scope that has its own."""
    failure = LookupFailed("npm", "npm config list --json")
    output = _output_of(failure, "npm", "config", "list", "--json")
    # A version manager's shim may print more, before or after.
    for brace in re.finditer("{", output):
        with suppress(ValueError):
            listed, _ = json.JSONDecoder().raw_decode(output, brace.start())
            if found := {
                key: url
                for key, url in (_npm_settings(listed) | listed).items()
                if key.rpartition(":")[2] == "registry" and isinstance(url, str) and _address(url)
            }:
                return found
    if output:
        raise failure
    return {}


def _npm_settings(listed: dict[str, object]) -> dict[str, object]:
    """From npm's files and variables, since newer versions list no address with a password."""
    if not listed:
        return {}
    found: dict[str, object] = {}
    for file in (listed.get("globalconfig"), listed.get("userconfig")):  # Later ones win.
        if isinstance(file, str):
            with suppress(OSError):
                text = Path(file).read_text("utf-8-sig", errors="replace")
                for key, url in _NPMRC_REGISTRY.findall(text):
                    found[key] = re.sub(r"\$\{(\w+)\??\}", lambda at: os.getenv(at[1], ""), url)
    for name, url in os.environ.items():
        if url and name.lower().startswith("npm_config_"):
            found[name.lower().removeprefix("npm_config_")] = url
    return found


def apt_sources() -> tuple[str, ...]:
    command = ("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    # Or it first reads the whole package lists, which takes a second and changes no address.
    unread = ("-oDir::State::lists=/nonexistent", "-oDir::Cache=/dev/null")
    output = _output_of(LookupFailed("apt", "apt-get indextargets"), *command, *unread)
    return tuple(filter(_address, dict.fromkeys(output.split())))


def _pip_addresses() -> frozenset[Address]:
    pip = pip_sources()
    return _addresses([pip.index, pip.files, *pip.extra_indexes, *pip.links])


# Each runs one tool, which takes up to a second, and gives the host and port of its registries.
TOOLS: tuple[Callable[[], frozenset[Address]], ...] = (
    _pip_addresses,
    lambda: _addresses(npm_sources().values()),
    lambda: _addresses(apt_sources()),
)


def _addresses(urls: Iterable[str | None]) -> frozenset[Address]:
    return frozenset(address for url in urls if url and (address := _address(url)))


def _address(url: str) -> Address | None:
    """None for a registry that is no web server, such as a folder."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _DEFAULT_PORTS and parts.hostname:
            return parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]
    except ValueError:
        pass
    return None


def _output_of(failure: LookupFailed, *argv: str) -> str:
    """What a tool prints, or nothing where it is not installed."""
    try:
        # From "/", so that no project's files in the current folder have a say.
        return subprocess.check_output(
            argv,
            cwd="/",
            errors="replace",
            timeout=30,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    except FileNotFoundError:
        return ""
    except (OSError, subprocess.SubprocessError) as error:
        raise failure from error
