"""What the registries told, and what they did not: silence must never pass for good news."""

from collections.abc import Sequence

from selfwright_bot.changes.advisories.answers import Releases, Vulnerability, rank
from selfwright_bot.changes.advisories.lookups import PackageFacts
from selfwright_bot.changes.advisories.names import mistaken_for
from selfwright_bot.domain.text import few
from selfwright_workers.revision import Package

FRESH_DAYS = 7
_DAY = 24 * 3600
_MOST_WARNINGS = 4  # Of a kind.
# A package with such a past is what its name says, and no trap for those who mistype.
_ESTABLISHED_DAYS, _ESTABLISHED_RELEASES = 3 * 365, 15


def label(package: Package) -> str:
    return f"{package.key} {package.version}"


def flaws(found: Sequence[Vulnerability]) -> str:
    count = f"{len(found)} known " + ("vulnerability" if len(found) == 1 else "vulnerabilities")
    ids = [each.id + f" ({each.severity})" * bool(each.severity) for each in found if each.id]
    return f"{count}: {few(ids)}" if ids else count


def warnings(
    learned: PackageFacts, asked: Sequence[Package], along: Sequence[Package], now: float
) -> list[str]:
    """For the top of a card."""
    slips, fresh = [], []
    for package in asked:
        releases = learned.releases.get(package)
        if not _is_established(releases, now) and (meant := mistaken_for(package)):
            slips.append(
                f"{package.key} is one slip away from the well-known {meant}. "
                "Harmful packages take such names, so make sure that this one is meant."
            )
        if releases and releases.released and now - releases.released < FRESH_DAYS * _DAY:
            fresh.append(
                f"{label(package)} came out {_ago(now - releases.released)}. "
                "A harmful release is often found only after some days."
            )
    known = learned.vulnerabilities
    flawed = [each for each in (*asked, *along) if known.get(each)]
    flawed.sort(key=lambda each: (each not in asked, rank(known[each][0])))
    lines = [
        f"{label(each)}{', which comes along,' * (each not in asked)} has {flaws(known[each])}."
        for each in flawed[:_MOST_WARNINGS]
    ]
    if rest := flawed[_MOST_WARNINGS:]:
        lines.append(f"Also vulnerable: {few([label(each) for each in rest], 12)}.")
    return [*slips, *lines, *fresh]


def vulnerability_coverage(learned: PackageFacts, packages: Sequence[Package]) -> list[str]:
    told = [each for each in packages if each in learned.vulnerabilities]
    lines = []
    if told:
        flawed = sum(bool(learned.vulnerabilities[each]) for each in told)
        checked = f"{len(told)} package" + "s" * (len(told) > 1)
        lines.append(f"Checked {checked} for known vulnerabilities: {flawed or 'none'} affected.")
    return lines + not_told("known vulnerabilities", learned, packages, told)


def age_coverage(learned: PackageFacts, asked: Sequence[Package]) -> list[str]:
    told = [each for each in asked if each in learned.releases and learned.releases[each].released]
    return not_told("release dates", learned, [p for p in asked if p.manager != "apt"], told)


def not_told(
    what: str, learned: PackageFacts, packages: Sequence[Package], told: Sequence[Package]
) -> list[str]:
    known = set(told)
    unknown = [each.key for each in packages if each not in known and each.manager != "apt"]
    why = "The registry did not tell" + " in time" * learned.cut_short
    return [f"Not checked for {what}: {few(unknown)}. {why}."] if unknown else []


def apt_coverage(what: str, packages: Sequence[Package]) -> list[str]:
    has_apt = any(each.manager == "apt" for each in packages)
    return [f"apt packages are not checked for {what}."] * has_apt


def _is_established(releases: Releases | None, now: float) -> bool:
    if not (releases and releases.first):
        return False
    is_old = now - releases.first > _ESTABLISHED_DAYS * _DAY
    return is_old and releases.count >= _ESTABLISHED_RELEASES


def _ago(seconds: float) -> str:
    days = int(seconds // _DAY)
    return "less than a day ago" if days < 1 else f"{days} day{'s' * (days > 1)} ago"
