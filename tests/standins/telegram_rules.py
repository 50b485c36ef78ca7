"""The Bot API's documented rules for a message, written apart from the adapter that obeys them."""

import math
import re
import time

EMPHASIS = {"bold", "italic", "underline", "strikethrough", "spoiler"}
QUOTES = {"blockquote", "expandable_blockquote"}
FIXED = {"code", "pre"}
EXCLUSIVE = FIXED | {"text_link", "text_mention", "mention", "url"}
URL = re.compile(r"https?://(?:[\w-]+\.)+[a-z]{2,}(?::\d+)?(?:[/?#][^\s<>]*)?")
MENTION = re.compile(r"(?<!\w)@[A-Za-z0-9_]{2,32}(?!\w)")
COMMAND = re.compile(r"(?<![\w/<>])/[A-Za-z0-9_]{1,64}(?:@[A-Za-z0-9_]{3,32})?+(?![\w/<>])")


class ApiError(Exception):
    """`fault` is false where the bot broke no rule, as when it was removed from a chat."""

    def __init__(self, code, description, fault=True, **parameters):
        self.code, self.description, self.fault = code, description, fault
        self.parameters = parameters


def bad_request(description, fault=True, **parameters):
    return ApiError(400, f"Bad Request: {description}", fault, **parameters)


def too_many_requests(seconds, fault=True):
    return ApiError(429, f"Too Many Requests: retry after {seconds}", fault, retry_after=seconds)


class Bucket:
    def __init__(self, burst, per_second):
        self.burst, self.per_second = burst, per_second
        self.left, self.at = burst, time.monotonic()

    def take(self):
        now = time.monotonic()
        self.left, self.at = min(self.burst, self.left + (now - self.at) * self.per_second), now
        if self.left < 1:
            raise too_many_requests(math.ceil((1 - self.left) / self.per_second))
        self.left -= 1


def units(text):
    return len(text.encode("utf-16-le")) // 2


def covered(text, entity):
    start = 2 * entity["offset"]
    return text.encode("utf-16-le")[start : start + 2 * entity["length"]].decode("utf-16-le")


def entity_at(text, match, kind):
    return {"type": kind, "offset": units(text[: match.start()]), "length": units(match[0])}


def overlap(one, other):
    start = max(one["offset"], other["offset"])
    return start < min(one["offset"] + one["length"], other["offset"] + other["length"])


def detected(text, given=()):
    """The entities that Telegram adds by itself, wherever no code or link is in the way."""
    taken = [each for each in given if each["type"] in EXCLUSIVE]
    found = []
    for kind, pattern in (("url", URL), ("bot_command", COMMAND), ("mention", MENTION)):
        for match in pattern.finditer(text):
            entity = entity_at(text, match, kind)
            if not any(overlap(entity, other) for other in taken + found):
                found.append(entity)
    return found


def pings(text, entities):
    every = [*entities, *detected(text, entities)]
    return [
        each.get("url") or covered(text, each)
        for each in every
        if each["type"] in ("mention", "text_mention") or each.get("url", "").startswith("tg://")
    ]


def commands(text, entities):
    """What a tap sends, for each command that Telegram makes a link of: never its arguments."""
    found = detected(text, entities)
    return [covered(text, each) for each in found if each["type"] == "bot_command"]


def links(text, entities):
    every = [*entities, *detected(text, entities)]
    found = [each for each in every if each["type"] in ("url", "text_link")]
    found.sort(key=lambda each: each["offset"])
    return [each.get("url") or covered(text, each) for each in found]


def check_text(text, entities, caption=False):
    """Where Telegram would silently drop or mend an entity, this refuses."""
    if not caption and not text.strip():
        raise bad_request("message text is empty")
    if units(text) > (1024 if caption else 4096):
        raise bad_request("message caption is too long" if caption else "message is too long")
    if len(entities) > 100:
        raise bad_request("ENTITIES_TOO_LONG")
    for index, entity in enumerate(entities):
        _check_entity(text, entity)
        for other in entities[:index]:
            kinds = (entity["type"], other["type"])
            clash = (
                set(kinds) <= EXCLUSIVE
                or set(kinds) <= QUOTES
                or (FIXED & set(kinds) and EMPHASIS & set(kinds))
            )
            if clash and overlap(entity, other):
                raise bad_request(f"can't parse entities: {kinds[0]} overlaps {kinds[1]}")


def _check_entity(text, entity):
    if entity["type"] not in EMPHASIS | QUOTES | EXCLUSIVE:
        raise bad_request("can't parse MessageEntity: Unsupported type specified")
    if not 0 <= entity["offset"] < entity["offset"] + entity["length"] <= units(text):
        raise bad_request("can't parse entities: entity ends after the end of the text")
    try:
        covered(text, entity)
    except UnicodeDecodeError:
        raise bad_request("can't parse entities: entity splits a UTF-16 symbol") from None
    if entity["type"] == "text_link" and not re.match(r"https?://\S+\.|tg://", entity["url"], re.I):
        raise bad_request(f"entity URL '{entity['url']}' is invalid: Wrong HTTP URL")


def check_buttons(markup):
    """Returns each button's data by its label."""
    rows = (markup or {}).get("inline_keyboard", [])
    buttons = {each["text"]: each.get("callback_data", "") for row in rows for each in row}
    if not all(1 <= len(data.encode()) <= 64 for data in buttons.values()):
        raise bad_request("BUTTON_DATA_INVALID")
    return buttons


def colours(markup):
    rows = (markup or {}).get("inline_keyboard", [])
    found = {each["text"]: each["style"] for row in rows for each in row if "style" in each}
    if not set(found.values()) <= {"danger", "success", "primary"}:
        raise bad_request("can't parse inline keyboard button: Invalid button style specified")
    return found


def check_file(content, photo):
    if not content:
        raise bad_request("file must be non-empty")
    if len(content) > 50 * 2**20:
        raise ApiError(413, "Request Entity Too Large")
    if not photo:
        return
    if len(content) > 10 * 2**20:
        raise bad_request("file is too big for a photo")
    if content.startswith(b"\x89PNG"):
        width, height = int.from_bytes(content[16:20]), int.from_bytes(content[20:24])
        if width + height > 10000 or max(width, height) > 20 * min(width, height):
            raise bad_request("PHOTO_INVALID_DIMENSIONS", fault=False)
    elif not content.startswith(b"\xff\xd8\xff"):
        raise bad_request("IMAGE_PROCESS_FAILED")


def check_commands(commands):
    if len(commands) > 100 or not all(re.fullmatch(r"[a-z0-9_]{1,32}", name) for name in commands):
        raise bad_request("BOT_COMMAND_INVALID")
    if not all(1 <= len(description) <= 256 for description in commands.values()):
        raise bad_request("BOT_COMMAND_DESCRIPTION_INVALID")
