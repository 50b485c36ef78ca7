"""The forms in which the store holds texts, so that it grows only with what is new in them."""

import hashlib
import json
import re
import unicodedata
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate

from selfwright_bot.domain.diffs import hunks, lines_of

GAP = "\x1f"  # To the word index it is a space.
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = (
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]"
)
_LINE = re.compile(r"[^\n]{0,2000}\n|.{1,2000}\Z|.{1,2000}\s|.{1,2000}")
_DM_HEADING = re.compile(r'^\[\{"type": "text", "text": "\[[^\[\]]* \((slack:\w+)\), [^\[\]()]*\]')
_SHORTEST_PASSAGE, _LONGEST_PASSAGE = 500, 4000
_LONGEST_QUERY, _MOST_WORDS = 2000, 32


def patch(source: str, target: str) -> str:
    """How to make `target`, as a JSON list of new text and of [start, end] in `source`."""
    shorter = min(len(source), len(target))
    head = _longest(shorter, lambda n: source.startswith(target[:n]))
    tail = _longest(shorter - head, lambda n: source.endswith(target[-n:]))
    old, new = source[head : len(source) - tail], target[head : len(target) - tail]
    starts = list(accumulate(map(len, lines_of(old)), initial=head))
    pieces: list[str | list[int]] = []
    position = 0
    for hunk in hunks(old, new) if old != new else []:
        pieces += [[position, starts[hunk.start]], "".join(hunk.lines)]
        position = starts[hunk.end]
    return min(_json([*pieces, [position, len(source)]]), whole(target), key=len)


def whole(target: str) -> str:
    """A patch that needs no source."""
    return _json([target])


def patched(text: str | None, patches: Iterable[str | None]) -> str | None:
    """None is a file that does not exist, and the patch that leads to one."""
    for each in patches:
        source = text or ""
        text = each and "".join(
            piece if isinstance(piece, str) else source[piece[0] : piece[1]]
            for piece in json.loads(each)
        )
    return text


def _longest(most: int, holds: Callable[[int], bool]) -> int:
    return bisect_left(range(1, most + 1), True, key=lambda length: not holds(length))


def passages(text: str) -> list[str]:
    """A note in pieces, for the word index. Lines decide the cuts, so an edit moves few of them."""
    found = [""]
    for line in _LINE.findall(text):
        found[-1] += line
        may_end = len(found[-1]) >= _SHORTEST_PASSAGE and zlib.crc32(line.encode()) % 8 == 0
        if may_end or len(found[-1]) >= _LONGEST_PASSAGE:
            found.append("")
    return [spaced(passage) for passage in found if passage] or [""]


def spaced(text: str) -> str:
    """Makes a word of each letter of an unspaced script, so that a phrase finds any run of them."""
    return re.sub(f"{_UNSPACED}+", lambda run: f"{GAP}{GAP.join(run[0])}{GAP}", text)


def unspaced(text: str) -> str:
    return re.sub(f"{GAP}(?:{_UNSPACED}{GAP})+", lambda run: run[0][1::2], text)


def any_of(words: str) -> str:
    """A query for the word index. Quoted, so that no word is read as its syntax."""
    plain = "".join(
        each if each == "_" or unicodedata.category(each)[0] in "LMN" else " "
        for each in words[:_LONGEST_QUERY]
    )
    return " OR ".join(f'"{spaced(word)}"*' for word in plain.split()[:_MOST_WORDS]) or '""'


def shared(files: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """Source as texts by digest: each file, and their listing, whose digest comes first."""
    digests = {path: digest(text) for path, text in files.items()}
    listing = _json(digests)
    texts = {digests[path]: text for path, text in files.items()}
    return digest(listing), texts | {digest(listing): listing}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


# For the steps of migrations that SQL alone can't take.
SQL_FUNCTIONS: dict[str, Callable[..., str | None]] = {
    "patch": lambda source, target: None if target is None else patch(source or "", target),
    "whole": lambda target: None if target is None else whole(target),
    "passages": lambda text: _json(passages(text)),
    "spaced": spaced,
    "author_of": lambda blocks: next(iter(_DM_HEADING.findall(blocks[:2000])), None),
    "listing": lambda revision: shared(json.loads(revision)["files"])[0],
    "sources": lambda revision: _json(shared(json.loads(revision)["files"])[1]),
}
