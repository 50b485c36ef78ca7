"""Image blocks. One that the API refuses would spoil the conversation, so each is checked here."""

import base64
import struct

from calls import Block, ToolError

MAX_BYTES = 5_000_000
_MAX_PIXELS = 8000


def media_type(data: bytes) -> str | None:
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    return None


def block(data: bytes) -> Block:
    kind = media_type(data)
    if kind is None:
        raise ToolError("Only PNG, JPEG, GIF and WebP images can be shown. Convert it first.")
    if len(data) > MAX_BYTES:
        raise ToolError(f"The image is over {MAX_BYTES:,} bytes. Read a smaller copy of it.")
    try:
        width, height = _size(kind, data)
    except (struct.error, IndexError):
        width = height = 0
    if not (width and height):
        raise ToolError("The image is damaged or cut short, so it can't be shown.")
    if max(width, height) > _MAX_PIXELS:
        raise ToolError(
            f"The image is {width}x{height}, and the limit is {_MAX_PIXELS} pixels a side. "
            "Read a smaller copy of it."
        )
    source = {"type": "base64", "media_type": kind, "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}


def _size(kind: str, data: bytes) -> tuple[int, ...]:
    """Width and height, or zeros if the file's end is missing."""
    if kind == "image/png" and b"IEND" in data:
        return struct.unpack_from(">II", data, 16)
    if kind == "image/gif" and data.rstrip(b"\0\r\n").endswith(b";"):
        return struct.unpack_from("<HH", data, 6)
    if kind == "image/webp" and len(data) >= 8 + int.from_bytes(data[4:8], "little"):
        return _webp_size(data)
    if kind == "image/jpeg":
        return _jpeg_size(data)
    return 0, 0


def _webp_size(data: bytes) -> tuple[int, ...]:
    if data[12:16] == b"VP8X":
        return tuple(1 + int.from_bytes(data[at : at + 3], "little") for at in (24, 27))
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return 1 + (bits & 0x3FFF), 1 + (bits >> 14 & 0x3FFF)
    return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))


def _jpeg_size(data: bytes) -> tuple[int, ...]:
    at = 2
    while data[at] == 0xFF:
        marker = data[at + 1]
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):  # A frame's header.
            height, width = struct.unpack_from(">HH", data, at + 5)
            return (width, height) if data.find(b"\xff\xd9", at) > 0 else (0, 0)
        at += 1 if marker == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return 0, 0
