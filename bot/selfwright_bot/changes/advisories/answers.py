"""Reads registries' answers. They are untrusted, so only numbers, versions and ids are kept.

Each reader raises if the answer is not of its documented form, which is never taken for good news.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

_SEVERITIES = ("critical", "high", "moderate", "low")
_ID = r"(?:CVE|PYSEC)-[0-9]{4}-[0-9]{1,8}|GHSA(?:-[a-z0-9]{4}){3}|MAL-[0-9]{4}-[0-9]{1,8}"
_NPM_STABLE = r"[0-9]{1,16}(?:\.[0-9]{1,16}){2}"


@dataclass(frozen=True)
class Vulnerability:
    id: str  # Empty if it has none of a known form.
    severity: str = ""


@dataclass(frozen=True)
class Releases:
    """What a registry says of a package, for one of its versions."""

    released: float | None
    newer: str | None  # The latest stable version, if that is not this one or an older one.
    count: int
    first: float | None


def pip_releases(body: bytes, version: str) -> Releases | None:
    """From the simple API's JSON. None if this index lacks the version. Only wheels count."""
    from packaging.version import InvalidVersion, Version

    times: dict[Version, list[float | None]] = {}
    offered = set()
    for file in json.loads(body)["files"]:
        if file["filename"].endswith(".whl"):
            with suppress(InvalidVersion, IndexError):
                found = Version(file["filename"].split("-")[1][:60])
                times.setdefault(found, []).append(_time(file.get("upload-time")))
                if not (file.get("yanked") or found.is_prerelease or found.local):
                    offered.add(found)
    if (ours := Version(version)) not in times:
        return None
    latest = max(offered, default=ours)
    first = _earliest(time for each in times.values() for time in each)
    return Releases(
        _earliest(times[ours]), str(latest) if latest > ours else None, len(times), first
    )


def npm_releases(body: bytes, version: str) -> Releases | None:
    """From a packument."""
    document = json.loads(body)
    if version not in document["versions"]:
        return None
    times, latest = document.get("time", {}), document["dist-tags"]["latest"]
    core, _, prerelease = version.partition("+")[0].partition("-")
    is_newer = re.fullmatch(_NPM_STABLE, latest) and (
        (_numbers(latest), True) > (_numbers(core), not prerelease)
    )
    return Releases(
        released=_time(times.get(version)),
        newer=latest if is_newer else None,
        count=len(document["versions"]),
        first=_earliest(_time(times.get(each)) for each in document["versions"]),
    )


def pip_vulnerabilities(body: bytes) -> tuple[Vulnerability, ...]:
    """From the JSON API's page of a release. It lists a flaw once for each database that has it."""
    found = {}
    for index, entry in enumerate(_listed(json.loads(body)["vulnerabilities"])):
        if not entry.get("withdrawn"):
            names = [entry["id"], *(entry.get("aliases") or ())]
            id = min((each for each in names if re.fullmatch(_ID, each)), default="")
            found[id or index] = Vulnerability(id)
    return tuple(found.values())


def npm_vulnerabilities(body: bytes) -> dict[str, tuple[Vulnerability, ...]]:
    """From the bulk advisory endpoint, by name, the worst first."""

    def read(entry: dict[str, object]) -> Vulnerability:
        id, severity = re.search(_ID, str(entry.get("url"))), str(entry.get("severity"))
        return Vulnerability(id[0] if id else "", severity if severity in _SEVERITIES else "")

    return {
        name: tuple(sorted(map(read, _listed(entries)), key=rank))
        for name, entries in json.loads(body).items()
    }


def rank(vulnerability: Vulnerability) -> int:
    return (*_SEVERITIES, "").index(vulnerability.severity)


def _listed(entries: object) -> list[Any]:
    if not isinstance(entries, list):
        raise ValueError("Not a list")
    return entries


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _time(text: object) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp() if isinstance(text, str) else None
    except (ValueError, OverflowError):
        return None


def _earliest(times: Iterable[float | None]) -> float | None:
    return min((each for each in times if each is not None), default=None)
