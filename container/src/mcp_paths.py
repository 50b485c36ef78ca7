"""Paths in the workspace that a server's command line names, and that this container lacks.

A trial has no files, and one space lacks another's. A server that won't start without them is
started on empty stand-ins, only so that it lists its tools.
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import files

_ROOTS = f"{re.escape(str(files.WORKSPACE))}|/team"
_NAMED = re.compile(rf"(?:^|(?<=[=:,])|(?<=://)|(?<=:///))(?:{_ROOTS})(?![^/])[^:,?\n]*")


def missing(spec: dict[str, Any]) -> dict[str, Path]:
    """Each with as much of it as exists."""
    texts = [*spec.get("argv", []), *map(str, (spec.get("env") or {}).values())]
    named = [path for text in texts for path in _NAMED.findall(text) if len(path) < 255]
    return {
        path: next(parent for parent in Path(path).parents if parent.exists())
        for path in named
        if not Path(path).exists() and ".." not in Path(path).parts
    }


@contextmanager
def stood_in(spec: dict[str, Any], paths: dict[str, Path]) -> Iterator[dict[str, Any]]:
    """The same server, with a scratch folder for its home and for each of these paths."""
    with tempfile.TemporaryDirectory(prefix="mcp-", ignore_cleanup_errors=True) as scratch:
        for path in paths:
            _create(Path(scratch + path))

        def moved(text: str) -> str:
            return _NAMED.sub(lambda found: scratch * (found[0] in paths) + found[0], text)

        env = (spec.get("env") or {}).items()
        yield {
            "name": spec["name"],
            "argv": [moved(word) for word in spec["argv"]],
            "env": {name: moved(v) if isinstance(v, str) else v for name, v in env},
        }


def _create(path: Path) -> None:
    """For a file, only its folder. A folder is an empty repository too, which harms no server."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in ("", ".git"):
        for name in ("objects", "refs"):
            (path / ".git" / name).mkdir(parents=True, exist_ok=True)
        (path / ".git/HEAD").write_text("ref: refs/heads/main\n")
