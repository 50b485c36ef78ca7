"""Reads a `.env` file as people and their editors save it."""

import codecs
import io
import re
from pathlib import Path

from dotenv.parser import parse_stream

from selfwright_bot.errors import CannotStart

_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_INVISIBLE = re.compile("[\ufeff\u200b\u2060\x1a]")
_CURLY_QUOTED = re.compile("[\u201c\u201e\u2018](.*)[\u201d\u201c\u2019]")


def read_env_file(path: Path) -> dict[str, str]:
    """Its values by upper-case name. `$` is an ordinary character, as secrets may hold one."""
    try:
        text = _decode(path.read_bytes())
    except (FileNotFoundError, IsADirectoryError):  # A virtual environment is often called .env.
        return {}
    except OSError as error:
        raise CannotStart(f"Cannot read {path}: {error.strerror}. Check who owns it.") from None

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


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32", "replace")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if b"\0" in data[:2]:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
