"""Posts as Slack messages."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import groupby
from typing import assert_never

from markdown_it import MarkdownIt
from markdown_it.token import Token

from selfwright_bot.domain.chat import Card, File, Notice, Post, Reply
from selfwright_bot.platforms.slack.cards import render_card
from selfwright_bot.platforms.slack.parts import (
    BROADCAST,
    CONTEXT_LIMIT,
    JOINER,
    Blocks,
    Part,
    Upload,
    inert,
    literal,
    preview,
    small_print,
)
from selfwright_bot.platforms.slack.splitting import (
    blocks_of,
    fits,
    lines_of,
    split_blocks,
    split_markdown,
    split_plain,
)

# Well under Slack's 12,000, which leaves room for joiners and for characters that count as two.
REPLY_LIMIT = 4000
CAPTION_LIMIT = 500

_COMMAND = re.compile(r"(?<![^\s(])/([a-z]+)(?![\w/-]|\.\w)")
_MENTION = re.compile(r"<(?:@[UWB][A-Z0-9]|!(?i:here|channel|everyone|group|subteam))")
_BARE = rf"(?<![^\W_]){BROADCAST}"
_INLINE = re.compile(
    r"(?P<kept>\\[\\`]"
    r"|(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)"  # Code.
    r"|<?https?://[^\s<>`]+|<mailto:|<\w[\w.+-]*@[\w.-]+>)"  # Addresses.
    rf"|<(?=[A-Za-z/!?@#])|{_BARE}",
    re.DOTALL,
)
_SPANS = MarkdownIt("commonmark", {"html": False})


def render(post: Post, commands: Collection[str] = ()) -> list[Part]:
    match post:
        case Reply():
            pieces = split_markdown(post.markdown, REPLY_LIMIT)
            texts = [t for piece in pieces if piece.body.strip() for t in split_blocks(str(piece))]
            parts = [_markdown(text) for text in texts if text.strip()]
            asker = "" if post.done else post.asker
            return [*parts[:-1], *(replace(last, growing_for=asker) for last in parts[-1:])]
        case Notice():
            # Slack keeps the slash for itself. Progress quotes a shell, and names no command.
            notice = respelled(post.text, commands) if post.done else post.text
            texts = split_plain(notice, CONTEXT_LIMIT)
            return [Blocks([small_print(text)], preview(text)) for text in texts if text.strip()]
        case Card():
            return render_card(post)
        case File() if len(post.caption) > CAPTION_LIMIT:
            return [*render(Reply(post.caption)), Upload(post.name, _source(post))]
        case File():
            return [Upload(post.name, _source(post), inert(post.caption))]
        case _:
            assert_never(post)


def _source(file: File) -> str | bytes:
    return file.path or file.text.encode()


def respelled(text: str, commands: Collection[str], start: str = "!") -> str:
    """With each command as it is written in Slack."""
    return _COMMAND.sub(lambda word: start + word[1] if word[1] in commands else word[0], text)


def _markdown(text: str) -> Blocks:
    defused = _defuse(text)
    blocks = blocks_of(defused)
    # A mention in code must not be changed, and Slack does not promise to ignore it there.
    if _MENTION.search(defused) or any(_pings(token) for token, _ in blocks) or not fits(blocks):
        return Blocks([literal(text)], preview(text))
    return Blocks([{"type": "markdown", "text": defused}], preview(text), plain=text)


def _defuse(markdown: str) -> str:
    """Outside code, keep mentions from pinging, and `List<T>` from being taken for HTML."""
    innermost = {
        number: (token.type, span.start) for token, span in blocks_of(markdown) for number in span
    }
    result = []
    numbered = enumerate(lines_of(markdown))
    # Block by block, since a backtick pairs only with another in its own block.
    for (kind, _), lines in groupby(numbered, lambda line: innermost.get(line[0], ("", 0))):
        text = "".join(line for _, line in lines)
        if kind not in ("fence", "code_block"):
            text = _INLINE.sub(lambda found: found["kept"] or found[0] + JOINER, text)
        result.append(text)
    return "".join(result)


def _pings(block: Token) -> bool:
    """Whether it still shows a bare @here, as it may if that is spelled with an entity."""
    texts = [block.content] if block.type == "inline" else block.meta.get("cells", ())
    return any(
        child.type == "text" and re.search(_BARE, child.content)
        for text in texts
        if "@" in text or "&" in text
        for child in _SPANS.parseInline(text)[0].children or ()
    )
