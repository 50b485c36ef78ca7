"""A workspace's paths and limits, and the names of the files that people send to it."""

import re
import unicodedata
from pathlib import PurePosixPath

MOUNT = "/workspace"
TEAM_MOUNT = "/team"
TOOL_OUTPUT = ".tool-output"
COMPOSED = ("CLAUDE.md", "AGENTS.md")
LARGEST_FILE = 50 * 2**20  # In or out. It is the most that Telegram sends.
LARGEST_WORKSPACE = 10 * 10**9


def excess(size: int) -> str:
    """A sentence, if a workspace of that size is too large."""
    limit = f"{LARGEST_WORKSPACE / 1e9:g} GB"
    over = f"The workspace holds {size / 1e9:,.1f} GB, over its limit of {limit}."
    return over if size > LARGEST_WORKSPACE else ""


def safe_name(name: str) -> PurePosixPath:
    """Letters, digits and marks of any script stay. To `\\w`, a Hindi or Thai vowel is none."""
    last_part = unicodedata.normalize("NFC", name.replace("\\", "/").rpartition("/")[2])
    kept = "".join(
        each if each in "_.-\u200c\u200d" or unicodedata.category(each)[0] in "LMN" else " "
        for each in last_part
    )
    return PurePosixPath(re.sub(" +", "_", kept).lstrip(".-") or "file")
