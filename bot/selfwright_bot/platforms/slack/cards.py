"""Cards, and the forms that ask for words with a tap."""

import re

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Card, Choice
from selfwright_bot.domain.text import clip, in_full, one_line, units, visible
from selfwright_bot.platforms.slack.parts import (
    CONTEXT_LIMIT,
    Blocks,
    Part,
    Upload,
    literal,
    plain_text,
    preview,
    rich_text,
    small_print,
)
from selfwright_bot.platforms.slack.splitting import split_plain

# Together with the link and the longest status, these stay under Slack's 13,000 for a message.
TITLE_LIMIT, LABEL_LIMIT, VALUE_LIMIT, FACTS_LIMIT = 150, 60, 600, 3500
DETAILS_LIMIT, DETAILS_LINES = 2500, 30
AFTERWARDS_LIMIT = 800
STATUS_LIMIT = 5000  # 500 characters, each of them spelled out.
ENTER = "Enter in a form"
_FORM_TITLE_LIMIT = 24
_ROLES = ("approve", "primary"), ("reject", "danger")


def render_card(card: Card) -> list[Part]:
    # One character past the limit is enough to show that they don't fit.
    title, details = one_line(card.title), visible(card.details[: DETAILS_LIMIT + 1])
    facts = [(one_line(label), one_line(value)) for label, value in card.facts]
    linked = re.fullmatch(r"https?://[!-~]{1,900}", card.link)
    if card.link and not linked:
        facts.append(("Link", one_line(card.link)))

    short_title, short_facts = clip(title, TITLE_LIMIT), _first_facts(facts)
    short_details = _first_lines(details)
    blocks: list[Json] = [{"type": "header", "text": plain_text(short_title.strip() or "Request")}]
    if short_facts:
        blocks.append(_facts_block(short_facts))
    if short_details.strip():
        blocks.append(literal(short_details, "rich_text_preformatted"))

    parts: list[Part] = []
    if (short_title, short_facts, short_details) != (title, facts, details):
        name, content = in_full(card)
        parts.append(Upload(name, content))
        note = f"This is only the beginning. All of it is in {name}, above."
        blocks.append(rich_text([_bold(note)]))
    elif card.diff:  # Slack colours it only as a file.
        parts.append(Upload(*in_full(card)))
    afterwards, below = visible(card.afterwards), list[Part]()
    if units(afterwards) > AFTERWARDS_LIMIT:
        below.append(Upload("after-approval.txt", afterwards.encode()))
        afterwards = clip(afterwards, AFTERWARDS_LIMIT) + "\nAll of it is in the file below."
    if afterwards:
        blocks.append(literal(afterwards, "rich_text_preformatted"))
    if linked:
        blocks.append(_link_block(card.link))
    if status := clip(visible(card.status[: STATUS_LIMIT + 1]), STATUS_LIMIT).strip():
        blocks.append(small_print(*split_plain(status, CONTEXT_LIMIT)))
    if card.open:
        buttons = [
            _button(card, label, *role) for label, role in zip(card.buttons, _ROLES, strict=False)
        ]
        if card.secrets:
            buttons.append(_button(card, ENTER, "secrets", "primary"))
        buttons += [_choice(card, each) for each in card.choices]
        blocks.append({"type": "actions", "elements": buttons})
    return [*parts, Blocks(blocks, preview(title.strip() or "Request")), *below]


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
                "hint": plain_text("It shows on the card. An agent that asked is told it too."),
                "element": field,
            }
        ],
    }


def choice_form(metadata: str, choice: Choice) -> Json:
    field = {"type": "plain_text_input", "action_id": "reason", "multiline": True}
    return reason_form(metadata) | {
        "title": plain_text(clip(choice.label, _FORM_TITLE_LIMIT)),
        "submit": plain_text("Send"),
        "blocks": [
            {
                "type": "input",
                "block_id": "reason",
                "label": plain_text(choice.asks),
                "element": field,
            }
        ],
    }


def _link_block(url: str) -> Json:
    """Slack fills in the channel's name, which we would need a further scope to read."""
    elements: list[Json] = [{"type": "link", "url": url, "text": "See where it was asked for"}]
    if channel := re.search(r"/archives/(C[A-Z0-9]+)/", url):
        elements += [
            {"type": "text", "text": " in "},
            {"type": "channel", "channel_id": channel[1]},
        ]
    return rich_text(elements)


def _first_facts(facts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    kept, room = [], FACTS_LIMIT
    for label, value in facts:
        fact = clip(label, LABEL_LIMIT), clip(value, VALUE_LIMIT)
        room -= units(": \n".join(fact))
        if room < 0:
            break
        kept.append(fact)
    return kept


def _first_lines(details: str) -> str:
    lines = details.split("\n")
    if len(lines) <= DETAILS_LINES and units(details) <= DETAILS_LIMIT:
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


def _button(card: Card, label: str, action: str, style: str) -> Json:
    return {
        "type": "button",
        "text": plain_text(label),
        "style": style,
        "action_id": action,
        "value": card.id,
    }


def _choice(card: Card, choice: Choice) -> Json:
    """All that the tap needs comes back with it, also after a restart."""
    return {
        "type": "button",
        "text": plain_text(choice.label),
        "action_id": f"choice:{choice.name}" + f":{choice.asks}" * bool(choice.asks),
        "value": card.id,
    }
