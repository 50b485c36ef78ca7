"""Every kind of content, read with no server."""

import inspect

import pytest
import telegram
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from selfwright_bot.domain.text import mended
from selfwright_bot.platforms.telegram.incoming import Translator
from selfwright_bot.platforms.telegram.reading import Me

ANA = {"id": 5, "is_bot": False, "first_name": "Ана", "last_name": "李"}
DM, GROUP = {"id": 5, "type": "private"}, {"id": -7, "type": "group", "title": "Team"}
ORIGIN = {"type": "channel", "chat": {"id": -9, "title": "أخبار"}, "author_signature": "Bo"}
SPOT = {"latitude": 1.5, "longitude": 2}
GIF = {"file_id": "g", "file_name": "猫 مرحبا.gif"}
PHOTO = [{"file_id": "p", "width": 9, "height": 9}]


def message(chat=DM, **content):
    return {"message_id": 2, "date": 1, "chat": chat, "from": ANA, **content}


def heard(chat=DM, **content):
    return Translator(Me(1, "the_bot"), ["undo"]).messages(mended(message(chat, **content)))


def rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def entity(kind, offset, length, **more):
    return {"type": kind, "offset": offset, "length": length, **more}


PACKING = rich(
    {"type": "heading", "size": 1, "text": "Packing list"},
    paragraph("Missing? ", {"type": "bold", "text": "tent"}),
)
CHECKLIST = {
    "title": "Trip",
    "tasks": [{"id": 1, "text": "tent", "completion_date": 5}, {"id": 2, "text": "map"}],
}
QUIZ = {
    "type": "quiz",
    "question": "Capital?",
    "description": "Of Peru",
    "options": [{"text": "Lima", "voter_count": 2}, {"text": "Quito", "media": {"photo": PHOTO}}],
    "correct_option_ids": [0],
    "explanation": "Since 1535",
}
GIVEAWAY = {"chats": [GROUP], "winners_selection_date": 0, "winner_count": 3}
CELLS = [
    [{"text": "City", "rowspan": 2}, {"text": "a|b"}],
    [{"text": {"type": "code", "text": "7"}}],
    [{"text": "wide", "colspan": 2}, {"text": "end"}],
]
ITEM = {"label": "1.", "has_checkbox": True, "blocks": [paragraph("one"), paragraph("more")]}
KINDS = [
    (PACKING, "# Packing list\n\nMissing? **tent**", []),
    (
        rich({"type": "table", "cells": CELLS, "caption": "Sums"}),
        "| City | a\\|b |\n|---|---|\n|  | `7` |\n| wide |  | end |\nSums",
        [],
    ),
    (rich({"type": "list", "items": [ITEM]}), "1. [ ] one\n  more", []),
    (rich({"type": "blockquote", "blocks": [paragraph("hi")], "credit": "Bo"}), "> hi\n— Bo", []),
    (rich({"type": "details", "summary": "More", "blocks": [paragraph("in")]}), "More\nin", []),
    (rich({"type": "pre", "text": "f()", "language": "py"}), "```py\nf()\n```", []),
    (rich({"type": "map", "location": SPOT}), "Location: latitude 1.5, longitude 2", []),
    (
        rich({"type": "buttons", "buttons": [{"text": "Go", "url": "https://a.b"}]}),
        "Buttons: Go (https://a.b)",
        [],
    ),
    (
        rich(
            {
                "type": "collage",
                "blocks": [{"type": "photo", "photo": PHOTO}],
                "caption": {"text": "Us", "credit": "Bo"},
            }
        ),
        "(file: photo.jpg)\nUs — Bo",
        ["photo.jpg"],
    ),
    (
        rich(
            paragraph(
                {"type": "url", "text": "see", "url": "https://a.b"},
                {"type": "custom_emoji", "custom_emoji_id": "1", "alternative_text": "🙂"},
                {"type": "mathematical_expression", "expression": "x^2"},
                {"type": "anchor", "name": "top"},
            )
        ),
        "see (https://a.b)🙂$x^2$",
        [],
    ),
    ({"checklist": CHECKLIST}, "Checklist: Trip\n- [x] tent\n- [ ] map", []),
    (
        {"poll": QUIZ},
        "Quiz: Capital?\nOf Peru\n- Lima (votes: 2) (correct)\n- Quito\nExplanation: Since 1535",
        ["photo.jpg"],
    ),
    ({"dice": {"emoji": "🎲", "value": 4}}, "Dice: 🎲 shows 4", []),
    (
        {"game": {"title": "Go", "description": "Fun", "photo": PHOTO}},
        "Game: Go\nFun",
        ["photo.jpg"],
    ),
    (
        {"photo": PHOTO, "live_photo": {"file_id": "v", "photo": PHOTO}},
        "",
        ["photo.jpg", "live_photo.mp4"],
    ),
    ({"paid_media": {"paid_media": [{"type": "photo", "photo": PHOTO}]}}, "", ["photo.jpg"]),
    (
        {"animation": GIF, "document": GIF},
        "",
        ["猫 مرحبا.gif"],
    ),
    (
        {"invoice": {"title": "Tea", "currency": "EUR", "total_amount": 250}},
        "Invoice: Tea\nTotal: 250 in the smallest unit of EUR",
        [],
    ),
    (
        {"giveaway": GIVEAWAY | {"prize_description": "A hat"}},
        "Giveaway by Team, drawn on 1970-01-01 00:00 UTC\nPrize: A hat\nWinners: 3",
        [],
    ),
    (
        {"contact": {"first_name": "Bo", "phone_number": "+1", "vcard": "EMAIL:bo@a.b"}},
        "Contact: Bo, +1\nEMAIL:bo@a.b",
        [],
    ),
    (
        {"location": SPOT, "venue": {"title": "Café", "address": "Rua 1", "location": SPOT}},
        "Location: Café, Rua 1, latitude 1.5, longitude 2",
        [],
    ),
    (
        {"users_shared": {"users": [{"user_id": 8, "first_name": "Bo"}]}},
        "Shared user: Bo, telegram:8",
        [],
    ),
    ({"chat_shared": {"chat_id": -8, "title": "Ops"}}, "Shared chat: Ops, telegram:-8", []),
    ({"web_app_data": {"button_text": "Form", "data": "{}"}}, "From the web app Form: {}", []),
    (
        {
            "text": "Sale",
            "link_preview_options": {"url": "https://c.d"},
            "reply_markup": {"inline_keyboard": [[{"text": "Buy", "url": "https://a.b"}]]},
            "a_new_detail": 1,
        },
        "Sale\nLink: https://c.d\nButton: Buy (https://a.b)",
        [],
    ),
    (
        {
            "text": "\ud83d😀 ls Tue x=1",
            "entities": [
                entity("code", 4, 2),
                entity("strikethrough", 7, 3),
                entity("pre", 11, 3, language="py"),
            ],
        },
        "\ufffd😀 `ls` ~~Tue~~ \n```py\nx=1\n```",
        [],
    ),
]


@pytest.mark.parametrize(("content", "text", "files"), KINDS, ids=[each[1][:12] for each in KINDS])
def test_each_kind_reads_the_same_when_sent_forwarded_or_answered(content, text, files):
    [sent] = heard(**content)
    [forwarded] = heard(**content, forward_origin=ORIGIN)
    [reply] = heard(text="this?", reply_to_message=message(**content))
    assert (sent.text, sent.sender.name) == (text, "Ана 李")
    assert forwarded.text == f"Forwarded message from أخبار (Bo):\n{text}".strip()
    assert reply.quote == f"Ана 李: {text or ', '.join(files)}"
    for each in (sent, forwarded, reply):
        assert ([file.name for file in each.attachments], each.unread) == (files, ())


@pytest.mark.parametrize(
    ("content", "text", "unread"),
    [
        ({"story": {"id": 1}}, "", "a story"),
        ({"story": {"id": 1}, "forward_origin": ORIGIN}, "", "a story"),
        ({"text": "nice", "reply_to_story": {}}, "nice", "a story in the message it answers"),
        ({"paid_media": {"paid_media": [{"type": "preview"}]}}, "", "media that must be paid for"),
        ({}, "", "content of an unknown kind"),
        ({"hologram": {}, "caption": "look"}, "look", "content of an unknown kind (hologram)"),
        (rich(paragraph("a"), {"type": "smell"}), "a", "a block of an unknown kind (smell)"),
        ({"photo": [{}], "caption": "look"}, "look", "a damaged part (photo)"),
    ],
)
def test_what_cannot_be_read_is_named(content, text, unread):
    assert [(each.text, each.unread) for each in heard(**content)] == [(text, (unread,))]


def test_a_reply_to_another_chat_or_to_one_task_says_what_it_answers():
    other = {"origin": ORIGIN, "photo": PHOTO}
    [reply] = heard(text="true?", external_reply=other, quote={"text": "It rained"})
    assert (reply.quote, len(reply.attachments)) == ("أخبار (Bo): It rained", 1)
    checklist = message(checklist=CHECKLIST)
    [reply] = heard(text="which?", reply_to_message=checklist, reply_to_checklist_task_id=2)
    assert reply.quote.startswith("Ана 李: map\n")


def test_a_mention_deep_in_a_rich_message_calls_the_bot_unless_it_is_forwarded():
    mention = {"type": "mention", "text": "@The_Bot", "username": "The_Bot"}
    content = rich(paragraph({"type": "bold", "text": mention}, " hi"))
    assert [each.text for each in heard(GROUP, **content)] == ["hi"]
    assert heard(GROUP, **content, forward_origin=ORIGIN) == heard(GROUP, **PACKING) == []


@pytest.mark.parametrize("length", [5, 7])
def test_a_command_that_was_copied_as_code_is_a_command(length):
    [command] = heard(GROUP, text="/undo 7", entities=[entity("code", 0, length)])
    assert command.text == "/undo 7"


SERVICE = {
    *("new_chat_members", "left_chat_member", "new_chat_title", "new_chat_photo", "boost_added"),
    *("delete_chat_photo", "pinned_message", "write_access_allowed", "connected_website"),
    *("chat_background_set", "checklist_tasks_done", "proximity_alert_triggered"),
    *("giveaway_created", "giveaway_completed", "gift_upgrade_sent", "managed_bot_created"),
    "poll_option_deleted",
}
SERVICE_WORDS = (
    *("forum_topic", "video_chat", "chat_created", "migrate", "_payment", "_changed", "owner"),
    *("post_approv", "post_declined", "post_paid", "post_refunded"),
)
FIELDS = set(inspect.signature(telegram.Message).parameters) | {"rich_message", "hologram"}
FIELDS -= {"message_id", "date", "chat", "from_user", "sender_chat", "api_kwargs"}
FIELDS -= {"message_thread_id"}
SERVICE |= {each for each in FIELDS if any(word in each for word in SERVICE_WORDS)}


def test_service_messages_are_silent():
    assert [each for each in SERVICE if heard(**{each: {}})] == []


def nested(value):
    """Each key and each string in a sample."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [each for item in value for each in nested(item)]
    return [value] if isinstance(value, str) else []


words = st.sampled_from(sorted({*nested([each[0] for each in KINDS]), "", "\ud83d"}))
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=8,
)


def damaged(draw, value):
    if draw(st.integers(0, 11)) == 11:
        return draw(any_json)
    if isinstance(value, dict):
        return {key: damaged(draw, each) for key, each in value.items()}
    return [damaged(draw, each) for each in value] if isinstance(value, list) else value


@settings(
    derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
@given(st.data())
@pytest.mark.slow
def test_any_direct_message_yields_words_files_or_a_notice(data):
    sample = data.draw(st.sampled_from([{}, *(each[0] for each in KINDS)]))
    content = {key: damaged(data.draw, each) for key, each in sample.items()}
    if data.draw(st.booleans()):
        content = {"reply_to_message": damaged(data.draw, message(**content))}
    others = st.dictionaries(st.sampled_from(sorted(FIELDS - SERVICE)), any_json, max_size=3)
    [each] = heard(**content | data.draw(others))
    assert each.text or each.attachments or each.unread
    repr(each).encode()
