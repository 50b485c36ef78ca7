"""Reads and edits a `.env` file as people and their editors save it."""

import io
import logging
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from selfwright_bot.base.errors import CannotStart
from selfwright_memory.encoding import decode, encoding_of

logging.getLogger("dotenv").setLevel(logging.ERROR)  # We name the lines that it can't read.

_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_INVISIBLE = re.compile("[\ufeff\u200b\u2060\x1a]")
_CURLY_QUOTED = re.compile("[\u201c\u201e\u2018](.*)[\u201d\u201c\u2019]")
_QUOTED = r"""[ \t]*(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
# A line, or the several that a quoted value spans. python-dotenv tells no entry's place.
_ENTRY = re.compile(rf"(?:[^\r\n=#]*={_QUOTED})?[^\r\n]*(?:\r\n?|\n|\Z)", re.DOTALL)
_ASSIGNMENT = re.compile(
    rf"(?P<before>[^=]*=)(?:{_QUOTED}|[^\r\n]*?)(?P<after>(?:[ \t]+#[^\r\n]*)?\s*)", re.DOTALL
)
_HEADING = b"# Selfwright's settings. Keep this file private: it holds keys.\n"


def read_env_file(path: Path) -> dict[str, str]:
    """Its values by upper-case name. `$` is an ordinary character, as secrets may hold one."""
    try:
        data = path.read_bytes()
    except (FileNotFoundError, IsADirectoryError):  # A virtual environment is often called .env.
        return {}
    except OSError as error:
        raise CannotStart(f"Cannot read {path}: {error.strerror}. Check who owns it.") from None

    text = re.sub(r"\r\n?", "\n", _INVISIBLE.sub("", decode(data)))
    values: dict[str, str] = {}
    unreadable: list[str] = []
    number = 1
    for entry in _ENTRY.findall(text):
        name, value = _parsed(entry)
        if _NAME.fullmatch(name) and value is not None:
            quoted = _CURLY_QUOTED.fullmatch(value)
            values[name.upper()] = quoted[1] if quoted else value
        elif entry.strip() and not entry.lstrip().startswith("#"):
            unreadable.append(
                f"Cannot read line {number} of {path}. "
                "Write it as NAME=value with any quotes closed, or start it with #."
            )
        number += entry.count("\n")
    if unreadable:
        raise CannotStart("\n".join(unreadable))
    return values


def write_env_file(path: Path, values: Mapping[str, str]) -> None:
    """Set these values, all or none, in a file that only its owner can read.

    The rest stays as it was saved: comments, other lines, the encoding and the line ends.
    """
    path = path.resolve()  # A link stays a link.
    try:
        data = path.read_bytes() if path.exists() else _HEADING
        encoding = encoding_of(data)
        # Bytes that the encoding lacks go back as they came.
        errors = "surrogateescape" if encoding in ("utf-8", "cp1252") else "replace"
        text = data.decode(encoding, errors)
        mark = "\ufeff" if text.startswith("\ufeff") else ""
        text = mark + _edited(_INVISIBLE.sub("", text), values)
        _replace(path, text.encode(encoding, errors))
    except IsADirectoryError:
        raise CannotStart(f"{path} is a folder. Rename it, or work in another folder.") from None
    except UnicodeEncodeError:
        raise CannotStart(f"{path} cannot hold a new value. Save it as UTF-8.") from None
    except OSError as error:
        raise CannotStart(
            f"Cannot write {path}: {error.strerror}. It is unchanged. "
            "Check that its folder is yours and has room."
        ) from None


def _parsed(entry: str) -> tuple[str, str | None]:
    found = dotenv_values(stream=io.StringIO(entry), interpolate=False)
    return next(iter(found.items()), ("", None))


def _edited(text: str, values: Mapping[str, str]) -> str:
    """Not by `set_key`, which drops a line's `export`, its comment and Windows' line ends."""
    newline = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
    new = dict(values)
    edited = ""
    for entry in _ENTRY.findall(text):
        name = _parsed(entry)[0].upper()
        if name in values and (parts := _ASSIGNMENT.fullmatch(entry)):
            entry = parts["before"] + _quoted(values[name]) + parts["after"]
            new.pop(name, None)
        edited += entry
    if new and edited and not edited.endswith(("\n", "\r")):
        edited += newline
    return edited + "".join(f"{name}={_quoted(value)}{newline}" for name, value in new.items())


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./~-]*", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _replace(path: Path, data: bytes) -> None:
    descriptor, name = tempfile.mkstemp(prefix=f"{path.name}.", dir=path.parent)  # Mode 600.
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if os.geteuid() == 0 and path.exists():  # Or sudo would lock its owner out.
                os.fchown(descriptor, path.stat().st_uid, path.stat().st_gid)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
