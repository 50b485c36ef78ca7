"""One Slack message's worth of a post, and the ways in which text is kept from pinging."""

import re
from dataclasses import dataclass

from selfwright_bot.base.types import Json
from selfwright_bot.domain.text import clip
from selfwright_bot.platforms.slack.markup import escaped

JOINER = "\u2060"  # Invisible. After "<" or "@", it keeps Slack from reading markup there.
NO_PINGS: Json = {"parse": "none", "link_names": False}
BROADCAST = r"@(?=(?i:here|channel|everyone|group)(?![^\W_]))"
CONTEXT_LIMIT = 1500  # Slack allows 3,000, and may count a character as two.


@dataclass(frozen=True)
class Blocks:
    blocks: list[Json]
    preview: str  # For notifications and screen readers.
    plain: str = ""  # What to send if Slack refuses the blocks.
    # If it is the end of a reply that is still being written: the id of whoever waits for it.
    growing_for: str = ""

    @property
    def markdown(self) -> str:
        """All of it, if it is Markdown. Only that can be streamed."""
        return str(self.blocks[0]["text"]) if self.blocks[0]["type"] == "markdown" else ""


@dataclass(frozen=True)
class Upload:
    name: str
    source: str | bytes  # A path, or the content.
    comment: str = ""


Part = Blocks | Upload


def inert(text: str) -> str:
    """For the fields that Slack reads as its own markup: escaped, and with no @here that pings."""
    return re.sub(BROADCAST, "@" + JOINER, escaped(text))


def preview(text: str) -> str:
    return inert(clip(text.strip(), 300))


def plain_text(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def small_print(*texts: str) -> Json:
    """Markdown has no way to make this block, so a model's reply can't pass for it."""
    return {"type": "context", "elements": [plain_text(text) for text in texts]}


def literal(text: str, kind: str = "rich_text_section") -> Json:
    """Slack reads no markup, mention or link in a text element."""
    return rich_text([{"type": "text", "text": text}], kind)


def rich_text(elements: list[Json], kind: str = "rich_text_section") -> Json:
    return {"type": "rich_text", "elements": [{"type": kind, "elements": elements}]}
