"""Debian's packages. They are signed, so they may be installed before approval."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Package
from selfwright_workers.sandboxes.build_container import (
    BuildContainer,
    error_lines,
    installed_package,
)
from selfwright_workers.sandboxes.protocol import Progress

ARCHIVES = "/tmp/debs"
INDEX = "/tmp/apt"  # The lists and their index, about 100 MB.
LISTS_CACHE = "/tmp/apt-kept"  # Where a sandbox may mount a folder that outlasts the build.
_PINS = "/tmp/apt-pins"
_APT_GET = (
    "apt-get",
    "--quiet",
    "--option=APT::Cmd::Pattern-Only=true",  # Otherwise an unknown name is tried as a regex.
    "--option=Acquire::Languages=none",
    "--option=Acquire::GzipIndexes=false",
    "--option=Acquire::Retries=2",
    f"--option=Dir::State::Lists={INDEX}/lists",
    f"--option=Dir::Cache={INDEX}",
    "--option=Dir::Cache::pkgcache=",  # It is large, and an install makes it stale at once.
    "--option=Dir::Cache::srcpkgcache=srcpkgcache.bin",
    f"--option=Dir::Cache::Archives={ARCHIVES}",
    f"--option=Dir::Etc::Preferences={_PINS}",
)
_NO_APT = (
    "This machine has no apt, so the local sandbox can't fetch Debian's packages. "
    "Ask for a pip or npm package instead, or use Docker with SELFWRIGHT_SANDBOX=docker."
)
_PLANNED = re.compile(r"^(?:Inst|Unpacking) ([^\s:]+)\S* (?:\[\S+\] )?\(([^\s)]+)", re.MULTILINE)
_MAKE_FOLDERS = f"mkdir -p {INDEX}/lists/partial {ARCHIVES}/partial"
# Fetching and indexing the lists takes longer than installing a small package.
_RESTORE_LISTS = f"""
cd {LISTS_CACHE} && [ -n "$(find lists.tar -mmin -60)" ] && tar -xf lists.tar -C {INDEX}
"""
_SAVE_LISTS = f"""
cd {LISTS_CACHE} && new=$(mktemp -p .) &&
tar -cf "$new" -C {INDEX} lists srcpkgcache.bin && mv "$new" lists.tar || rm -f "$new"
"""


def install(
    container: BuildContainer,
    wanted: Sequence[Package],
    pins: Collection[Package],
    present: Collection[Package],
    progress: Progress,
) -> list[Package]:
    """Return `wanted` and all that came along, at their versions.

    Debian serves only its newest versions, so a pin is ignored once its version is gone.
    """
    stanzas = (f"Package: {p.name}\nPin: version {p.version}\nPin-Priority: 1001\n" for p in pins)
    container.write(_PINS, "\n".join(stanzas))
    command = [*_APT_GET, "install", "--yes", "--no-install-recommends", "--no-remove"]
    command += ["--allow-downgrades", *(p.name if p in pins else p.spec for p in wanted)]

    def attempt() -> tuple[int, str]:
        progress("Installing from Debian")
        return container.install_debs(command, present)

    # Lists that are older than a pin would quietly give another version.
    may_restore = all(pin in present for pin in pins)
    prepare = _MAKE_FOLDERS + (_RESTORE_LISTS if may_restore else "")  # Each step costs 60 ms.
    restored = container.execute(["sh", "-c", prepare], {}, True)[0] == 0 and may_restore
    status, output = attempt() if restored else (1, "")
    done = planned(output)  # A try that fails may have got halfway.
    if status != 0:
        progress("Reading Debian's package lists")
        # A failure is let pass, since one source may be down while the others have what is needed.
        status, updating = container.execute([*_APT_GET, "update"], {}, True)
        if status != 0 and not container.has("apt-get"):
            raise JobFailed(_NO_APT)
        with ThreadPoolExecutor(1) as meanwhile:
            if status == 0 and "Failed to fetch" not in updating:
                meanwhile.submit(container.execute, ["sh", "-c", _SAVE_LISTS], {}, True)
            status, output = attempt()
        if status != 0:
            unreachable = "\n".join(re.findall(r"^[WE]: Failed to fetch.*", updating, re.M)[:2])
            raise JobFailed(
                f"apt can't install {', '.join(p.spec for p in wanted if p not in present)}.",
                "\n".join(map(error_lines, (output, unreachable))).strip(),
            )
    found = {package.name: package for package in (*present, *done, *planned(output))}
    for package in wanted:
        if package.name not in found:
            found[package.name] = _already_installed(container, package.name, output)
    return list(found.values())


def planned(output: str) -> list[Package]:
    """What an `apt-get install` says that it has unpacked, or would."""
    return [installed_package("apt", name, version) for name, version in _PLANNED.findall(output)]


def _already_installed(container: BuildContainer, name: str, plan: str) -> Package:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Version}\n", name]
    if found := re.search(r"^installed (\S+)", container.execute(query, {}, True)[1], re.MULTILINE):
        return installed_package("apt", name, found[1])
    # apt settled for another name: a virtual package's provider, or "jq" for "jq+".
    other = re.search(r"selecting '(\S+)' instead", plan)
    advice = f"Ask for {other[1]} instead." if other else "Check its spelling."
    raise JobFailed(f"Debian has no package named exactly {name}. {advice}")
