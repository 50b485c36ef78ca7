import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from selfwright_bot.domain.chat import Card, File, Notice, Place, Reply
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.telegram import adapter, client, outgoing
from tests.standins import telegram_rules
from tests.standins.slow_line import SlowLine
from tests.standins.telegram_rules import Bucket, commands, covered
from tests.support.fast_clock import run_fast

CARD = Card("c1", "Install jq", (("Asked by", "@member"),), "apt jq", "Waiting", open=True)


def png(width, height):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + width.to_bytes(4) + height.to_bytes(4)


async def test_markdown_arrives_as_entities_with_no_preview(api, bot, member):
    markdown = "😀 **bold** *it* `x` [site](https://example.com)\n\n> said\n\n```py\nf(**kw)\n```"
    [shown] = await bot.post(api.dm(member), Reply(markdown))
    posted = api.posted(shown)
    assert {each["type"]: covered(shown.text, each) for each in posted.entities} == {
        "bold": "bold",
        "italic": "it",
        "code": "x",
        "text_link": "site",
        "blockquote": "said",
        "pre": "f(**kw)",
    }
    assert (shown.links, posted.preview) == (["https://example.com"], False)


@pytest.mark.parametrize("refused", [0, 1])
async def test_nothing_is_dropped_and_nobody_pinged_styled_or_plain(api, bot, member, refused):
    odd = "https://example.com/a?team_id=7 <someone@example.com> List<T> 2*3 < 7"
    more = "**@admin** [you](tg://user?id=1) [doc](https://example.org/@me) `open"
    api.fail("formatting", refused)
    [shown] = await bot.post(api.dm(member), Reply(f"{odd} {more}"))
    assert shown.text.startswith(odd) and shown.text.endswith("`open")
    assert bool(api.posted(shown).entities) != refused
    assert shown.links[1].replace("%40", "@").startswith("https://example.org/@me")
    assert (shown.pings, api.refusals) == ([], [])


async def test_only_the_first_part_in_a_group_replies_and_only_if_it_can(api, bot, member):
    room, dm = api.channel(), api.dm(member)
    asked = api.say(member, room, "hi", mention=True)
    await bot.post(room, Reply("word " * 1000, answering=asked.id))
    shown = await bot.post(room, Reply("late", answering="999"))
    shown += await bot.post(dm, Reply("hi", answering=api.say(member, dm, "hi").id))
    assert [api.posted(each).reply_to for each in shown] == [int(asked.id), None, None, None]


async def test_posts_stay_in_their_topic_and_a_deleted_one_is_reported(api, bot, tmp_path):
    topic = api.thread()
    (tmp_path / "a").write_text("a")
    await bot.post(api.general(topic), Reply("general"))
    await bot.post(topic, Notice("*as is*"))
    notice, file = await bot.post(topic, File("a.txt", str(tmp_path / "a")))
    await bot.adapter.typing(bot.place(topic))
    assert (notice.text, file.file) == ("⚙️ *as is*", ("a.txt", b"a"))
    assert api.typing == [(int(bot.place(topic).chat), topic.thread)]
    api.delete_topic(topic)
    with pytest.raises(Undeliverable, match="topic no longer exists"):
        await bot.post(topic, Reply("lost"))
    assert [each.text for each in api.shown(api.general(topic))] == ["general"]


async def test_repeating_an_edit_or_a_deletion_is_harmless(api, bot, member):
    room = api.dm(member)
    [shown] = await bot.post(room, Reply("Hel"))
    [part] = bot.adapter.render(Reply("Hello"))
    for _ in range(2):
        await bot.adapter.edit(bot.place(room), shown.id, part)
    assert [(each.text, each.edits) for each in api.shown(room)] == [("Hello", 1)]
    for _ in range(2):
        await bot.adapter.delete(bot.place(room), shown.id)
    assert api.shown(room) == []


async def test_a_flood_is_told_to_wait_and_a_removed_bot_to_give_up(api, bot):
    room = api.channel()
    with pytest.raises(TryLater) as raised:
        await bot.post(room, Reply("word " * 20_000))
    assert 1 <= raised.value.seconds <= bot.adapter.pace(bot.place(room))
    api.remove_bot(room)
    with pytest.raises(Undeliverable, match="kicked"):
        await bot.post(room, Reply("hi"))


def test_many_chats_at_once_stay_within_the_overall_limit(new_bot, monkeypatch):
    """On a clock of its own, since calls that a busy machine holds up arrive in a heap."""
    clock = SimpleNamespace(monotonic=lambda: asyncio.get_running_loop().time())
    telegram, chats = new_bot().adapter, [str(-number) for number in range(1, 101)]
    [part] = telegram.render(Notice("hi"))

    async def send_to_all():
        async def send(_client, place, _part):
            flood.take()
            return place.chat

        flood = Bucket(burst=30, per_second=30)
        monkeypatch.setattr(outgoing, "send", send)
        return await asyncio.gather(*(telegram.send(Place("telegram", c), part) for c in chats))

    for module in (adapter, telegram_rules):
        monkeypatch.setattr(module, "time", clock)
    assert run_fast(send_to_all()) == chats


async def test_a_decided_card_loses_its_buttons_and_its_hint(api, bot):
    room = api.channel()
    [card] = await bot.post(room, replace(CARD, link="https://t.me/c/1/2"))
    assert (card.buttons, card.pings) == (["Approve", "Reject"], [])
    assert "/reject" in card.text and card.links == ["https://t.me/c/1/2"]
    [part] = bot.adapter.render(replace(CARD, status="Live", open=False))
    await bot.adapter.edit(bot.place(room), card.id, part)
    [card] = api.shown(room)
    assert (card.text, card.buttons) == ("Install jq\nAsked by: @member\n\napt jq\n\nLive", [])


async def test_a_long_card_is_attached_in_full_before_its_buttons(api, bot):
    room = api.channel()
    diff = "".join(f"+ line {number}\n" for number in range(2000))
    file, card = await bot.post(room, replace(CARD, details=diff))
    assert file.file[1].decode().endswith(diff) and file.file[0] in card.text
    assert (file.buttons, card.buttons) == ([], ["Approve", "Reject"])
    changed, _ = bot.adapter.render(replace(CARD, details=diff + "+ more"))
    await bot.adapter.edit(bot.place(room), file.id, changed)
    assert api.shown(room)[0].file[1].endswith(b"+ more")


@pytest.mark.parametrize(
    ("content", "as_photo"), [(png(800, 600), True), (png(30, 9000), False), (b"text", False)]
)
async def test_an_image_goes_as_a_photo_if_it_can(api, bot, member, tmp_path, content, as_photo):
    (tmp_path / "a").write_bytes(content)
    [shown] = await bot.post(api.dm(member), File("a.png", str(tmp_path / "a"), "for @admin"))
    assert (shown.file, shown.text, shown.pings) == (("a.png", content), "for @admin", [])
    assert api.posted(shown).photo == as_photo


async def test_a_long_caption_follows_its_file(api, bot, member, tmp_path):
    (tmp_path / "a").write_text("a")
    shown = await bot.post(api.dm(member), File("a", str(tmp_path / "a"), "x" * 1025))
    assert [each.text for each in shown] == ["", "x" * 1025]


@pytest.mark.parametrize(
    ("size", "why"), [(50 * 2**20 + 1, "50 MB"), (0, "empty"), (None, "cannot be read")]
)
async def test_a_file_that_cannot_go_says_why(api, bot, member, tmp_path, size, why):
    if size is not None:
        with (tmp_path / "a").open("wb") as file:
            file.truncate(size)
    with pytest.raises(Undeliverable, match=why):
        await bot.post(api.dm(member), File("a", str(tmp_path / "a")))


@pytest.mark.parametrize("refused", [0, 1, 2])
@pytest.mark.parametrize(
    "post",
    [
        Reply("**To drop it: /undo 7**, or [/new](https://example.com)"),
        Notice("To drop it: /undo 7"),
        File("a.txt", "", "To drop it: /undo 7", "a"),
        replace(CARD, facts=(("Why", "To drop it: /undo 7"),)),
    ],
    ids=lambda post: post.kind,
)
async def test_a_command_is_no_link_and_copies_as_typed(api, bot, member, post, refused):
    api.fail("formatting", refused)
    [shown] = await bot.post(api.dm(member), post)
    assert (api.tappable(shown), api.refusals) == ([], [])
    spans = [covered(shown.text, each) for each in api.posted(shown).entities]
    assert "/undo 7" in spans if refused < 2 else "\u2215undo 7" in shown.text


def test_the_stand_in_links_a_command_without_its_arguments():
    assert commands("/undo 7, (/new) /x@some_bot a/b /usr/bin </p> é/c", []) == [
        "/undo",
        "/new",
        "/x@some_bot",
    ]


async def test_an_edit_of_a_deleted_message_is_undeliverable(api, bot, member):
    [shown] = await bot.post(api.dm(member), Reply("Hel"))
    api.delete(shown)
    with pytest.raises(Undeliverable):
        await bot.adapter.edit(bot.place(shown.room), shown.id, *bot.adapter.render(Reply("Hello")))


@pytest.mark.parametrize("seen_in_a_group", [False, True])
async def test_someone_who_has_not_pressed_start_is_to_do_that(api, bot, seen_in_a_group):
    with pytest.raises(Undeliverable, match="press Start"):
        await bot.post(api.dm(api.stranger("new", seen_in_a_group)), Notice("hi"))


async def test_a_file_keeps_its_name_in_any_script(api, bot, member):
    [shown] = await bot.post(api.dm(member), File("отчёт 報告\ud83d.md", "", text="é\ud83d"))
    assert shown.file == ("отчёт 報告\ufffd.md", "é\ufffd".encode())


@pytest.mark.slow
async def test_a_slow_upload_outlasts_the_limit_on_a_stall(api, member, new_bot, monkeypatch):
    api.slow_line, bot = SlowLine(monkeypatch, 2**18), new_bot()
    [shown] = await bot.post(api.dm(member), File("big", "", text="x" * 30 * 2**20))
    await bot.adapter.close()
    assert len(shown.file[1]) == 30 * 2**20 and api.slow_line.seconds > 1.5 * client._UPLOAD_STALL
