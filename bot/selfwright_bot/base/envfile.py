"""Reads and edits a `.env` file as people and their editors save it."""

import io
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from selfwright_bot.base.errors import CannotStart

_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_INVISIBLE = re.compile("[\ufeff\u200b\u2060\x1a]")
_CURLY_QUOTED = re.compile("[\u201c\u201e\u2018](.*)[\u201d\u201c\u2019]")
_ASSIGNMENT = re.compile(
    r"""(?P<before>[^=]*=)
    (?:[ \t]*'(?:\\.|[^'\\])*' | [ \t]*"(?:\\.|[^"\\])*" | [^\r\n]*?)
    (?P<after>(?:[ \t]+\#[^\r\n]*)?\s*)""",
    re.VERBOSE | re.DOTALL,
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

    text = data.decode(_encoding(data), "replace")
    values: dict[str, str] = {}
    unreadable: list[str] = []
    for entry in parse_stream(io.StringIO(_INVISIBLE.sub("", text), newline=None)):
        if entry.key is None and not entry.error:
            continue
        if entry.key and _NAME.fullmatch(entry.key) and entry.value is not None:
            quoted = _CURLY_QUOTED.fullmatch(entry.value)
            values[entry.key.upper()] = quoted[1] if quoted else entry.value
        else:
            source = entry.original.string  # It begins with any blank lines above it.
            number = entry.original.line + source.removesuffix(source.lstrip()).count("\n")
            unreadable.append(
                f"Cannot read line {number} of {path}. "
                "Write it as NAME=value with any quotes closed, or start it with #."
            )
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
        encoding = _encoding(data)
        # Bytes that a guessed code page lacks go back as they came.
        errors = "surrogateescape" if encoding == "cp1252" else "replace"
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


def _edited(text: str, values: Mapping[str, str]) -> str:
    newline = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
    new = dict(values)
    edited = ""
    for entry in parse_stream(io.StringIO(text, newline="")):
        source, name = entry.original.string, (entry.key or "").upper()
        if name in values and (parts := _ASSIGNMENT.fullmatch(source)):
            source = parts["before"] + _quoted(values[name]) + parts["after"]
            new.pop(name, None)
        edited += source
    if new and edited and not edited.endswith(("\n", "\r")):
        edited += newline
    return edited + "".join(f"{name}={_quoted(value)}{newline}" for name, value in new.items())


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./~-]*", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _replace(path: Path, data: bytes) -> None:
    descriptor, name = tempfile.mkstemp(prefix=f"{path.name}.", dir=path.parent)  # Mode 600.
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if os.geteuid() == 0 and path.exists():  # Or sudo would lock its owner out.
                os.fchown(descriptor, path.stat().st_uid, path.stat().st_gid)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _encoding(data: bytes) -> str:
    """One that leaves a byte order mark in the text."""
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        if data.startswith("\ufeff".encode(encoding)):
            return encoding
    if b"\0" in data[:2]:
        return "utf-16-le" if data[0] else "utf-16-be"
    try:
        data.decode()
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"
