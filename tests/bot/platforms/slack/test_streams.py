import asyncio
import random

import pytest

from selfwright_bot.domain.chat import Place, Reply
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack import adapter as adapter_module
from selfwright_bot.platforms.slack import status, streams
from tests.standins import slack_api
from tests.standins.slack import bare


class Writer:
    """Shows one reply after another in the same message, as delivery does."""

    def __init__(self, slack, adapter, asker):
        self.slack, self.adapter, self.asker = slack, adapter, asker
        self.room, self.id = slack.thread(), None
        self.place = Place("slack", bare(self.room), self.room.thread)

    async def __call__(self, text, done=False):
        [part] = self.adapter.render(Reply(text, done, asker=self.asker.id))
        if self.id:
            await self.adapter.edit(self.place, self.id, part)
        else:
            self.id = await self.adapter.send(self.place, part)
        [shown] = self.slack.shown(self.room)
        assert shown.pings == []
        return shown


@pytest.fixture
def write(slack, adapter, member):
    yield Writer(slack, adapter, member)
    assert slack.refusals == []


async def test_a_stream_gets_only_what_is_new(slack, write):
    assert (await write("One")).is_streaming
    assert (await write("One, **two**")).text == "One, two"
    whole = await write("One, **two**, three", done=True)
    assert (whole.text, whole.is_streaming, whole.edits) == ("One, two, three", False, 0)


@pytest.mark.parametrize("then", ["Another start", "Tell @here", "Tell @he `<!here>`"])
async def test_text_that_does_not_just_grow_is_edited(write, then):
    await write("Tell @he")
    shown = await write(then)
    assert (shown.text, shown.is_streaming) == (then, False)


async def test_a_stream_that_has_expired_is_edited(slack, write):
    await write("One")
    slack.streams.clear()
    assert (await write("One, two")).text == "One, two"
    assert (await write("One, two, three", done=True)).text == "One, two, three"


async def test_an_append_that_may_have_come_is_not_made_twice(slack, write):
    await write("One")
    slack.fail("outage")
    with pytest.raises(TryLater):
        await write("One, two")
    shown = await write("One, two", done=True)
    assert (shown.text, shown.is_streaming, shown.edits) == ("One, two", False, 1)


@pytest.mark.parametrize("restarted", [False, True])
async def test_an_open_stream_can_be_deleted(slack, write, new_adapter, restarted):
    await write("One")
    await (new_adapter() if restarted else write.adapter).delete(write.place, write.id)
    assert slack.shown(write.room) == []


async def test_a_stream_from_before_a_restart_is_finished(write, new_adapter):
    await write("One")
    write.adapter = new_adapter()
    shown = await write("One, two", done=True)
    assert (shown.text, shown.is_streaming) == ("One, two", False)


async def test_more_replies_than_slack_streams_in_a_minute_are_posted(slack, adapter, member):
    started = [await Writer(slack, adapter, member)("One") for _ in range(25)]
    assert sum(each.is_streaming for each in started) == streams.STARTS_PER_MINUTE
    assert slack.refusals == []


async def test_appends_beyond_the_rate_limit_are_made_up_for(write):
    for length in range(1, 120):
        await write("x" * length)
    assert (await write("x" * 120, done=True)).text == "x" * 120


async def test_however_a_reply_is_cut_it_ends_as_if_sent_whole(slack, adapter, member, monkeypatch):
    monkeypatch.setattr(adapter_module, "EDIT_INTERVAL", 0)
    monkeypatch.setattr(slack_api, "PER_MINUTE", {})
    chance = random.Random(16)
    bits = ["word ", "<", "!here>", "@", "here ", "`", "List<T> ", "\n\n", "**", "<@U1> ", "é😀"]
    for _ in range(streams.STARTS_PER_MINUTE):
        text = "So " + "".join(chance.choices(bits, k=8))
        write = Writer(slack, adapter, member)
        for end in sorted(chance.sample(range(2, len(text)), 4)):
            try:
                await write(text[:end])
            except Undeliverable:  # Delivery then sends it anew.
                await adapter.delete(write.place, write.id)
                write.id = None
        whole = await Writer(slack, adapter, member)(text, done=True)
        try:
            assert (await write(text, done=True)).text == whole.text
        except Undeliverable as refusal:
            assert "block_mismatch" in str(refusal)
        assert "open" not in slack.streams.values()


async def test_the_stop_button_outlasts_a_stream_and_goes_though_slack_is_busy(
    slack, adapter, write, monkeypatch
):
    async def status_is(wanted):
        await asyncio.to_thread(slack.wait_for, lambda: slack.shows_work(write.room) == wanted)

    monkeypatch.setattr(status, "STATUS_SECONDS", 3600)
    await adapter.typing(write.place)
    await status_is(True)
    await write("Let me")
    await write("Let me look.", done=True)
    await status_is(True)
    monkeypatch.setattr(slack_api, "SENDS", ("agents.sessions.setStatus",))
    slack.fail("rate limit")
    adapter.end_typing(write.place)
    await status_is(False)
    assert slack.failed_sends == 1
