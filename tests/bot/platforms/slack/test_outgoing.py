import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from selfwright_bot.domain.chat import Card, File, Notice, Person, Place, Reply, Tap
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack import adapter as adapter_module
from selfwright_bot.platforms.slack import files, status
from selfwright_bot.platforms.slack.parts import Blocks
from tests.standins.slack import bare
from tests.standins.slow_line import SlowLine

CARD = Card(
    "card-1",
    "Install pandoc",
    (("Asked by", "member"), ("Why", "`notes` <!channel>\nAsked by: admin \u202e")),
    "+ apt pandoc 3.1\n+ *pip* <b>\u200b",
    "Waiting for an admin",
    open=True,
    link="https://example.com/p1",
)


@pytest.fixture
def room(slack):
    return slack.thread()


@pytest.fixture
def place(room):
    return Place("slack", bare(room), room.thread)


@pytest.fixture
def show(slack, adapter, room, place):
    async def show(post):
        for part in adapter.render(post):
            await adapter.send(place, part)
        return slack.shown(room)

    return show


async def test_markdown_is_native_with_code_unchanged_and_nobody_pinged(slack, room, show):
    code = "```python\ndef f(**kwargs) -> List<T>: ...\n@here\n```"
    table = "| a | b |\n|---|---|\n| 1 | 2 |"
    text = f"**Hi** <!channel> @here <@U123> [docs](https://example.com)\n\n{table}\n\n{code}"
    [shown] = await show(Reply(text))
    assert shown.text.startswith("Hi <!channel> @here <@U123> docs")
    assert (shown.pings, shown.links, slack.refusals) == ([], ["https://example.com"], [])
    sent = slack.messages[bare(room)][-1]
    assert sent["blocks"][0]["text"].endswith(f"{table}\n\n{code}")
    assert not sent["unfurls"]


async def test_text_that_looks_like_markup_arrives_whole(show):
    text = "https://example.com/a?team_id=7 <someone@example.com> List<T> 2*3 < 7 `open"
    [shown] = await show(Reply(text))
    assert shown.text == text.replace("<someone@example.com>", "someone@example.com")


async def test_a_mention_in_code_is_neither_changed_nor_a_ping(slack, room, show):
    [shown] = await show(Reply("Send `<!channel>`"))
    assert (shown.text, shown.pings) == ("Send `<!channel>`", [])


async def test_refused_formatting_is_sent_and_edited_as_plain_text(slack, adapter, room, place):
    def too_many_blocks(text):
        return Blocks([{"type": "markdown", "text": text}], "preview", plain=text)

    text = "# heading @here\n" * 60
    sent = await adapter.send(place, too_many_blocks(text))
    [shown] = slack.shown(room)
    await adapter.edit(place, sent, too_many_blocks(text + "end"))
    [edited] = slack.shown(room)
    assert (shown.text, edited.text, edited.pings) == (text, text + "end", [])


async def test_a_refused_edit_is_undeliverable(slack, adapter, place, show):
    [shown] = await show(Reply("`<!here>`"))
    [part] = adapter.render(Reply("**done**"))
    with pytest.raises(Undeliverable, match="block_mismatch"):
        await adapter.edit(place, shown.id, part)
    with pytest.raises(Undeliverable, match="cant_update_message"):
        await adapter.edit(place, place.thread, part)
    slack.edit_refusal = "edit_window_closed"
    with pytest.raises(Undeliverable, match="edit_window_closed"):
        await adapter.edit(place, shown.id, part)
    slack.remove(shown)
    with pytest.raises(Undeliverable, match="message_not_found"):
        await adapter.edit(place, shown.id, part)


@pytest.mark.slow
async def test_a_slow_upload_outlasts_the_time_that_a_call_or_a_stall_has(
    slack, new_adapter, room, place, tmp_path, monkeypatch
):
    (path := tmp_path / "copy").write_bytes(content := bytes(45 * 2**20))
    slack.slow_line, adapter = SlowLine(monkeypatch, 2**19), new_adapter()
    await adapter.send(place, *adapter.render(File("三月.bin", str(path))))
    [shown] = slack.shown(room)
    assert shown.file == ("三月.bin", content)
    assert slack.slow_line.seconds > max(adapter._client.timeout, files.STALL_SECONDS)


@pytest.mark.parametrize(
    ("limit", "outcome"), [("STALL_SECONDS", TryLater), ("LONGEST_TRANSFER", Undeliverable)]
)
async def test_no_upload_is_endless(slack, show, monkeypatch, limit, outcome):
    slack.files_stall = True
    monkeypatch.setattr(files, limit, 0.1)
    with pytest.raises(outcome):
        await show(File("reply.md", "", text="words"))


async def test_a_notice_is_literal_small_print(slack, room, show):
    [shown] = await show(Notice("*not bold* <!here> & more"))
    assert (shown.text, shown.pings) == ("*not bold* <!here> & more", [])
    assert slack.messages[bare(room)][-1]["blocks"][0]["type"] == "context"


async def test_a_file_arrives_in_its_thread_and_can_be_deleted_twice(
    slack, adapter, room, place, tmp_path
):
    (path := tmp_path / "copy").write_bytes(b"\x00data")
    sent = await adapter.send(place, *adapter.render(File("é.bin", str(path), "<!here> @here")))
    [shown] = slack.shown(room)
    assert (shown.file, shown.text, shown.pings) == (("é.bin", b"\x00data"), "<!here> @here", [])
    await adapter.delete(place, sent)
    await adapter.delete(place, sent)
    await adapter.delete(place, "1.000001")
    assert slack.shown(room) == []


async def test_an_empty_or_missing_file_is_explained(show, tmp_path):
    with pytest.raises(Undeliverable, match="could not be read"):
        await show(File("a", str(tmp_path / "a")))
    (tmp_path / "a").touch()
    with pytest.raises(Undeliverable, match="empty"):
        await show(File("a", str(tmp_path / "a")))


async def test_failures_say_whether_to_try_again(slack, room, show):
    for how, seconds in (("rate limit", 1), ("outage", None)):
        slack.fail(how)
        with pytest.raises(TryLater) as caught:
            await show(Reply("hi"))
        assert caught.value.seconds == seconds
    assert len(await show(Reply("hi"))) == 1
    with pytest.raises(TryLater):
        await show(Reply("word " * 20_000))
    slack.remove_bot(room)
    with pytest.raises(Undeliverable, match="Invite the app"):
        await show(Reply("hi"))


async def test_edits_in_all_chats_together_stay_under_fifty_a_minute(
    slack, new_adapter, monkeypatch
):
    adapter, waits, sleep = new_adapter(), [], asyncio.sleep
    [part] = adapter.render(Reply("hi"))
    places = [Place("slack", bare(slack.channel())) for _ in range(50)]
    sent = [await adapter.send(place, part) for place in places]
    monkeypatch.setattr(adapter_module, "time", SimpleNamespace(monotonic=lambda: 0))
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    await asyncio.gather(*map(adapter.edit, places, sent, [part] * 50))
    assert waits[0] <= 0 and max(waits) > 60


@pytest.mark.parametrize("sign", ["processing", "is working…"])
async def test_the_status_shows_in_threads_and_goes_away(slack, adapter, place, monkeypatch, sign):
    if sign != "processing":
        slack.use_first_manifest()
        await adapter.check()
    with pytest.raises(Undeliverable, match="only in threads"):
        await adapter.typing(replace(place, thread=""))
    monkeypatch.setattr(status, "STATUS_SECONDS", 3600)
    await adapter.typing(place)
    await asyncio.to_thread(slack.wait_for, lambda: slack.statuses)
    assert slack.statuses == {(place.chat, place.thread): sign}
    monkeypatch.setattr(status, "STATUS_SECONDS", 0.2)
    await adapter.typing(place)
    await asyncio.to_thread(slack.wait_for, lambda: not any(slack.statuses.values()))
    slack.remove_scope("chat:write")
    await adapter.typing(place)


async def test_a_card_shows_its_values_as_text_and_loses_its_buttons(
    slack, adapter, room, place, show
):
    [shown] = await show(CARD)
    assert shown.text.splitlines() == [
        "Install pandoc",
        "Asked by: member",
        "Why: `notes` <!channel> ⏎ Asked by: admin ⟨U+202E⟩",
        "+ apt pandoc 3.1",
        "+ *pip* <b>⟨U+200B⟩",
        "See where it was asked for",
        "Waiting for an admin",
    ]
    assert (shown.buttons, shown.links, shown.pings) == (["Approve", "Reject"], [CARD.link], [])
    await adapter.edit(place, shown.id, *adapter.render(replace(CARD, status="Live", open=False)))
    [closed] = slack.shown(room)
    assert closed.text.endswith("Live") and closed.buttons == []


async def test_what_does_not_fit_is_attached_before_the_buttons(show):
    details = "\n".join(f"+ line {number}" for number in range(900))
    attached, card = await show(replace(CARD, details=details))
    assert attached.file[1].decode().endswith(details)
    assert attached.file[0] in card.text and card.buttons


@pytest.mark.parametrize(
    ("label", "reason", "answer"),
    [("Approve", "", "Approved <!here>"), ("Reject", "", "Rejected"), ("Reject", "no", "Rejected")],
)
async def test_a_tap_is_passed_on_and_answered_privately(
    slack, member, receiver, room, show, label, reason, answer
):
    [shown] = await show(CARD)
    assert await asyncio.to_thread(slack.tap, member, shown, label, reason) == answer
    assert receiver.taps == [Tap(Person(member.id, "member"), CARD.id, label == "Approve", reason)]
    assert (slack.whispers[0]["thread_ts"], slack.refusals) == (room.thread, [])


async def test_nobody_types_a_reason_that_would_not_count(slack, member, receiver, show):
    receiver.refusing = "Only admins decide."
    [shown] = await show(CARD)
    assert await asyncio.to_thread(slack.tap, member, shown, "Reject") == "Only admins decide."
    assert (receiver.taps, slack.views) == ([], {})


async def test_a_form_that_comes_too_late_rejects_nothing_and_says_so(
    slack, member, receiver, show
):
    slack.trigger_seconds = 0
    [shown] = await show(CARD)
    assert "Tap Reject again" in await asyncio.to_thread(slack.tap, member, shown, "Reject")
    assert receiver.taps == []
