"""The tests of changed source: which to run, and whether they passed."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from selfwright_bot.containers.frames import ToolResult
from selfwright_bot.containers.link import Link
from selfwright_workers.jobs import JobFailed

Files = Mapping[str, str]

_SECONDS = 300
_SHOWN = 4000

# The source joins the path only after unittest is loaded, so that no file of it can pose as that.
_RUN_TESTS = """
import os, sys, unittest
sys.path.insert(0, os.getcwd())
unittest.main(None, buffer=True)
"""

# A boot misses an import inside a function. One under `try` or `if` may be meant to be optional,
# and what the MCP client imports is installed only with the first server.
_CHECK_IMPORTS = """
import ast, importlib.util, os, sys
sys.path.append(os.getcwd())
sys.tracebacklimit = 0

def check(node, path):
    names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
    names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
    for name in (each.partition(".")[0] for each in names):
        if name not in sys.modules and not importlib.util.find_spec(name):
            sys.exit(f"src/{path}, line {node.lineno}: No module named {name!r}")
    if not isinstance(node, (ast.Try, ast.If)):
        for child in ast.iter_child_nodes(node):
            check(child, path)

for path in sys.argv[1:]:
    with open(path, "rb") as file:
        source = file.read()
    compile(source, f"src/{path}", "exec")
    if not path.startswith("mcp_"):
        check(ast.parse(source), path)
"""


@dataclass(frozen=True)
class SuiteRun:
    name: str  # Also its folder in /draft.
    files: Files
    modules: list[str]  # The test files to run.

    async def passed(self, link: Link) -> int:
        """How many tests passed. Raises `JobFailed` unless that is all of them."""
        if not self.modules:
            return 0
        result = await _python(link, self.name, _RUN_TESTS, self.modules)
        summary = re.match(r"(?s:.*)^Ran (\d+) tests? in .*\n\nOK( \(.*\))?$", result.text, re.M)
        if result.is_error or not summary:
            raise JobFailed(f"The {self.name} tests fail with the new code.", result.text[-_SHOWN:])
        written = sum(_tests_in(self.files[path]).total() for path in self.modules)
        if int(summary[1]) < written or summary[2]:
            raise JobFailed(
                f"Of the {written} {self.name} tests, not all ran and passed.",
                f"{summary[1]} ran{summary[2] or ''}. "
                "Each must be a method of a TestCase, and none skipped.",
            )
        return int(summary[1])


async def require_imports(link: Link, paths: list[str]) -> None:
    """Raises `JobFailed` unless these new files compile, and find what they import."""
    result = await _python(link, "new", _CHECK_IMPORTS, paths)
    if result.is_error:
        raise JobFailed("The new code can't be loaded.", result.text[-_SHOWN:])


async def _python(link: Link, run: str, program: str, paths: list[str]) -> ToolResult:
    names = [path.removeprefix("src/") for path in paths]
    python = shlex.join(["python3", "-IBu", "-c", program, *names])
    command = f"cd /draft/{run}/src && {python} 2>&1"
    return await link.call("bash", {"command": command, "timeout": _SECONDS}, "trial")


def changed_code(live: Files, new: Files) -> list[str]:
    return [path for path in new if path.endswith(".py") and new[path] != live.get(path)]


def is_test(path: str) -> bool:
    return path.startswith("src/tests/")


def count_new(live: Files, new: Files) -> int:
    """The tests that the live revision lacks. Raises `JobFailed` for any that would never run."""
    count = 0
    for path in filter(is_test, changed_code(live, new)):
        added = _tests_in(new[path]) - _tests_in(live.get(path, ""))
        if added and not _is_module(path):
            raise JobFailed(f"The tests in {path} would never run. Name it test_SOMETHING.py.")
        count += added.total()
    return count


def _tests_in(source: str) -> Counter[str]:
    return Counter(re.findall(r"^[^\S\n]*(?:async )?def (test\w*)", source, re.M))


def rewritten(live: Files, new: Files, named: Collection[str]) -> list[str]:
    """The existing test files that were changed with leave, and so run in their new form."""
    return [
        path for path in live if is_test(path) and path in named and new.get(path) != live[path]
    ]


def runs(live: Files, new: Files, named: Collection[str]) -> list[SuiteRun]:
    """First the live revision's tests on the new code, and then the tests that are new.

    The first run has no new test file in it, so none can have a say in how the others go.
    """
    with_leave = rewritten(live, new, named)
    existing = {path: text for path, text in new.items() if not is_test(path) or path in with_leave}
    existing |= {path: live[path] for path in live if is_test(path) and path not in with_leave}
    differing = [path for path in {*new, *existing} if new.get(path) != existing.get(path)]
    helpers_differ = any(not _is_module(path) for path in differing)
    to_run = [path for path in new if _is_module(path) and (helpers_differ or path in differing)]
    return [
        SuiteRun("existing", existing, list(filter(_is_module, existing))),
        SuiteRun("new", new, to_run),
    ]


def _is_module(path: str) -> bool:
    return re.fullmatch(r"src/tests/(\w+/)*test\w*\.py", path) is not None
