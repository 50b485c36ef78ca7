"""The tests of changed source: which to run, and whether they passed."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from selfwright_bot.agents.link import Link
from selfwright_workers.jobs import JobFailed

Files = Mapping[str, str]

_SECONDS = 300
_SHOWN = 4000


@dataclass(frozen=True)
class Run:
    name: str  # Also its folder in /draft.
    files: Files
    modules: list[str]  # The test files to run.

    async def passed(self, link: Link) -> int:
        """How many tests passed. Raises `JobFailed` unless that is all of them."""
        names = " ".join(path.removeprefix("src/") for path in self.modules)
        command = f"cd /draft/{self.name}/src && python3 -B -m unittest {names} 2>&1"
        result = await link.call("bash", {"command": command, "timeout": _SECONDS}, "trial")
        summary = re.search(r"^Ran (\d+) tests? in .*\n\nOK( \(.*\))?\s*\Z", result.text, re.M)
        if result.is_error or not summary:
            raise JobFailed(f"The {self.name} tests fail with the new code.", result.text[-_SHOWN:])
        source = "\n".join(self.files[path] for path in self.modules)
        written = len(re.findall(r"^\s*(?:async )?def test", source, re.M))
        if int(summary[1]) < written or summary[2]:
            raise JobFailed(
                f"Of the {written} {self.name} tests, not all ran and passed.",
                f"{summary[0].strip()}\nEach must be a method of a TestCase, and none skipped.",
            )
        return int(summary[1])


def is_test(path: str) -> bool:
    return path.startswith("src/tests/")


def rewritten(live: Files, new: Files, named: Collection[str]) -> list[str]:
    """The existing test files that were changed with leave, and so run in their new form."""
    return [
        path for path in live if is_test(path) and path in named and new.get(path) != live[path]
    ]


def runs(live: Files, new: Files, named: Collection[str]) -> list[Run]:
    """First the live revision's tests on the new code, and then the tests that are new.

    The first run has no new test file in it, so none can have a say in how the others go.
    """
    with_leave = rewritten(live, new, named)
    existing = {path: text for path, text in new.items() if not is_test(path) or path in with_leave}
    existing |= {path: live[path] for path in live if is_test(path) and path not in with_leave}
    differing = [path for path in {*new, *existing} if new.get(path) != existing.get(path)]
    helpers_differ = any(not _is_module(path) for path in differing)
    to_run = [path for path in new if _is_module(path) and (helpers_differ or path in differing)]
    found = [Run("existing", existing, list(filter(_is_module, existing))), Run("new", new, to_run)]
    return [run for run in found if run.modules]


def _is_module(path: str) -> bool:
    return re.fullmatch(r"src/tests/(\w+/)*test\w*\.py", path) is not None
