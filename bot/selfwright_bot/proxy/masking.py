"""Takes secrets out of an answer as it streams by.

Each becomes as many stars as it has bytes, so lengths and offsets stay right.
"""

import base64
import html
import json
import zlib
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

import h11

from selfwright_bot.proxy.guard import Denied

_SHORTEST = 4  # Masking a shorter one would mangle ordinary text, and give it away.
_SHORTEST_ENCODED = 12  # Of a part of its base64, which must not turn up by chance.
_CHUNK = 64 * 1024
_BREAKS = b"\n\r\0"  # No header's value holds one, so no secret spans one.
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


def spellings(secret: str) -> set[bytes]:
    """As servers echo it: as it is, or in JSON, a URL, HTML or base64."""
    if len(secret) < _SHORTEST:
        return set()
    in_json = json.dumps(secret)[1:-1]
    texts = {secret, in_json, in_json.replace("/", "\\/"), html.escape(secret)}
    texts |= {quote(secret), quote(secret, safe=""), quote_plus(secret)}
    found, raw = {text.encode() for text in texts}, secret.encode()
    for start in range(3):  # In base64 it depends on what comes before.
        whole_groups = raw[start : len(raw) - (len(raw) - start) % 3]
        if len(encoded := base64.b64encode(whole_groups)) >= _SHORTEST_ENCODED:
            found.add(encoded)
    return found


class StreamMask:
    """Holds back the end of an unfinished line, whatever is in it.

    To hold back only what looks like a secret's start would tell the agent when it guessed right.
    """

    def __init__(self, secrets: Iterable[str]) -> None:
        self._spellings = {each for secret in secrets for each in spellings(secret)}
        self._most_held = max(map(len, self._spellings), default=1) - 1
        self._held = self._held_masked = b""

    def whole(self, data: bytes) -> bytes:
        return self._masked(data, data)

    def feed(self, data: bytes) -> bytes:
        raw = self._held + data
        masked = self._masked(raw, self._held_masked + data)
        earliest = max(0, len(raw) - self._most_held)
        cut = max(earliest, *(raw.rfind(each, earliest) + 1 for each in _BREAKS))
        self._held, self._held_masked = raw[cut:], masked[cut:]
        return masked[:cut]

    def rest(self) -> bytes:
        return self._held_masked

    def _masked(self, raw: bytes, so_far: bytes) -> bytes:
        """Searches `raw`, so that stars for one secret don't hide another that overlaps it."""
        masked = bytearray(so_far)
        for spelling in self._spellings:
            end = 0
            while (start := raw.find(spelling, end)) >= 0:
                end = start + len(spelling)
                masked[start:end] = b"*" * len(spelling)
        return bytes(masked)


class AnswerMask:
    """For one answer: `head`, then `body` for each piece, then `end`."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._stream = StreamMask(secrets)
        self._inflater: zlib._Decompress | None = None
        self._is_midway = False

    def head(self, head: h11.Response) -> h11.Response:
        dropped = {b"accept-ranges", b"alt-svc"}
        if head.status_code == 206 and _is_in_bytes(head):
            raise Denied(502, "The server sent part of a file, which can't be masked; ask for all")
        coding = b",".join(value for name, value in head.headers if name == b"content-encoding")
        if coding.lower() in (b"gzip", b"x-gzip", b"deflate"):  # Though it was asked not to.
            self._inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
            dropped |= {b"content-encoding", b"content-length"}
        elif coding.lower() not in (b"", b"identity", b"utf-8"):
            raise Denied(502, "The server compressed its answer in a way that can't be masked")
        mask = self._stream.whole
        headers = [
            (mask(name), value if name.lower() == b"content-length" else mask(value))
            for name, value in head.headers.raw_items()
            if name.lower() not in dropped
        ]
        return h11.Response(status_code=head.status_code, reason=mask(head.reason), headers=headers)

    def body(self, data: bytes) -> Iterator[bytes]:
        """In pieces of a bounded size, however much it inflates."""
        if not self._inflater:
            yield self._stream.feed(data)
            return
        while True:
            try:
                piece = self._inflater.decompress(data, _CHUNK)
            except zlib.error:
                raise Denied(502, "The server's answer is damaged") from None
            yield self._stream.feed(piece)
            self._is_midway = not self._inflater.eof
            data = self._inflater.unconsumed_tail
            if self._inflater.eof:  # gzip allows several members.
                data, self._inflater = self._inflater.unused_data, zlib.decompressobj(_ZLIB_OR_GZIP)
            if not data and not (self._is_midway and piece):
                return

    def end(self) -> bytes:
        if self._is_midway:
            raise Denied(502, "The server's answer is cut short")
        return self._stream.rest()


def _is_in_bytes(head: h11.Response) -> bool:
    """Some APIs use ranges to page through items, which splits no secret."""
    given = dict(head.headers).get(b"content-range", b"bytes")
    return b"bytes" in given.lower()
