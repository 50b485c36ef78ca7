"""Turns bytes into text. The runner has the same rule, in container/src/files.py."""

import codecs
import math

_MARKED_OR_WINDOWS = ["utf_16", "utf_32", "cp1252"]


def decode(data: bytes) -> str:
    return data.decode(encoding_of(data), "replace").removeprefix("\ufeff")


def encoding_of(data: bytes) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, by a name that leaves a byte order mark in place."""
    # Offered UTF-16 for bytes with no NULs, the library takes a short "café" for Chinese.
    unmarked = b"\0" in data[:2] and b"\0" in data[2:]
    if not unmarked and _is_utf8(data):
        return "utf-8"
    from charset_normalizer import from_bytes  # It takes 3 MB, which most bots never need.

    order = "be" if data[0] in (0x00, 0xFE) else "le"
    match = from_bytes(
        data[: len(data) // 2 * 2 or 1],  # It may have been cut in the middle of a character.
        cp_isolation=[f"utf_16_{order}", f"utf_32_{order}"] if unmarked else _MARKED_OR_WINDOWS,
        threshold=math.inf,  # Keys and code look like noise to it.
    ).best()
    if match is None:
        return "cp1252"
    return codecs.lookup(f"{match.encoding}_{order}" if match.bom else match.encoding).name


def _is_utf8(data: bytes) -> bool:
    """But for a few stray bytes. The library allows none, and misreads even a sound "£100"."""
    text = data.decode(errors="ignore")
    stray = len(data) - len(text.encode())
    return not stray or stray < len(text) - len(text.encode("ascii", "ignore"))
