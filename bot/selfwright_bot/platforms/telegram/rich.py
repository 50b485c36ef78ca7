"""A rich message, which has blocks in place of a text, as Markdown."""

from typing import Any

from selfwright_bot.base.types import Json
from selfwright_bot.platforms.telegram.reading import (
    PLATFORM,
    Reading,
    fence,
    in_words,
    joined,
    moment,
    spot,
    target,
)

_DEEPEST = 40  # Each level copies the text within it. Telegram's own limit is lower.
_WIDEST = 64  # The columns in which merged cells are followed.
_MARKS = {"bold": "**", "italic": "*", "strikethrough": "~~"}
_FILES = ("animation", "audio", "document", "photo", "video", "voice_note")
_HIDDEN = ("url", "email_address", "phone_number", "bank_card_number")


def rich_message(reading: Reading, message: Json) -> str:
    return _blocks(reading, message["blocks"], 0)


def _blocks(reading: Reading, blocks: list[Json], depth: int, separator: str = "\n\n") -> str:
    if _too_deep(reading, depth):
        return ""
    read = []
    for block in blocks:
        with reading.attempt("block"):
            body = _block(reading, block, depth + 1)
            caption, credit = (_text(reading, block.get(key)) for key in ("caption", "credit"))
            read.append(joined("\n", body, caption, credit and f"— {credit}"))
    return joined(separator, *read)


def _block(reading: Reading, block: Json, depth: int) -> str:
    words = joined(
        "\n",
        _text(reading, block.get("summary")),
        _text(reading, block.get("text")),
        _blocks(reading, block.get("blocks") or [], depth),
    )
    match kind := block.get("type"):
        case "heading":
            return "#" * min(block.get("size", 1), 6) + f" {words}"
        case "pre":
            return f"{fence(words)}{block.get('language', '')}\n{words}\n{fence(words)}"
        case "blockquote" | "expandable_blockquote" | "pullquote":
            return "> " + words.replace("\n", "\n> ")
        case "list":
            return "\n".join(_item(reading, item, depth) for item in block["items"])
        case "table":
            return _table(reading, block["cells"])
        case "mathematical_expression":
            return f"$${block['expression']}$$"
        case "map":
            return f"Location: {spot(block['location'])}"
        case "buttons":
            return "Buttons: " + ", ".join(_button(reading, each, 0) for each in block["buttons"])
        case "divider":
            return "---"
        case str() if kind in _FILES:
            return f"(file: {reading.attach(kind, block[kind])})"
    if kind != "anchor" and not block.keys() & {"text", "blocks"}:
        reading.unread.append(f"a block of an unknown kind ({in_words(kind)})")
    return words


def _item(reading: Reading, item: Json, depth: int) -> str:
    box = item.get("has_checkbox") and ("[x]" if item.get("is_checked") else "[ ]")
    body = _blocks(reading, item["blocks"], depth, "\n").replace("\n", "\n  ")
    return joined(" ", item.get("label") or "-", box, body)


def _table(reading: Reading, rows: list[list[Json]]) -> str:
    """A merged cell leaves empty ones, so that the others stay in their columns."""
    lines = []
    taken_until: dict[int, int] = {}  # For a column, the first row in which it is free again.
    for number, row in enumerate(rows):
        cells: list[str] = []
        for cell in row:
            while taken_until.get(len(cells), 0) > number:
                cells.append("")
            for column in range(len(cells), min(len(cells) + cell.get("colspan", 1), _WIDEST)):
                taken_until[column] = number + cell.get("rowspan", 1)
            cells.append(_text(reading, cell.get("text")).replace("|", "\\|").replace("\n", "<br>"))
        lines.append("| " + " | ".join(cells) + " |")
        if not number:
            lines.append("|" + "---|" * len(cells))
    return "\n".join(lines)


def _text(reading: Reading, text: Any, depth: int = 0) -> str:
    if text is None or _too_deep(reading, depth):
        return ""
    if isinstance(text, list):
        return "".join(_text(reading, each, depth + 1) for each in text)
    if not isinstance(text, dict):
        return str(text)
    words = _text(reading, text.get("text"), depth + 1)
    match kind := text.get("type"):
        case "mention" | "text_mention":
            if reading.calls_me(text.get("username") or words, user := text.get("user")):
                return ""
            return f"{words} ({PLATFORM}:{user['id']})" if user else words
        case "code":
            return fence(words, 1) + words + fence(words, 1)
        case "custom_emoji":
            return str(text["alternative_text"])
        case "mathematical_expression":
            return f"${text['expression']}$"
        case "subscript" | "superscript":
            return f"{'_' if kind == 'subscript' else '^'}({words})"
        case "date_time":
            return f"{words} ({moment(text['unix_time'])})"
        case "reference" | "reference_link":
            return f"{words} (note {text.get('name') or text.get('reference_name')})"
        case "button":
            return _button(reading, text["button"], depth + 1)
        case str() if kind in _HIDDEN:
            return words if text.get(kind) in (None, words) else f"{words} ({text[kind]})"
        case str() if kind in _MARKS:
            return words and _MARKS[kind] + words + _MARKS[kind]
    if kind != "anchor" and "text" not in text:
        reading.unread.append(f"text of an unknown kind ({in_words(kind)})")
    credit = _text(reading, text.get("credit"), depth + 1)  # A caption has one.
    return joined(" — ", words, credit)


def _button(reading: Reading, button: Json, depth: int) -> str:
    return joined(
        " ", _text(reading, button["text"], depth), target(button) and f"({target(button)})"
    )


def _too_deep(reading: Reading, depth: int) -> bool:
    if depth > _DEEPEST:
        reading.unread.append("text that is nested too deeply")
    return depth > _DEEPEST
