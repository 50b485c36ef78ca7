"""Leaves out of a request the fewest images and PDFs that let the model take it."""

import itertools
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from selfwright_bot.base.types import Json
from selfwright_bot.domain.text import clip
from selfwright_bot.model.protocol import ContextFull, Step, Unacceptable
from selfwright_bot.store.media import length_of, media_in, with_media
from selfwright_bot.store.transcripts import without_thinking
from selfwright_bot.turns.reader import note_block

LARGEST_REQUEST = 32_000_000
_MOST_TRIED_ALONE = 8
_MOST_NAMED = 10
_TOO_LARGE = "A request to the model holds 32 MB at most"
_UPLOAD = re.compile(r" is at (.+) \([\d,]+ bytes\)")


@dataclass(frozen=True)
class Medium:
    number: int  # Among the conversation's images and PDFs.
    path: tuple[int, ...]  # Its message, its block, and its place in that if it is a result.
    name: str
    is_image: bool
    length: int
    is_new: bool  # The model has not answered to it yet.


LeftOut = dict[Medium, str]  # With the reason for each.


def media_of(messages: list[Json]) -> list[Medium]:
    found: list[Medium] = []
    for at, message in enumerate(messages):
        for path, block, name in (
            _located(messages, at) if any(media_in(message["content"])) else ()
        ):
            is_image = block["type"] == "image"
            name = clip(name, 200) or ("an image" if is_image else "a PDF")
            is_new = at == len(messages) - 1
            found.append(Medium(len(found), path, name, is_image, length_of(block), is_new))
    return found


async def ask_with_most(
    messages: list[Json], other_bytes: int, ask: Callable[[list[Json]], Awaitable[Step]]
) -> tuple[Step, LeftOut]:
    """Where the server doesn't say what is at fault, only a guess that works is kept."""
    media = media_of(messages)
    certain = _past_the_size(media, LARGEST_REQUEST - other_bytes)
    guess: LeftOut = {}
    guesses: Iterator[LeftOut] | None = None
    while True:
        left_out = guess | certain
        try:
            return await ask(_without(messages, left_out)), left_out
        except Unacceptable as refusal:
            if named := _named([each for each in media if each not in left_out], refusal):
                certain |= dict.fromkeys(named, refusal.reason)
                continue
            guesses = guesses or _guesses([each for each in media if each not in certain], refusal)
            if not (guess := next(guesses, {})):
                raise


def stand_ins(left_out: LeftOut) -> dict[int, Json]:
    """What the model reads in the place of each, by its number."""
    return {
        medium.number: note_block(
            f"Left out here: {medium.name}. {reason}. "
            "If you need it, work on the file with your tools."
        )
        for medium, reason in left_out.items()
    }


def notice(left_out: LeftOut) -> str:
    lines = []
    for reason in dict.fromkeys(left_out.values()):
        names = [medium.name for medium, why in left_out.items() if why == reason]
        more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
        lines.append(f"I can't look at {', '.join(names[:_MOST_NAMED])}{more} now. {reason}.")
    return "\n".join([*lines, "Files that were sent to me are still in my workspace."])


def _located(messages: list[Json], at: int) -> Iterator[tuple[tuple[int, ...], Json, str]]:
    before = ""
    for index, block in enumerate(messages[at]["content"]):
        if block["type"] in ("image", "document"):
            upload = _UPLOAD.search(before[:1000])
            yield (at, index), block, upload[1] if upload else ""
        elif block["type"] == "tool_result":
            calls = (b for b in messages[at - 1]["content"] if b.get("id") == block["tool_use_id"])
            call: Json = next(calls, {"name": "a tool", "input": {}})
            name = str(call["input"].get("path") or f"an image from {call['name']}")
            for place, inner in enumerate(block["content"]):
                if inner["type"] != "text":
                    yield (at, index, place), inner, name
        before = block.get("text", "")


def _without(messages: list[Json], left_out: LeftOut) -> list[Json]:
    if not left_out:
        return messages
    instead, numbers = stand_ins(left_out), itertools.count()

    def edited(blocks: list[Json]) -> list[Json]:
        return with_media(without_thinking(blocks), lambda it: instead.get(next(numbers), it))

    return [message | {"content": edited(message["content"])} for message in messages]


def _past_the_size(media: list[Medium], room: int) -> LeftOut:
    """The newest stay."""
    left_out = []
    for medium in reversed(media):
        if medium.length > room:
            left_out.append(medium)
        else:
            room -= medium.length
    return dict.fromkeys(reversed(left_out), _TOO_LARGE)


def _named(media: list[Medium], refusal: Unacceptable) -> list[Medium]:
    at_fault = [each for each in media if each.path in refusal.paths]
    images = [each for each in media if each.is_image]
    oldest = images[: -refusal.most_images] if refusal.most_images else []
    return min(filter(None, [at_fault, oldest]), key=len, default=[])


def _guesses(media: list[Medium], refusal: Unacceptable) -> Iterator[LeftOut]:
    """Each suspect alone, then more and more of them, and at last everything."""
    of_images, of_pdfs = (re.search(word, refusal.reason, re.I) for word in ("image", "pdf|page"))
    suspects = [each for each in media if (of_images if each.is_image else of_pdfs)] or media
    if isinstance(refusal, ContextFull) or re.search("too m|maximum", refusal.reason, re.I):
        suspects = sorted(suspects, key=lambda each: each.is_image)  # A PDF takes far more room.
    else:
        suspects = [each for each in suspects[::-1] if each.is_new] or suspects[::-1]
    sets: list[tuple[Medium, ...]] = [(each,) for each in suspects[:_MOST_TRIED_ALONE]]
    count = 2
    while count < len(suspects):
        sets.append(tuple(suspects[:count]))
        count += count // 2
    tried = set()
    for each in [*sets, tuple(suspects), tuple(media)]:
        if each and frozenset(each) not in tried:
            tried.add(frozenset(each))
            yield dict.fromkeys(each, refusal.reason)
