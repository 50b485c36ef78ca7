"""From the names that were typed to packages that can go on a card."""

from collections.abc import Mapping

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.tools import Arguments
from selfwright_workers.revision import Manager, Package, Revision

MOST_PACKAGES = 20


class Packages(Arguments):
    apt: list[str] = []
    npm: list[str] = []
    pip: list[str] = []

    def names(self) -> dict[Manager, list[str]]:
        return {"apt": self.apt, "npm": self.npm, "pip": self.pip}

    @property
    def has_packages(self) -> bool:
        return bool(self.apt or self.npm or self.pip)


def wanted_packages(names: Mapping[Manager, list[str]], live: Revision) -> dict[str, Package]:
    typed = [(manager, text) for manager, texts in names.items() for text in texts]
    require_count(len(typed))
    held = {package.key: package for package in live.packages}
    wanted: dict[str, Package] = {}
    for manager, text in typed:
        try:
            package = Package.parse(manager, text)
        except ValueError as error:
            raise Refused(str(error)) from None
        have = held.get(package.key)
        if have and have.name == package.name and not package.version:
            package = have  # A pin moves only when another version is asked for.
        if wanted.setdefault(package.key, package) != package:
            raise Refused(f"{package.key} is named twice, in different ways. Name it once.")
    return wanted


def require_count(packages: int) -> None:
    if not 1 <= packages <= MOST_PACKAGES:
        raise Refused(f"Name from 1 to {MOST_PACKAGES} packages in a request, not {packages}.")
