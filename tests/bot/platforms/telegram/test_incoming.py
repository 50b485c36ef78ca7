import asyncio

import pytest

from selfwright_bot.domain.chat import Card, Message, Person, Reply, Tap
from selfwright_bot.platforms.adapter import TryLater, Undeliverable

CARD = Card("c:1", "Install jq", (), "apt jq", "Waiting", open=True)


async def test_a_direct_message_is_the_same_when_delivered_again(api, bot, member):
    room = api.dm(member)
    said = api.say(member, room, "/start abc")
    api.redeliver(said)
    expected = Message(bot.place(room), said.id, Person(member.id, "member"), "/start abc", True)
    assert await bot.heard() == [expected, expected]
    assert await bot.adapter.direct(member.id) == bot.place(room)


async def test_a_group_is_heard_only_when_it_addresses_the_bot(api, bot, member):
    cases = {
        "lunch?": None,
        "@selfwright_bot, hi": "hi",
        "😀 ask @Selfwright_Bot about it": "😀 ask about it",
        "@selfwright_bot_two hi": None,
        "mail me@selfwright_bot": None,
        "/status": "/status",
        "/install@SELFWRIGHT_bot apt jq": "/install apt jq",
        "@selfwright_bot /undo": "/undo",
        "/status@other_bot": None,
        "!status now": "!status now",
        "!!! wow": None,
        "!important read this": None,
        "@selfwright_bot !important read this": "!important read this",
        "/roll": None,
        "/roll@selfwright_bot": "/roll",
        "/usr/bin is full": None,
    }
    room = api.thread()
    for text, expected in cases.items():
        api.say(member, room, text)
        assert [each.text for each in await bot.heard()] == ([expected] if expected else []), text


async def test_only_a_topic_is_a_thread(api, bot, member):
    topic, private = api.thread(), api.topic(api.dm(member))
    general = api.general(topic)
    asked = api.say(member, topic, "a", mention=True)
    first = api.say(member, general, "b", mention=True)
    api.say(member, general, "c", mention=True, reply_to=first)
    api.say(member, private, "d")
    api.say(member, api.basic_group(), "e", mention=True)
    a, b, c, d, e = await bot.heard()
    assert [each.place.thread for each in (a, b, c, d)] == [topic.thread, "", "", private.thread]
    assert (a.reply_to, a.quote, c.reply_to) == ("", "", first.id)
    number = int(topic.id.removeprefix("telegram:-100"))
    assert a.link == f"https://t.me/c/{number}/{topic.thread}/{asked.id}"
    assert (b.link, d.link, e.link) == (f"https://t.me/c/{number}/{first.id}", "", "")


async def test_a_reply_to_the_bot_needs_no_mention(api, bot, member):
    room = api.thread()
    [answer] = await bot.post(room, Reply("It is **42**."))
    api.say(member, room, "why?", reply_to=answer)
    [heard] = await bot.heard()
    assert (heard.reply_to, heard.quote) == (answer.id, "Selfwright: It is 42.")


async def test_hidden_links_places_and_contacts_become_text(api, bot, member):
    room = api.dm(member)
    hidden = {"type": "text_link", "offset": 3, "length": 4, "url": "https://example.com/a"}
    api.post(member, room, text="😀 this one", entities=[hidden])
    api.post(member, room, location={"latitude": 1.5, "longitude": -2.5})
    api.post(member, room, contact={"first_name": "Desk", "phone_number": "+100"})
    assert [each.text for each in await bot.heard()] == [
        "😀 this (https://example.com/a) one",
        "Location: latitude 1.5, longitude -2.5",
        "Contact: Desk, +100",
    ]


async def test_a_forwarded_command_is_not_a_command(api, bot, member):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "stranger"}
    for room in (api.dm(member), api.channel()):
        api.post(member, room, text="/undo", forward_origin=origin)
    assert [each.text for each in await bot.heard()] == ["Forwarded message from stranger:\n/undo"]


async def test_bots_and_service_messages_start_nothing(api, bot, member):
    room = api.dm(member)
    api.say(api.user("other", is_bot=True), api.channel(), "hi", mention=True)
    api.post(member, room, forum_topic_closed={})
    assert await bot.heard() == []


async def test_whoever_hides_behind_a_chat_is_anonymous(api, bot, member):
    room, hidden = api.channel(), api.anonymous_admin()
    api.say(hidden, room, "/status")
    api.post(member, room, text="/status", sender_chat={"id": -5, "type": "channel", "title": "N"})
    [card] = await bot.post(room, CARD)
    await asyncio.to_thread(api.tap, hidden, card, "Approve")
    senders = [each.sender.id for each in [*await bot.heard(), *bot.taps]]
    assert senders == ["telegram:anonymous"] * 3


async def test_every_tap_is_answered(api, bot, member):
    [card] = await bot.post(api.channel(), CARD)
    assert await asyncio.to_thread(api.tap, member, card, "Approve") == "Noted."
    bot.line = "😀" * 300
    assert await asyncio.to_thread(api.tap, member, card, "Reject") == "😀" * 99 + "…"
    assert "nothing" in await asyncio.to_thread(api.answer, api.press(member, card, "other:c"))
    person = Person(member.id, "member")
    assert bot.taps == [Tap(person, "c:1", True), Tap(person, "c:1", False)]


async def test_a_tap_too_old_to_answer_counts_once(api, bot, member):
    [card] = await bot.post(api.channel(), CARD)
    del api.answers[api.press(member, card, "approve:c:1")]
    await bot.heard()
    assert len(bot.taps) == 1


async def test_a_reason_is_a_reply_to_the_card(api, bot, member):
    [card] = await bot.post(api.channel(), CARD)
    api.tap(member, card, "Reject", "too risky")
    [heard] = await bot.heard()
    assert (heard.text, heard.reply_to) == ("/reject too risky", card.id)


async def test_each_kind_of_file_arrives_with_a_name(api, bot, member):
    room, size = api.dm(member), {"width": 1, "height": 1}
    api.photo(member, room, b"large")
    api.voice(member, room, b"ogg")
    api.say(member, room, "", files=[("../notes.md", b"notes")])
    api.post(member, room, audio=api.file(b"song", duration=1, mime_type="audio/mpeg"))
    api.post(member, room, video=api.file(b"film", duration=1, mime_type="video/mp4", **size))
    still = {"type": "regular", "is_animated": False, "is_video": False}
    api.post(member, room, sticker=api.file(b"webp", **still, **size))
    files = [file for each in await bot.heard() for file in each.attachments]
    assert {file.name: await bot.adapter.download(file) for file in files} == {
        "photo.jpg": b"large",
        "voice.ogg": b"ogg",
        "../notes.md": b"notes",
        "audio.mp3": b"song",
        "video.mp4": b"film",
        "sticker.webp": b"webp",
    }


async def test_a_question_under_a_photo_brings_the_photo(api, bot, member):
    room = api.channel()
    api.say(member, room, "what is it?", mention=True, reply_to=api.photo(member, room, b"cat"))
    [heard] = await bot.heard()
    assert heard.quote == "member: photo.jpg"
    assert await bot.adapter.download(heard.attachments[0]) == b"cat"


@pytest.mark.parametrize("captioned", [0, 2, None])
async def test_one_mention_brings_a_whole_album(api, bot, member, captioned):
    room = api.channel()
    sent = [
        api.photo(member, room, b"x", mention=index == captioned, media_group_id="9")
        for index in range(3)
    ]
    expected = [] if captioned is None else [(each.id, True) for each in sent]
    assert sorted((each.id, each.more_coming) for each in await bot.heard()) == expected


async def test_a_caption_arrives_whatever_happens_to_its_file(api, bot, member):
    api.photo(member, api.dm(member), b"cat", "look")
    api.big_file(member, api.dm(member), "unpack")
    photo, big = await bot.heard()
    assert (photo.text, big.text) == ("look", "unpack")
    api.fail("download")
    with pytest.raises(TryLater):
        await bot.adapter.download(photo.attachments[0])
    assert await bot.adapter.download(photo.attachments[0]) == b"cat"
    with pytest.raises(Undeliverable, match="20 MB"):
        await bot.adapter.download(big.attachments[0])


async def test_a_migration_is_noticed_from_its_messages_and_from_a_send(api, bot):
    old = api.basic_group()
    new = api.migrate(old)
    assert await bot.heard() == []
    assert bot.moves == [(bot.place(old), bot.place(new))] * 2
    with pytest.raises(TryLater):
        await bot.post(old, Reply("hi"))
    assert bot.moves == [(bot.place(old), bot.place(new))] * 3


async def test_half_a_surrogate_pair_does_not_cost_the_message(api, bot, member):
    api.post(member, api.dm(member), text="cut \ud83d here")
    assert [message.text for message in await bot.heard()] == ["cut \ufffd here"]
