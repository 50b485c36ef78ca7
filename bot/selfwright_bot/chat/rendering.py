"""A post as the messages that show it. What would flood a chat goes as a file."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from selfwright_bot.base.compute import TooHeavy, compute
from selfwright_bot.domain.chat import Card, File, Notice, Post, Reply

log = logging.getLogger(__name__)

MOST_PARTS = 10
_MOST_UNFINISHED_PARTS = 3
_START = 1000  # Characters that are shown above the file.
_IN_FULL = "That was only the start. All of it is in this file."

Part = TypeVar("Part")
Render = Callable[[Post], Sequence[Part]]


async def rendered(render: Render[Part], post: Post, size: int) -> list[tuple[Part, str]]:
    """Each part, with a digest of its content."""
    try:
        return await compute(_digested, _fitted, render, post, size=size)
    except (TooHeavy, RecursionError):
        log.warning("A %s of %s characters could not be rendered.", post.kind, size)
        return await compute(_digested, _attached, render, post, size=size)


def _digested(
    split: Callable[[Render[Part], Post], Sequence[Part]], render: Render[Part], post: Post
) -> list[tuple[Part, str]]:
    parts = split(render, post)
    return [(part, hashlib.sha256(repr(part).encode()).hexdigest()[:16]) for part in parts]


def _fitted(render: Render[Part], post: Post) -> Sequence[Part]:
    parts = render(post)
    if isinstance(post, Reply | Notice) and not post.done:
        return parts[:_MOST_UNFINISHED_PARTS]
    return parts if len(parts) <= MOST_PARTS else _attached(render, post)


def _attached(render: Render[Part], post: Post) -> Sequence[Part]:
    match post:
        case Card():
            return render(post)  # Each platform attaches a long card in its own way.
        case File():
            return [*_attached(render, Reply(post.caption)), *render(replace(post, caption=""))]
        case Reply():
            start: Post = replace(post, markdown=_start_of(post.markdown))
            file = File("reply.md", "", _IN_FULL, post.markdown)
        case Notice():
            start = replace(post, text=_start_of(post.text))
            file = File("notice.txt", "", _IN_FULL, post.text)
    return [*render(start)[:1], *(render(file) if post.done else ())]


def _start_of(text: str) -> str:
    start = text[:_START]
    return start.rpartition("\n")[0].rstrip() or start
