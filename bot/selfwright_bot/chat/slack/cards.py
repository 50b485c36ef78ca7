"""Cards, and the form that asks why one is rejected."""

import re
import unicodedata

from selfwright_bot.chat.events import Card
from selfwright_bot.chat.slack.api import Json
from selfwright_bot.chat.slack.parts import (
    CONTEXT_LIMIT,
    Blocks,
    Part,
    Upload,
    clip,
    literal,
    plain_text,
    preview,
    rich_text,
    size,
    small_print,
)
from selfwright_bot.chat.slack.splitting import split_plain

# Together with the link and the longest status, these stay under Slack's 13,000 for a message.
TITLE_LIMIT, LABEL_LIMIT, VALUE_LIMIT, FACTS_LIMIT = 150, 60, 600, 3500
DETAILS_LIMIT, DETAILS_LINES = 2500, 30
STATUS_LIMIT = 5000  # 500 characters, each of them spelled out.

# Letters, marks and symbols that draw nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


def render_card(card: Card) -> list[Part]:
    title, details = _one_line(card.title), visible(card.details)
    facts = [(_one_line(label), _one_line(value)) for label, value in card.facts]
    linked = re.fullmatch(r"https?://[!-~]{1,900}", card.link)
    if card.link and not linked:
        facts.append(("Link", _one_line(card.link)))

    short_title, short_facts = clip(title, TITLE_LIMIT), _first_facts(facts)
    short_details = _first_lines(details)
    blocks: list[Json] = [{"type": "header", "text": plain_text(short_title.strip() or "Request")}]
    if short_facts:
        blocks.append(_facts_block(short_facts))
    if short_details.strip():
        blocks.append(literal(short_details, "rich_text_preformatted"))

    parts: list[Part] = []
    if (short_title, short_facts, short_details) != (title, facts, details):
        name = f"request-{re.sub(r'[^A-Za-z0-9_-]', '_', card.id)}.txt"
        lines = [title, "", *(f"{label}: {value}" for label, value in facts), "", details]
        parts.append(Upload(name, "\n".join(lines).encode()))
        note = f"This is only the beginning. All of it is in {name}, above."
        blocks.append(rich_text([_bold(note)]))
    if linked:
        blocks.append(rich_text([{"type": "link", "url": card.link, "text": "Open the request"}]))
    if status := clip(visible(card.status), STATUS_LIMIT).strip():
        blocks.append(small_print(*split_plain(status, CONTEXT_LIMIT)))
    if card.open:
        buttons = [_button("Approve", "primary", card), _button("Reject", "danger", card)]
        blocks.append({"type": "actions", "elements": buttons})
    return [*parts, Blocks(blocks, preview(title.strip() or "Request"))]


def reason_form(metadata: str) -> Json:
    field = {"type": "plain_text_input", "action_id": "reason", "multiline": True}
    return {
        "type": "modal",
        "callback_id": "reason",
        "private_metadata": metadata,
        "title": plain_text("Reject this request"),
        "submit": plain_text("Reject"),
        "close": plain_text("Cancel"),
        "blocks": [
            {
                "type": "input",
                "block_id": "reason",
                "optional": True,
                "label": plain_text("Reason"),
                "hint": plain_text("The agent is told this."),
                "element": field,
            }
        ],
    }


def visible(text: str) -> str:
    """Spell out what would hide text or reorder it."""

    def shown(before: str, character: str) -> str:
        # One selector after a symbol is how an emoji is written.
        emoji = character == "\ufe0f" and unicodedata.category(before) == "So"
        hidden = not character.isprintable() or _BLANK.match(character)
        if hidden and not emoji and character not in "\n\t":
            return f"⟨U+{ord(character):04X}⟩"
        return character

    return "".join(map(shown, " " + text, text))


def _one_line(text: str) -> str:
    return visible(text).replace("\n", " ⏎ ")


def _first_facts(facts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    kept, room = [], FACTS_LIMIT
    for label, value in facts:
        fact = clip(label, LABEL_LIMIT), clip(value, VALUE_LIMIT)
        room -= size(": \n".join(fact))
        if room < 0:
            break
        kept.append(fact)
    return kept


def _first_lines(details: str) -> str:
    lines = details.split("\n")
    if len(lines) <= DETAILS_LINES and size(details) <= DETAILS_LIMIT:
        return details
    # The file has it all, so a taste is enough, and the buttons stay on the screen.
    return clip("\n".join([*lines[: DETAILS_LINES // 3], "…"]), DETAILS_LIMIT // 3)


def _facts_block(facts: list[tuple[str, str]]) -> Json:
    sections = [
        {
            "type": "rich_text_section",
            "elements": [_bold(f"{label}:"), {"type": "text", "text": f" {value}"}],
        }
        for label, value in facts
    ]
    return {"type": "rich_text", "elements": sections}


def _bold(text: str) -> Json:
    return {"type": "text", "text": text, "style": {"bold": True}}


def _button(label: str, style: str, card: Card) -> Json:
    return {
        "type": "button",
        "text": plain_text(label),
        "style": style,
        "action_id": label.lower(),
        "value": card.id,
    }
