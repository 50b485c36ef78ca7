"""The rules for a draft. They are checked from its files, whatever the builder says."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence

from selfwright_bot.domain import diffs
from selfwright_bot.domain.descriptions import describe
from selfwright_bot.domain.edits import Diffs, Edit, count_lines, texts

MOST_NEW = 200
MOST_MODIFIED = 150
MOST_BYTES = 30_000
LONGEST_LINE = 200
_LONGEST_SEARCHED = 2000  # The patterns are slow on a longer line, so that one is withheld unread.

_SECRET_NAME = re.compile(
    r"\.env.*|.*\.(env|pem|key|p12|pfx|jks|keystore)|\.(netrc|npmrc|pypirc|pgpass|git-credentials)"
    r"|id_(rsa|dsa|ecdsa|ed25519).*|\.?(credentials?|secrets?)(\.\w+)?",
    re.I,
)
_SECRET_TEXT = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY"
    r"|\b(sk-[\w-]{20,}|[sr]k_live_\w{16,}|xox[abeprs]-[\w-]{10,}|xapp-[\w-]{10,})"
    r"|\b(gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|npm_[A-Za-z0-9]{30,})"
    r"|\b((AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|\d{6,}:AA[\w-]{30,}|eyJ[\w-]{10,}\.eyJ[\w-]{10,})"
    r"|://[^\s/:@{$]+:[^\s/@{$]{6,}@"
    r"""|(?i:password|passwd|secret|token|api_?key)\w*["']?\s*[:=]\s*["']"""
    r"""(?=[^"']*\d)(?=[^"']*[A-Za-z])[^\s"'{$]{12,}["']"""
    r"|^\s*(ENV|ARG)\s+\w*(PASSWORD|SECRET|TOKEN|API_KEY)\w*[= ]\S{8,}"
)
# Python would read the file in that encoding, and so run something else than the diff shows.
_OTHER_ENCODING = re.compile(r"^[ \t\f]*#.*?coding[:=][ \t]*(?!utf-?8\b)[\w.-]", re.I)
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0\u2800\u034f"


def breaches(
    edits: Sequence[Edit], known: Diffs, scope: Collection[str], hide: Callable[[str], str]
) -> list[str]:
    """One sentence for each broken rule. None repeats a secret. An empty scope is all files."""
    found = []
    added_bytes = 0
    for edit in edits:
        path = edit.key
        if scope and not any(path == each or path.startswith(f"{each}/") for each in scope):
            found.append(f"{path} is not among the task's files. Put it back as it was.")
        added_bytes += len("".join(_added(edit)).encode())
        found += file_breaches(edit, hide)
    new_lines, modified = count_lines(edits, known)
    if new_lines > MOST_NEW or modified > MOST_MODIFIED:
        found.append(
            f"It has {new_lines} new and {modified} modified lines, and a task may have "
            f"{MOST_NEW} and {MOST_MODIFIED}. Split the work: keep a part that stands by itself, "
            "and name the rest as follow-up tasks."
        )
    if added_bytes > MOST_BYTES:
        found.append(f"It adds {added_bytes:,} bytes, and a task may add {MOST_BYTES:,}. Split it.")
    return found


def file_breaches(edit: Edit, hide: Callable[[str], str]) -> Iterator[str]:
    """The rules that hold for all source, whatever its size and whoever wrote it."""
    if edit.after and _SECRET_NAME.fullmatch(edit.key.rpartition("/")[2]):
        yield f"{edit.key} is named like a file of secrets. Delete it."
    yield from _line_breaches(edit.key, texts(edit)[1], set(_added(edit)), hide)


def _added(edit: Edit) -> list[str]:
    return [line for hunk in diffs.hunks(*texts(edit)) for line in hunk.lines]


def without_secrets(edit: Edit, known: Diffs, hide: Callable[[str], str]) -> list[str]:
    """Its diff, fit to be passed on whether or not it keeps the rules."""
    headline, *lines = describe(edit, known)
    if _SECRET_NAME.fullmatch(edit.key.rpartition("/")[2]) or any(
        len(line) > _LONGEST_SEARCHED or _holds_a_secret(line[3:], hide) for line in lines
    ):
        return [headline, "[Withheld, since it may hold a secret.]"]
    return [headline, *lines]


def _holds_a_secret(line: str, hide: Callable[[str], str]) -> bool:
    return bool(_SECRET_TEXT.search(line)) or hide(line) != line


def _line_breaches(
    path: str, text: str, added: set[str], hide: Callable[[str], str]
) -> Iterator[str]:
    for number, line in enumerate(diffs.lines_of(text), start=1):
        where = f"{path}, line {number},"
        if number <= 2 and _OTHER_ENCODING.match(line):
            yield f"{where} names an encoding. Take that out: all source is UTF-8."
        if line not in added:
            continue
        if len(line.removesuffix("\n")) > LONGEST_LINE:
            yield f"{where} is longer than {LONGEST_LINE} characters. Break it up."
        elif _holds_a_secret(line, hide):
            yield f"{where} looks like it holds a secret. Take it out."
        elif unseen := next(filter(_is_invisible, line), None):
            yield f"{where} holds the invisible character U+{ord(unseen):04X}. Write an escape."


def _is_invisible(character: str) -> bool:
    if character in "\n\t\ufe0f":  # The last is part of many emoji.
        return False
    is_selector = "VARIATION SELECTOR" in unicodedata.name(character, "")
    return not character.isprintable() or is_selector or character in _BLANK_LETTERS
