"""All that a Telegram message can hold, as words and files. What is neither is named as unread."""

from collections.abc import Callable
from typing import Any

from selfwright_bot.base.types import Json
from selfwright_bot.platforms.telegram.reading import (
    PLATFORM,
    Me,
    Reading,
    in_words,
    joined,
    moment,
    name_of,
    spot,
    target,
)
from selfwright_bot.platforms.telegram.rich import rich_message

_FILES = ("photo", "sticker", "voice", "video_note", "document", "audio", "video", "animation")
_UNREADABLE = {"story": "a story", "passport_data": "Telegram Passport data"}
# Fields that only say where a message is, and where it came from.
_ENVELOPE = """
    message_id message_thread_id direct_messages_topic date edit_date chat from sender_chat
    sender_boost_count sender_business_bot sender_tag business_connection_id guest_query_id
    guest_bot_caller_user guest_bot_caller_chat receiver_user ephemeral_message_id origin
    forward_origin forward_date forward_from forward_from_chat forward_from_message_id
    forward_sender_name forward_signature is_topic_message is_automatic_forward reply_to_message
    external_reply quote reply_to_story reply_to_checklist_task_id reply_to_poll_option_id via_bot
    has_protected_content is_from_offline is_paid_post media_group_id author_signature
    paid_star_count text entities caption caption_entities link_preview_options effect_id
    suggested_post_info show_caption_above_media has_media_spoiler reply_markup
"""
# Telegram's own news of a chat, in which nobody says anything. Each is how some fields begin.
_SERVICE = """
    new_chat_ left_chat_ delete_chat_photo chat_owner_ group_chat_created migrate_
    supergroup_chat_created channel_chat_created message_auto_delete_timer_changed pinned_message
    successful_payment refunded_payment gift_upgrade_sent connected_website write_access_allowed
    proximity_alert_triggered boost_added chat_background_set checklist_tasks_done forum_topic_
    general_forum_topic_ direct_message_price_changed paid_message_price_changed giveaway_created
    giveaway_completed managed_bot_created poll_option_deleted suggested_post_approv
    suggested_post_declined suggested_post_paid suggested_post_refunded video_chat_ voice_chat_
    community_chat_
"""
_ENVELOPE_KEYS = frozenset(_ENVELOPE.split())
_SERVICE_PREFIXES = tuple(_SERVICE.split())


def read(message: Json, me: Me | None = None, *, marked: bool = True) -> Reading:
    """Also reads what has some of a message's fields, such as a poll's media."""
    reading = Reading(me)
    lines = []
    for key, entities in (("text", "entities"), ("caption", "caption_entities")):
        with reading.attempt(key):
            lines.append(reading.words(message, key, entities, marked=marked))
    reading.text = joined("\n", *lines, _held(reading, message))
    with reading.attempt("links"):
        reading.text = joined("\n", reading.text, *_links(message, reading.text))
    is_empty = not (reading.text or reading.files or reading.unread or reading.mentions_me)
    # Beside a text or content that we know, a new field is one more detail of it.
    is_known = any(key in _KNOWN for key in message) or "text" in message
    if (is_empty or not is_known) and not is_service(message):
        new = ", ".join([in_words(key) for key in message if key not in _ENVELOPE_KEYS][:3])
        if new or is_empty:
            reading.unread.append(joined(" ", "content of an unknown kind", new and f"({new})"))
    return reading


def is_service(message: Json) -> bool:
    return any(key.startswith(_SERVICE_PREFIXES) for key in message)


def author(origin: Json) -> str:
    """Who first wrote a forwarded message, or one that is answered from another chat."""
    who = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
    signature = origin.get("author_signature")
    name = name_of(who) or origin.get("sender_user_name") or "someone"
    return joined(" ", name, signature and f"({signature})")


def _held(reading: Reading, holder: Json) -> str:
    lines = []
    for key, value in holder.items():
        with reading.attempt(key):
            if key in _FILES:
                reading.attach(key, value)
            if key in _UNREADABLE:
                reading.unread.append(_UNREADABLE[key])
            elif key in _READERS and _FULLER.get(key) not in holder:
                lines.append(_READERS[key](reading, value))
    return joined("\n", *lines)


def _links(message: Json, text: str) -> list[str]:
    preview = message.get("link_preview_options", {}).get("url", "")
    rows = message.get("reply_markup", {}).get("inline_keyboard", ())
    lines = [f"Link: {preview}"] if preview.partition("://")[2].rstrip("/") not in text else []
    buttons = (each for row in rows for each in row if target(each))
    return lines + [f"Button: {each['text']} ({target(each)})" for each in buttons]


def _media(reading: Reading, holder: Json, key: str) -> str:
    if not (media := holder.get(key)):
        return ""
    if not media.keys() & _KNOWN:
        reading.unread.append("media of an unknown kind")
    return _held(reading, media)


def _poll(reading: Reading, poll: Json) -> str:
    right = poll.get("correct_option_ids") or [poll.get("correct_option_id")]
    options = (
        joined(
            " ",
            "-",
            reading.words(option, "text"),
            _media(reading, option, "media"),
            option.get("voter_count") and f"(votes: {option['voter_count']})",
            index in right and "(correct)",
        )
        for index, option in enumerate(poll["options"])
    )
    explanation = joined(
        " ", reading.words(poll, "explanation"), _media(reading, poll, "explanation_media")
    )
    return joined(
        "\n",
        f"{'Quiz' if poll.get('type') == 'quiz' else 'Poll'}: {reading.words(poll, 'question')}",
        reading.words(poll, "description"),
        _media(reading, poll, "media"),
        *options,
        explanation and f"Explanation: {explanation}",
    )


def _tasks(reading: Reading, heading: str, tasks: list[Json]) -> str:
    def line(task: Json) -> str:
        done = any(task.get(key) for key in ("completion_date", "completed_by_user"))
        return f"- [{'x' if done else ' '}] {reading.words(task, 'text')}"

    return "\n".join([heading, *map(line, tasks)])


def _contact(reading: Reading, contact: Json) -> str:
    user = contact.get("user_id") and f"{PLATFORM}:{contact['user_id']}"
    line = joined(", ", name_of(contact), contact["phone_number"], user)
    return joined("\n", f"Contact: {line}", contact.get("vcard"))


def _game(reading: Reading, game: Json) -> str:
    _held(reading, game)
    words = reading.words(game, "text")
    return joined("\n", f"Game: {game['title']}", game.get("description"), words)


def _live_photo(reading: Reading, photo: Json) -> str:
    _held(reading, photo)
    reading.attach("live_photo", photo)
    return ""


def _paid_media(reading: Reading, paid: Json) -> str:
    for each in paid["paid_media"]:
        if each.keys() & _KNOWN:
            _held(reading, each)
        else:
            reading.unread.append("media that must be paid for")
    return ""


def _invoice(reading: Reading, invoice: Json) -> str:
    price = f"Total: {invoice['total_amount']} in the smallest unit of {invoice['currency']}"
    return joined("\n", f"Invoice: {invoice['title']}", invoice.get("description"), price)


def _giveaway(reading: Reading, giveaway: Json) -> str:
    chats = ", ".join(map(name_of, giveaway.get("chats") or [giveaway["chat"]]))
    stars, months = map(giveaway.get, ("prize_star_count", "premium_subscription_month_count"))
    prize = joined(
        ", ",
        giveaway.get("prize_description"),
        stars and f"{stars} Stars",
        months and f"{months} months of Premium",
    )
    winners = ", ".join(map(name_of, giveaway.get("winners", ()))) or giveaway["winner_count"]
    heading = f"Giveaway by {chats}, drawn on {moment(giveaway['winners_selection_date'])}"
    return joined("\n", heading, prize and f"Prize: {prize}", f"Winners: {winners}")


def _shared(reading: Reading, who: Json) -> str:
    _held(reading, who)
    kind = "user" if "user_id" in who else "chat"
    username = who.get("username") and f"@{who['username']}"
    return f"Shared {kind}: " + joined(
        ", ", name_of(who), username, f"{PLATFORM}:{who[kind + '_id']}"
    )


def _gift(reading: Reading, gift: Json) -> str:
    return joined(": ", "A Telegram gift", reading.words(gift, "text", "entities"))


_READERS: dict[str, Callable[[Reading, Any], str]] = {
    "rich_message": lambda reading, it: rich_message(reading, it).strip(),
    "sticker": lambda _, it: str(it.get("emoji", "")),
    "location": lambda _, it: f"Location: {spot(it)}",
    "venue": lambda _, it: f"Location: {it['title']}, {it['address']}, {spot(it['location'])}",
    "link": lambda _, it: f"Link: {it['url']}",
    "dice": lambda _, it: f"Dice: {it['emoji']} shows {it['value']}",
    "web_app_data": lambda _, it: f"From the web app {it['button_text']}: {it['data']}",
    "contact": _contact,
    "poll": _poll,
    "poll_option_added": lambda reading, it: f"New poll option: {reading.words(it, 'option_text')}",
    "checklist": lambda reading, it: _tasks(
        reading, f"Checklist: {reading.words(it, 'title')}", it["tasks"]
    ),
    "checklist_tasks_added": lambda reading, it: _tasks(reading, "New tasks:", it["tasks"]),
    "game": _game,
    "live_photo": _live_photo,
    "paid_media": _paid_media,
    "invoice": _invoice,
    "giveaway": _giveaway,
    "giveaway_winners": _giveaway,
    "users_shared": lambda reading, it: "\n".join(_shared(reading, each) for each in it["users"]),
    "user_shared": _shared,
    "chat_shared": _shared,
    "gift": _gift,
    "unique_gift": _gift,
}
# Telegram repeats the fuller field in the other one, for older bots.
_FULLER = {"location": "venue", "user_shared": "users_shared"}
_KNOWN = {*_FILES, *_UNREADABLE, *_READERS}
