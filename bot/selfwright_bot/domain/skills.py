"""A folder in the Agent Skills format: its files, checked, and what its SKILL.md says of it."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.hidden_characters import first_hidden
from selfwright_memory.document import built_in_skills
from selfwright_memory.encoding import decode
from selfwright_workers.revision import Skill

MANIFEST = "SKILL.md"
MOST_FILES = 500
MOST_BYTES = 10_000_000
MOST_TEXT_BYTES = 2_000_000  # All of it goes to the admins.
LONGEST_DESCRIPTION = 1024
TOO_LARGE = (
    f"A skill holds at most {MOST_FILES} files and {MOST_BYTES // 10**6} MB. Leave out what it "
    "does not need, and ask for its libraries as packages."
)
_LONGEST_FRONT_MATTER = 20_000
_LEFT_BY_TOOLS = {".git", ".DS_Store", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_TEXT_NAME = re.compile(r"(?i)\.(md|txt|py|sh|bash|[cm]?js|ts|rb|pl|ps1|sql|json|ya?ml|toml)$")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_EXAMPLE = "Begin it with four lines: ---, name: NAME, description: WHAT AND WHEN, and ---."


@dataclass(frozen=True)
class SkillFile:
    data: bytes
    executable: bool = False


SkillFiles = Mapping[str, SkillFile]  # By path in the skill's folder.


def is_litter(path: str) -> bool:
    return not _LEFT_BY_TOOLS.isdisjoint(path.split("/"))


def size_of(files: SkillFiles) -> int:
    return sum(len(file.data) for file in files.values())


def digest_of(files: SkillFiles) -> str:
    listing = [
        (path, file.executable, hashlib.sha256(file.data).hexdigest())
        for path, file in sorted(files.items())
    ]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def text_of(path: str, file: SkillFile) -> str | None:
    """None for a binary. A stray byte does not make one of a script, which would go unread."""
    if b"\0" not in file.data:
        with suppress(UnicodeDecodeError):
            return file.data.decode("utf-8-sig").replace("\r\n", "\n")
    if _TEXT_NAME.search(path) or file.data.startswith(b"#!"):
        return decode(file.data).replace("\r\n", "\n")
    return None


def checked_skill(files: SkillFiles, folder: str = "") -> Skill:
    """Raises `Refused`. `folder` names it if its SKILL.md does not. Run it through `compute`."""
    if len(files) > MOST_FILES or size_of(files) > MOST_BYTES:
        raise Refused(TOO_LARGE)
    for path in files:
        _check_path(path, files)
    texts = {path: text for path in files if (text := text_of(path, files[path])) is not None}
    if sum(len(files[path].data) for path in texts) > MOST_TEXT_BYTES:
        raise Refused(
            f"The skill has over {MOST_TEXT_BYTES // 10**6} MB of text, which is too much for an "
            "admin to review. Leave out what it does not need."
        )
    for path, text in sorted(texts.items()):
        if hidden := first_hidden(text):
            raise Refused(
                f"{path}, line {hidden[0]}, has a hidden character ({hidden[1]}), which an admin "
                "could not see. Remove it or write it as an escape, in a copy in your workspace."
            )
    if MANIFEST not in texts:
        raise Refused(f"That folder has no {MANIFEST}, in those capitals. Write one. {_EXAMPLE}")
    fields = front_matter(texts[MANIFEST])
    description = " ".join(fields.get("description", "").split())
    if not description:
        raise Refused(f"{MANIFEST} has no description. {_EXAMPLE}")
    if first_hidden(description) or re.search("[\0-\x1f\ud800-\udfff]", description):
        raise Refused(f"The description in {MANIFEST} has an escape for a hidden character.")
    if len(description) > LONGEST_DESCRIPTION:
        description = description[: LONGEST_DESCRIPTION - 1] + "…"
    name = _name(fields.get("name", ""), folder)
    return Skill(name=name, description=description, digest=digest_of(files))


def front_matter(text: str) -> dict[str, str]:
    """The fields at the top of a SKILL.md whose values are text."""
    import yaml  # A bot that is asked for no skill saves its memory.

    found = _FRONT_MATTER.match(text[:_LONGEST_FRONT_MATTER].replace("\r", "\n"))
    if not found:
        raise Refused(f"{MANIFEST} has no front matter, or it does not end. {_EXAMPLE}")
    # People write prose unquoted, where YAML would stumble at ": " and drop all after " #".
    block = found[1].expandtabs(2).replace("\u00a0", " ")
    for prose in (
        r"""(?m)^(description|compatibility) *: *(?=[^\s"'|>])""",
        r"(?m)^([\w-]+) *: *(?=[^\s|>])",
    ):
        with suppress(yaml.YAMLError, RecursionError, ValueError):
            fields = yaml.load(re.sub(prose, r"\1: >-\n ", block), yaml.BaseLoader)
            if isinstance(fields, dict):
                return {key.lower(): each for key, each in fields.items() if isinstance(each, str)}
    raise Refused(f"The front matter of {MANIFEST} is not YAML. {_EXAMPLE}")


def _name(given: str, folder: str) -> str:
    plain = unicodedata.normalize("NFKD", given.strip() or folder).encode("ascii", "ignore")
    name = "-".join(re.findall("[a-z0-9]+", plain.decode().lower()))
    if not 1 <= len(name) <= 64:
        raise Refused(
            f"Give the skill a name in {MANIFEST}: up to 64 lower-case letters, digits and hyphens."
        )
    if name in built_in_skills():
        raise Refused(f"{name} is the name of a built-in skill. Give it another in {MANIFEST}.")
    return name


def _check_path(path: str, files: SkillFiles) -> None:
    parts = path.split("/")
    is_plain = path.isprintable() and not first_hidden(path) and len(path.encode()) <= 255
    is_in_a_file = any("/".join(parts[:end]) in files for end in range(1, len(parts)))
    if not is_plain or is_in_a_file or {"", ".", "..", ".git"} & set(parts):
        raise Refused(f"{path[:100]!a} can't be the name of a skill's file. Rename it.")
