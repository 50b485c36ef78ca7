"""Pastes, forwards and edits, and updates that go wrong."""

import pytest

from selfwright_bot.domain.chat import Card


def flags(messages):
    return [(each.more_coming, each.continues) for each in messages]


@pytest.mark.parametrize("where", ["start", "end"])
async def test_one_mention_brings_a_whole_paste_in_order(api, bot, member, where):
    room, text = api.channel(), "x" * 9000 + (" @selfwright_bot" if where == "end" else "")
    sent = api.paste(member, room, text, mention=where == "start", pause=0)
    api.say(member, room, "lunch?")
    heard = await bot.heard()
    assert [each.id for each in heard] == [each.id for each in sent]
    assert flags(heard) == [(True, False), (True, True), (False, True)]


@pytest.mark.parametrize(
    ("before", "text", "continues"),
    [(4090, "/undo", True), (2100, "/undo " + "and so on " * 20, True), (2100, "/status", False)],
)
async def test_a_command_after_a_long_text_is_its_rest_if_it_may_be(
    api, bot, member, before, text, continues
):
    for each in ("x" * before, text):
        api.say(member, api.dm(member), each)
    assert (await bot.heard())[1].continues == continues


async def test_only_the_same_sender_continues_and_only_at_once(api, bot, member):
    room = api.channel()
    api.post(member, room, text="/status " + "x" * 4000, date=100)
    api.post(api.user("other"), room, text="not mine", date=100)
    api.post(member, room, text="later", date=110)
    assert len(await bot.heard()) == 1


async def test_a_short_message_waits_for_nothing_and_its_forwards_follow(api, bot, member):
    room = api.channel()
    api.say(member, room, "true?", mention=True)
    api.forward(member, room, "one")
    api.forward(member, room, "two")
    api.say(member, room, "lunch?")
    assert flags(await bot.heard()) == [(False, False), (True, True), (True, True)]


async def test_a_comment_after_a_forward_brings_it(api, bot, member):
    room = api.channel()
    sent = [api.forward(member, room, "one"), api.say(member, room, "true?", mention=True)]
    assert [each.id for each in await bot.heard()] == [each.id for each in sent]


async def test_an_edit_keeps_its_id_and_may_gain_or_lose_the_mention(api, bot, member):
    said = api.say(member, api.channel(), "Tuesday")
    api.edit(said, "Wednesday")
    api.edit(said, "Thursday", mention=True)
    api.edit(said, "Friday")
    heard = await bot.heard()
    assert [(each.id, each.text) for each in heard] == [(said.id, "Thursday"), (said.id, "Friday")]
    assert len({"", *(each.edit for each in heard)}) == 3


async def test_a_moving_location_and_a_reaction_change_nothing(api, bot, member):
    room, spot = api.dm(member), {"latitude": 1, "longitude": 2, "live_period": 900}
    api.edit(api.post(member, room, location=spot), location=spot | {"latitude": 3})
    api.edit(api.post(member, room, text="long ago", date=1))
    file = api.file(b"a")
    api.edit(api.post(member, room, document=file), document=file | {"file_id": "renewed"})
    _, _, sent, reacted = await bot.heard()
    assert reacted.edit and reacted.attachments == sent.attachments


@pytest.mark.parametrize("faults", [1, 1000])
async def test_a_fault_in_the_bot_is_tried_again_once_and_then_told(api, bot, member, faults):
    room, bot.faults["bad"] = api.dm(member), faults
    api.say(member, room, "bad")
    api.say(member, room, "good")
    assert [each.text for each in await bot.heard()] == ["bad", "good"][faults > 1 :]
    assert ["could not take in" in each.text for each in api.shown(room)] == [True] * (faults > 1)


async def test_no_malformed_update_blocks_the_next(api, bot, member, caplog):
    room, deep = api.dm(member), "x"
    for _ in range(600):
        deep = [deep]
    for update in ({"message": 7}, {"edited_message": {"chat": []}}, {"callback_query": {"id": 1}}):
        api.push(**update)
    api.post(member, room, text="who?", **{"from": {}})
    api.post(member, room, rich_message={"blocks": deep})
    api.say(member, room, "hello")
    assert [each.text for each in await bot.heard()] == ["hello"]
    assert len(api.shown(room)) == 2
    assert caplog.text.count("Skipped Telegram update") == 4


async def test_a_tap_that_keeps_failing_is_answered(api, bot, member):
    [card] = await bot.post(api.channel(), Card("c:1", "Add", (), "", "Waiting", open=True))
    bot.tap = lambda tap: 1 / 0
    query = api.press(member, card, "approve:c:1")
    await bot.heard()
    assert "went wrong" in api.answers[query]


async def test_a_broadcast_channel_is_answered_only_if_it_names_the_bot(api, bot):
    quiet, asking = api.broadcast("Good morning"), api.broadcast("/here@selfwright_bot")
    assert (await bot.heard(), api.shown(quiet)) == ([], [])
    assert "Make a group" in api.shown(asking)[0].text
