"""The package registries that this machine uses, as pip, npm and apt themselves tell it."""

import ast
import json
import subprocess
import sys
from dataclasses import dataclass
from urllib.parse import urlsplit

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
import runpy
from pip._internal.models.index import PyPI
print(f"default.index-url={PyPI.simple_url!r}")
print(f"default.files-url={'https://' + PyPI.file_storage_domain!r}")
sys.argv = ["pip", "config", "list"]
runpy.run_module("pip", run_name="__main__")
"""
)
_PIP_SECTIONS = ("default", "global", "install", ":env:")  # Later ones win.


@dataclass(frozen=True)
class PipSources:
    index: str | None
    extra_indexes: tuple[str, ...]
    links: tuple[str, ...]
    files: str | None  # The default index serves its files from a second host.


def configured_registries() -> frozenset[tuple[str, int]]:
    """The host and port of each. This runs the three tools, and takes about a second."""
    pip = pip_sources()
    urls = [pip.index, pip.files, *pip.extra_indexes, *pip.links]
    urls += [*npm_sources().values(), *apt_sources()]
    return frozenset(address for url in urls if url and (address := _address(url)))


def pip_sources() -> PipSources:
    output = _output_of(sys.executable, "-c", _ASK_PIP) or _output_of("python3", "-c", _ASK_PIP)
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
    listed = json.loads(_output_of("npm", "config", "list", "--json") or "{}")
    return {
        key: url
        for key, url in listed.items()
        if key.rpartition(":")[2] == "registry" and isinstance(url, str) and _address(url)
    }


def apt_sources() -> tuple[str, ...]:
    output = _output_of("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    return tuple(filter(_address, dict.fromkeys(output.split())))


def _address(url: str) -> tuple[str, int] | None:
    """None for a registry that is no web server, such as a folder."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _DEFAULT_PORTS and parts.hostname:
            return parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]
    except ValueError:
        pass
    return None


def _output_of(*argv: str) -> str:
    """What a tool prints, or nothing where it is not installed or does not work."""
    try:
        # From "/", so that no project's files in the current folder have a say.
        return subprocess.check_output(
            argv,
            cwd="/",
            text=True,
            timeout=60,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
