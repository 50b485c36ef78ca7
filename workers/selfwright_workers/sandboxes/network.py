"""How builds and containers reach packages: by this machine's registries and certificates."""

import json
import logging
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from selfwright_workers.jobs import JobFailed
from selfwright_workers.registries import LookupFailed, npm_sources, pip_sources
from selfwright_workers.sandboxes.cache import Cache, write_atomically
from selfwright_workers.sandboxes.layout import CA_BUNDLE, Mount
from selfwright_workers.socks import bridge_to, socks_settings

log = logging.getLogger(__name__)

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")
_REMEMBER_SECONDS = 24 * 3600


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def proxies(*, shares_loopback: bool) -> dict[str, str]:
    """A build's proxy variables. pip can use a SOCKS proxy only through our bridge on loopback."""
    names = (*_PROXY_VARIABLES, *map(str.upper, _PROXY_VARIABLES))
    variables = {name: os.environ[name] for name in names if name in os.environ}
    for scheme, url in socks_settings().items():
        # apt knows SOCKS by this one name.
        url = bridge_to(url) if shares_loopback else re.sub(r"(?i)^socks5?:", "socks5h:", url)
        variables |= {f"{scheme}_proxy": url, f"{scheme.upper()}_PROXY": url}
    return variables


def registries(cache: Cache) -> dict[str, str]:
    """The variables that point pip and npm at our registries, passwords included."""
    with ThreadPoolExecutor() as pool:
        answers = [pool.submit(_pip_variables), pool.submit(_npm_variables)]
    found: dict[str, str] = {}
    for answer in answers:
        try:
            found |= {name: value for name, value in answer.result().items() if value}
        except LookupFailed as failure:
            log.warning("%s", failure)
    if not any(answer.exception() for answer in answers):
        write_atomically(cache.root / "registries.json", json.dumps(_public(found)))
    return found


def _pip_variables() -> dict[str, str]:
    pip = pip_sources()
    return {
        "PIP_INDEX_URL": pip.index or "",
        "PIP_EXTRA_INDEX_URL": " ".join(pip.extra_indexes),
        "PIP_FIND_LINKS": " ".join(pip.links),
    }


def _npm_variables() -> dict[str, str]:
    return {f"npm_config_{key}": url for key, url in npm_sources().items()}


def public_registries(cache: Cache) -> dict[str, str]:
    """The same with no passwords. Remembered, since asking takes longer than a whole start."""
    file = cache.root / "registries.json"
    with suppress(FileNotFoundError, ValueError):
        if time.time() - file.stat().st_mtime < _REMEMBER_SECONDS:
            return dict(json.loads(file.read_bytes()))
    return _public(registries(cache))


def read_bundle(bundle: Path | None) -> str:
    try:
        return bundle.expanduser().read_text("utf-8", errors="replace") if bundle else ""
    except OSError as error:
        raise JobFailed(
            f"Can't read the CA bundle {bundle}: {error.strerror}. "
            "Point SELFWRIGHT_CA_BUNDLE at a file of PEM certificates, or unset it."
        ) from error


def bundle_files(bundle: Path | None) -> dict[str, str]:
    return {"ca-bundle.crt": read_bundle(bundle)}


def bundle_mounts(cache: Cache, bundle: Path | None) -> list[Mount]:
    """A copy, since the agent's user or the engine may be unable to read the original."""
    return [Mount(cache.files(bundle_files(bundle)) / "ca-bundle.crt", CA_BUNDLE)] if bundle else []


def _public(variables: dict[str, str]) -> dict[str, str]:
    return {name: without_passwords(value) for name, value in variables.items()}
