"""What an agent has that is outdated or vulnerable, and how to bring each up to date."""

import re
from dataclasses import dataclass

from selfwright_bot.changes.advisories import wording
from selfwright_bot.changes.advisories.lookups import PackageFacts
from selfwright_bot.changes.advisories.review import came_along, chosen
from selfwright_bot.domain.edits import additions
from selfwright_bot.domain.servers import unbuilt
from selfwright_bot.domain.text import few
from selfwright_workers.revision import Package, Revision, Server

_MOST_LINES = 20


@dataclass(frozen=True)
class Update:
    key: str  # Of a package or a server.
    old: str
    new: str  # For a server it may be `old`: then what came with it is fetched anew.


def updates(revision: Revision, learned: PackageFacts) -> list[Update]:
    """Those that may mend a vulnerability come first."""
    found: list[tuple[bool, Update]] = []

    def consider(key: str, package: Package, *, flawed_inside: bool = False) -> None:
        if (newer := _newer(learned, package)) or flawed_inside:
            old = package.version or ""
            is_urgent = flawed_inside or bool(learned.vulnerabilities.get(package))
            found.append((is_urgent, Update(key, old, newer or old)))

    for package in revision.packages:
        consider(package.key, package)
    for server in revision.servers:
        if server.package:
            inside = any(learned.vulnerabilities.get(each) for each in server.dependencies)
            consider(server.key, server.package, flawed_inside=inside)
    # pip keeps one copy of each, so asking for it replaces it. npm would keep the old one too.
    for package in revision.dependencies:
        if package.manager == "pip" and learned.vulnerabilities.get(package):
            consider(package.key, package)
    return [update for _, update in sorted(found, key=lambda each: not each[0])]


def updated(revision: Revision, update: Update) -> Package | Server | None:
    """None if the revision no longer has the version that the update starts from."""
    held = ({each.key: each for each in revision.dependencies} | additions(revision)).get(
        update.key
    )
    if isinstance(held, Package) and held.version == update.old:
        return Package(manager=held.manager, name=held.name, version=update.new)
    if isinstance(held, Server) and held.package and held.package.version == update.old:
        return _unpinned(held, held.package, update.new)
    return None


def _unpinned(server: Server, package: Package, version: str) -> Server:
    """Where its command line names no version, a build takes the latest."""
    name = "[-_.]+".join(map(re.escape, re.split(r"[-_.]+", package.bare_name)))
    pinned = re.compile(rf"(?i)(?<![\w/@.-])({name}(?:\[[^\]]*\])?)(@|==)\S+")
    words = [server.command or "", *server.args]
    for index, word in enumerate(words):
        if pinned.search(word):
            words[index] = pinned.sub(rf"\g<1>\g<2>{version}", word, count=1)
            break
    return unbuilt(server).model_copy(update={"command": words[0], "args": tuple(words[1:])})


def report(revision: Revision, learned: PackageFacts) -> str:
    asked, along = list(dict.fromkeys(chosen(revision))), came_along(revision)
    everything = [*asked, *along]
    if not everything:
        return "No packages have been added here, so there is nothing to update."

    def line(package: Package) -> str:
        owners = [s.name for s in revision.servers if package in (s.package, *s.dependencies)]
        notes = ["came along"] * (package not in asked) + [f"server {name}" for name in owners]
        found, newer = learned.vulnerabilities.get(package), _newer(learned, package)
        facts = [wording.flaws(found)] if found else []
        facts += [f"{newer} is out"] if newer else []
        whose = f" ({few(notes)})" if notes else ""
        return f"- {wording.label(package)}{whose}: {'; '.join(facts)}"

    def section(heading: str, packages: list[Package]) -> list[str]:
        rest = [wording.label(each) for each in packages[_MOST_LINES:]]
        more = [f"- {few(rest, _MOST_LINES)}"] if rest else []
        return [heading, *map(line, packages[:_MOST_LINES]), *more, ""] if packages else []

    flawed = [each for each in everything if learned.vulnerabilities.get(each)]
    behind = [p for p in everything if _newer(learned, p) and not learned.vulnerabilities.get(p)]
    lines = section("Vulnerable:", flawed) + section("Outdated:", [p for p in behind if p in asked])
    if rest := [each.key for each in behind if each not in asked]:
        lines += [f"Outdated, among what came along: {few(rest, _MOST_LINES)}.", ""]
    if any(each.manager == "npm" and each in revision.dependencies for each in flawed):
        lines.append("What came along with an npm package changes only when that one is updated.")
    if told := [each for each in everything if each in learned.releases]:
        count = sum(bool(_newer(learned, each)) for each in told)
        checked = f"{len(told)} package" + "s" * (len(told) > 1)
        lines.append(f"Checked {checked} for newer versions: {count or 'none'} outdated.")
    lines += wording.not_told("newer versions", learned, everything, told)
    lines += wording.vulnerability_coverage(learned, everything)
    lines += wording.apt_coverage("newer versions or known vulnerabilities", everything)
    return "\n".join(lines)


def _newer(learned: PackageFacts, package: Package) -> str | None:
    return learned.releases[package].newer if package in learned.releases else None
