"""Debian's packages. They are signed, so they may be installed before approval."""

import re
from collections.abc import Collection, Sequence

from selfwright_workers.jobs import JobFailed
from selfwright_workers.revision import Package
from selfwright_workers.sandboxes.protocol import Progress
from selfwright_workers.sandboxes.workshop import Workshop, lines_that_matter, reported

ARCHIVES = "/tmp/apt/archives"
_PINS = "/tmp/apt-pins"
_APT_GET = (
    "apt-get",
    "--quiet",
    "--option=APT::Cmd::Pattern-Only=true",  # Otherwise an unknown name is tried as a regex.
    "--option=Acquire::Languages=none",
    "--option=Acquire::GzipIndexes=false",
    "--option=Acquire::Retries=2",
    "--option=Dir::State::Lists=/tmp/apt/lists",
    "--option=Dir::Cache=/tmp/apt",
    "--option=Dir::Cache::pkgcache=pkgcache.bin",
    f"--option=Dir::Cache::Archives={ARCHIVES}",
    f"--option=Dir::Etc::Preferences={_PINS}",
)
_PLANNED = re.compile(r"^Inst ([^\s:]+)\S* (?:\[\S+\] )?\((\S+) ", re.MULTILINE)


def install(
    shop: Workshop,
    wanted: Sequence[Package],
    pins: Collection[Package],
    present: Collection[Package],
    progress: Progress,
) -> list[Package]:
    """Return `wanted` and all that came along, at their versions.

    Debian serves only its newest versions, so `pins` hold only for as long as it has them.
    """
    if not shop.has("apt-get"):
        raise JobFailed(
            "This machine has no apt, so the local sandbox can't fetch Debian's packages. "
            "Ask for a pip or npm package instead, or use Docker with SELFWRIGHT_SANDBOX=docker."
        )
    progress("Reading Debian's package lists")
    stanzas = (f"Package: {p.name}\nPin: version {p.version}\nPin-Priority: 1001\n" for p in pins)
    shop.write(_PINS, "\n".join(stanzas))
    folders = ("/tmp/apt/lists/partial", f"{ARCHIVES}/partial")
    shop.run("mkdir", "-p", *folders, failure="Could not prepare apt.", apt=True)
    # One source that is down must not stop the others, so this is judged by what follows.
    _, updating = shop.execute([*_APT_GET, "update"], {}, True)

    command = [*_APT_GET, "install", "--yes", "--no-install-recommends", "--no-remove"]
    command += ["--allow-downgrades", *(p.name if p in pins else p.spec for p in wanted)]
    status, plan = shop.execute([*command, "--simulate"], {}, True)
    if status != 0:
        unreachable = re.findall(r"^[WE]: Failed to fetch.*", updating, re.MULTILINE)[:2]
        raise JobFailed(
            f"apt can't install {', '.join(p.spec for p in wanted if p not in present)}.",
            "\n".join([lines_that_matter(plan), lines_that_matter("\n".join(unreachable))]).strip(),
        )
    planned = {name: reported("apt", name, version) for name, version in _PLANNED.findall(plan)}
    found = {package.name: package for package in present} | planned
    for package in wanted:
        if package.name not in planned:
            found[package.name] = _already_installed(shop, package.name, plan)

    if new := [package for package in planned.values() if package not in present]:
        progress(f"Installing {len(new)} Debian package{'s' * (len(new) > 1)}")
        shop.install_debs(command, new)
    return list(found.values())


def _already_installed(shop: Workshop, name: str, plan: str) -> Package:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Version}\n", name]
    if found := re.search(r"^installed (\S+)", shop.execute(query, {}, True)[1], re.MULTILINE):
        return reported("apt", name, found[1])
    # apt settled for another name: a virtual package's provider, or "jq" for "jq+".
    other = re.search(r"selecting '(\S+)' instead", plan)
    advice = f"Ask for {other[1]} instead." if other else "Check its spelling."
    raise JobFailed(f"Debian has no package named exactly {name}. {advice}")
