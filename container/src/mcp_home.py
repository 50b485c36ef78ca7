"""A stdio server's folder, which is its working folder and its home."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import files
from calls import Block, Content
from results import text

_SEARCHED = 10_000  # Characters of a result.
_MOST_NAMED = 5


@contextmanager
def opened(spec: dict[str, Any]) -> Iterator[str]:
    """The lasting one that the bot names, or else a new and empty one."""
    if "home" in spec:
        (home := files.WORKSPACE / spec["home"]).mkdir(parents=True, exist_ok=True)
        yield str(home)
    else:
        with tempfile.TemporaryDirectory(prefix="mcp-", ignore_cleanup_errors=True) as scratch:
            yield scratch


def variables(home: str, argv: list[str]) -> dict[str, str]:
    """Python would load code from there, where a tool's call may have written some."""
    safe_path = {"PYTHONSAFEPATH": "1"} if {"-c", "-m"} & set(argv[1:3]) else {}
    return {"HOME": home, "PYTHONNOUSERSITE": "1", **safe_path}


def explained(spec: dict[str, Any], result: Content) -> Content:
    """With a word on where the files are that it names, if they are in the server's folder."""
    if "home" not in spec or isinstance(result, str):
        return result
    return [*result, *_whereabouts(files.WORKSPACE / spec["home"], result)]


def _whereabouts(home: Path, blocks: list[Block]) -> list[Block]:
    is_shared = home.is_relative_to(files.WORKSPACE)
    said = "\n".join(block["text"][:_SEARCHED] for block in blocks if "text" in block)
    words = dict.fromkeys(word.rstrip(".") for word in re.findall(r"[\w~./@+-]+", said[:_SEARCHED]))
    found = {}
    for word in words:
        path = Path(os.path.normpath(home / word.removeprefix("~/")))
        is_clear = is_shared and word.startswith("/")
        if re.search("[./]", word) and home in path.parents and not is_clear:
            with suppress(OSError):
                if path.exists():
                    found[word] = path
    named = list(found)[:_MOST_NAMED]
    if is_shared:
        return [text(f"[{word} is {found[word]}]") for word in named]
    apart = "in this server's own folder. Only its tools can reach that, and not your shell"
    return [text(f"[{', '.join(named)}: {apart}.]")] if named else []
