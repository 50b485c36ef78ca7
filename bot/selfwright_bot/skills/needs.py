"""The packages that a skill says it needs."""

import json
import posixpath
import re
from collections.abc import Collection
from contextlib import suppress

from selfwright_bot.domain.skills import MANIFEST, SkillFiles, front_matter, text_of
from selfwright_bot.domain.text import few
from selfwright_workers.revision import Manager, Package

_MOST_NAMED = 20
_REQUIREMENT = re.compile(r"(?m)^[ \t]*([A-Za-z0-9][\w.-]*)[ \t]*(?:$|[\[<>=!~;@#(])")


def unmet_needs(name: str, files: SkillFiles, held: Collection[Package]) -> str:
    """For the model: what the skill declares and `held` lacks, or ""."""
    keys = {package.key for package in held}
    missing = sorted({each.key for each in _declared(files)} - keys)
    notes = []
    if missing:
        notes.append(
            f"The skill {name} declares packages that are neither installed nor in this request: "
            f"{few(missing, _MOST_NAMED)}."
        )
    if needs := front_matter(text_of(MANIFEST, files[MANIFEST]) or "").get("compatibility"):
        said = json.dumps(" ".join(needs.split())[:500], ensure_ascii=False)
        notes.append(f"The skill {name} says of what it needs: {said}.")
    advice = "If it needs a package that you lack, withdraw this request and ask for both in one."
    return " ".join([*notes, advice]) if notes else ""


def _declared(files: SkillFiles) -> list[Package]:
    named: list[tuple[Manager, str]] = []
    for path, file in files.items():
        if posixpath.basename(path) == "requirements.txt":
            named += [("pip", name) for name in _REQUIREMENT.findall(text_of(path, file) or "")]
        elif posixpath.basename(path) == "package.json":
            with suppress(ValueError, KeyError, TypeError, RecursionError):
                listed = json.loads(text_of(path, file) or "")["dependencies"]
                named += [("npm", str(name)) for name in listed]
    packages = []
    for manager, name in named:
        with suppress(ValueError):
            packages.append(Package.parse(manager, name))
    return packages
