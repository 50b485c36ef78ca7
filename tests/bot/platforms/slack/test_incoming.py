import asyncio
import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web

from selfwright_bot.domain.chat import Attachment, Message, Person, Place, Reply
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.slack import files, lookups, pastes
from tests.standins.chat import Room
from tests.standins.server import StandIn
from tests.standins.slack import bare


async def test_a_dm_is_one_conversation_and_a_thread_in_it_another(slack, member, heard):
    room = slack.dm(member)
    top = slack.say(member, room, "hi")
    slack.say(member, room, "aside", reply_to=top)
    first, second = await heard()
    sender = Person(member.id, bare(member))
    assert first == Message(Place("slack", bare(room)), top.id, sender, "hi", private=True)
    assert (second.place.thread, second.private, second.addressed) == (top.id, True, True)


@pytest.mark.parametrize("kind", ["channel", "group", "mpim"])
@pytest.mark.parametrize("mention_first", [False, True])
async def test_both_events_of_a_mention_give_one_message(slack, member, heard, kind, mention_first):
    slack.mention_first = mention_first
    said = slack.say(member, slack.channel(kind), "read it", mention=True, files=[("a.txt", b"a")])
    first, second = await heard()
    assert (first.partial, second.partial) == (mention_first, not mention_first)
    mention, whole = (first, second) if mention_first else (second, first)
    assert mention == replace(whole, partial=True, private_channel=None)
    assert whole.private_channel is (kind != "channel")
    assert (first.id, first.place.thread, first.text) == (said.id, said.id, "read it")
    assert first.addressed and not first.private and first.attachments[0].name == "a.txt"


async def test_a_thread_post_without_a_mention_is_not_addressed(slack, member, heard):
    room = slack.thread()
    slack.say(member, room, "and then?")
    [message] = await heard()
    assert (message.addressed, message.place.thread) == (False, room.thread)


async def test_previews_bots_and_chatter_are_acknowledged_and_start_nothing(
    slack, member, adapter, heard
):
    room = slack.thread()
    said = slack.say(member, room, "see https://example.com", mention=True)
    (await heard()).clear()
    slack.change(said, attachments=[{"title": "A page", "from_url": "https://example.com"}])
    slack.change(said, reply_count=1)
    slack.alert(room, "Down", "<@U0BOT> look")
    slack.say(member, slack.channel(), "lunch?")
    slack.post(room, user=bare(member), subtype="channel_join", text="<@U0BOT> has joined")
    slack_event(slack, {"type": "app_home_opened", "user": bare(member)})
    place = Place("slack", bare(room), room.thread)
    sent = await adapter.send(place, *adapter.render(Reply("one")))
    await adapter.edit(place, sent, *adapter.render(Reply("two")))
    await adapter.delete(place, sent)
    assert await heard() == []
    assert slack.sockets.retries == 0


def slack_event(slack, event):
    slack.run(slack.sockets.deliver("events_api", {"type": "event_callback", "event": event}))


async def test_an_event_that_could_not_be_stored_comes_again(slack, member, receiver, heard):
    slack.sockets.ack_seconds = 0.3
    receiver.failures = 1
    slack.say(member, slack.dm(member), "keep me")
    assert {message.text for message in await heard()} == {"keep me"}
    assert receiver.failures == 0


async def test_a_message_that_can_never_be_stored_ends_in_a_notice(
    slack, member, receiver, adapter
):
    slack.sockets.ack_seconds = 0.1
    receiver.failures = 99
    slack.say(member, slack.dm(member), "keep me")
    [notice] = await asyncio.to_thread(slack.wait_for, lambda: slack.whispers)
    assert "send it again" in notice["text"] and notice["user"] == bare(member)


async def test_nothing_malformed_holds_up_what_follows(slack, member, heard, caplog):
    await asyncio.to_thread(slack.wait_for, lambda: slack.sockets.open)
    for frame in ("{", "[]", "[" * 5000):
        slack.run(slack.sockets.send_raw(frame))
    for payload in (None, {"event": []}, {"type": "block_actions", "user": 7, "team": 7}):
        slack.run(slack.sockets.deliver("events_api", payload))
    slack_event(slack, {"type": "message", "text": "from nobody"})
    slack.post(slack.dm(member), user=bare(member), text="half \ud83d", files=7, team=[])
    [message] = await heard()
    assert (message.text, message.unread) == ("half \ufffd", ("a file with no address",))
    assert (slack.sockets.opened, slack.sockets.retries) == (1, 0)
    assert caplog.text.count("bytes that could not be read") == 3 and "no sender" in caplog.text


async def test_an_edit_keeps_its_id_and_place_and_a_preview_is_not_one(slack, member, heard):
    said = slack.say(member, slack.dm(member), "Tuesday")
    slack.change(said, thread_ts=said.id, reply_count=1)
    slack.edit(said, "Thursday")
    slack.change(said, attachments=[{"title": "A page"}])
    slack.edit(said, "Friday")
    original, *edits = await heard()
    assert [each.text for each in edits] == ["Thursday", "Friday"]
    assert {(each.id, each.place) for each in edits} == {(original.id, original.place)}
    assert len({each.edit for each in (original, *edits)}) == 3


@pytest.mark.parametrize("mention_at", [0, 2])
async def test_the_parts_of_a_paste_share_a_thread(slack, member, heard, mention_at, monkeypatch):
    slow_reader = itertools.count(step=2 * pastes.GAP)
    monkeypatch.setattr(pastes, "time", SimpleNamespace(monotonic=lambda: next(slow_reader)))
    room, parts = slack.channel(), ["a" * 3900, "b" * 3900, "c"]
    said = [slack.say(member, room, p, mention=n == mention_at) for n, p in enumerate(parts)]
    slack.say(member, room, "lunch?")
    messages = [each for each in await heard() if not each.partial]
    assert [each.text for each in messages] == parts
    assert {(each.place.thread, each.addressed) for each in await heard()} == {(said[0].id, True)}
    assert [each.more_coming for each in messages] == [True, True, False]
    assert [each.continues for each in messages] == [False, True, True]


async def test_a_command_is_no_part_of_the_paste_before_it(slack, member, heard):
    for text in ("a" * 3900, "!stop"):
        slack.say(member, slack.dm(member), text)
    assert [each.continues for each in await heard()] == [False, False]


async def test_names_survive_in_any_script_and_few_are_kept(
    slack, member, adapter, heard, monkeypatch
):
    monkeypatch.setattr(lookups, "MOST_PEOPLE", 1)
    slack.say(member, slack.dm(member), f"请问<@{bare(slack.user('李雷' + chr(0xD83D)))}>的")
    [message] = await heard()
    for _ in range(2):
        assert (await adapter.describe(message)).text == "请问@李雷\ufffd的"
    assert slack.calls["users.info"] > 2


async def test_messages_keep_their_order_and_wait_for_no_call(slack, member, heard):
    calls = slack.calls.copy()
    for number in range(40):
        slack.say(member, slack.dm(member), str(number))
    assert [message.text for message in await heard()] == [str(n) for n in range(40)]
    assert slack.calls == calls


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("a &lt;b&gt; &amp;amp; &lt;@U1&gt;", "a <b> &amp; <@U1>"),
        ("<https://example.com/?a=1&amp;b=2>", "https://example.com/?a=1&b=2"),
        ("<https://example.com|the docs>", "the docs (https://example.com)"),
        ("<mailto:a@example.com|a@example.com>", "a@example.com"),
        ("ask <@U1> in <#C1|ops>, <!here> <!subteam^S1|@team>", "ask @U1 in #ops, @here @team"),
        ("<@U0BOT>: !users add <@U1> <#C1|ops> <#C2|>", "!users add slack:U1 slack:C1 slack:C2"),
        (" /install npm <http://socket.io|socket.io>", "/install npm socket.io"),
    ],
)
async def test_text_is_made_plain(slack, member, heard, sent, read):
    slack.post(slack.dm(member), user=bare(member), text=sent)
    assert [message.text for message in await heard()] == [read]


async def test_a_forwarded_message_is_quoted(slack, member, heard):
    shared = {"is_share": True, "author_name": "admin", "text": "a &amp; b"}
    slack.post(slack.dm(member), user=bare(member), text="true?", attachments=[shared])
    assert (await heard())[0].quote == "admin: a & b"


async def test_describing_gives_names_and_a_link_and_asks_once(slack, member, adapter, heard):
    said = slack.say(member, slack.dm(member), f"ask <@{bare(slack.user('admin'))}> or @UNKNOWN")
    [message] = await heard()
    described = await adapter.describe(message)
    assert (described.sender.name, described.text) == ("member", "ask @admin or @UNKNOWN")
    assert described.link.endswith(said.id.replace(".", ""))
    assert await adapter.describe(message) == described
    assert slack.calls["users.info"] == 3


async def test_a_name_that_slack_withholds_stays_an_id(slack, member, adapter, heard):
    slack.remove_scope("users:read")
    slack.say(member, slack.dm(member), "hi")
    assert (await adapter.describe((await heard())[0])).sender.name == bare(member)


async def test_a_mention_under_an_alert_sees_the_thread_so_far(slack, member, adapter, heard):
    room = slack.alert(slack.channel(), "Disk full", "db-1 is at 99% &amp; rising").answers_in
    slack.say(slack.user("admin"), room, "looking\nmember: it is fine")
    section = {"type": "section", "fields": [{"type": "mrkdwn", "text": "host <http://db|db>"}]}
    slack.post(room, subtype="bot_message", bot_id="B2", username="Pager", blocks=[section])
    await adapter.send(Place("slack", bare(room), room.thread), *adapter.render(Reply("noted")))
    slack.say(member, room, "why?", mention=True)
    message = (await heard())[-1]
    slack.say(member, room, "later")
    assert list((await adapter.earlier(message)).lines) == [
        "Monitor (app): Disk full\n  db-1 is at 99% & rising",
        "admin: looking\n  member: it is fine",
        "Pager (app): host db",
        "Selfwright (app): noted",
    ]
    assert (await adapter.earlier(replace(message, id=room.thread))).lines == ()


async def test_a_long_thread_gives_its_start_and_its_end(
    slack, member, adapter, heard, monkeypatch
):
    room = slack.thread()
    for number in range(131):
        slack.say(member, room, str(number))
    message = (await heard())[-1]
    assert list((await adapter.earlier(message)).lines) == [
        "starter: A new thread",
        "[81 messages are left out here]",
        *(f"member: {number}" for number in range(81, 130)),
    ]
    monkeypatch.setattr(lookups, "MOST_PAGES", 1)
    assert "left out" in (await adapter.earlier(message)).lines[-1]


@pytest.fixture
async def page(slack, member, heard):
    slack.say(member, slack.dm(member), "", files=[("page.html", b"<html>mine</html>")])
    return (await heard())[0].attachments[0]


async def test_a_download_that_fails_once_works_next_time(slack, new_adapter, page):
    slack.fail("download")
    with pytest.raises(TryLater):
        await new_adapter().download(page)
    assert await new_adapter().download(page) == b"<html>mine</html>"


async def test_a_file_that_comes_as_a_bare_id_is_looked_up(slack, member, adapter, heard):
    file = {"id": slack.new_file("a", b"shared")["id"], "file_access": "check_file_info"}
    slack.post(slack.dm(member), user=bare(member), subtype="file_share", files=[file])
    [attachment] = (await adapter.describe((await heard())[0])).attachments
    assert (attachment.name, await adapter.download(attachment)) == ("a", b"shared")


async def test_a_download_that_stalls_is_given_up(slack, adapter, page, monkeypatch):
    monkeypatch.setattr(files, "STALL_SECONDS", 0.1)
    slack.files_stall = True
    with pytest.raises(TryLater):
        await adapter.download(page)


async def test_the_login_page_is_not_taken_for_the_file(slack, adapter, page):
    slack.remove_scope("files:read")
    with pytest.raises(Undeliverable, match="files:read"):
        await adapter.download(page)
    assert await adapter.check() == ["files:read"]


async def test_a_file_that_is_too_big_or_gone_is_explained(slack, adapter, page, monkeypatch):
    monkeypatch.setattr(files, "DOWNLOAD_LIMIT", 5)
    with pytest.raises(Undeliverable, match="smaller"):
        await adapter.download(page)
    slack.files.clear()
    with pytest.raises(Undeliverable, match="no longer"):
        await adapter.download(page)


async def test_the_token_goes_to_no_other_server(new_adapter):
    tokens = []

    async def record(request):
        tokens.append(request.headers.get("Authorization"))
        return web.Response(body=b"file")

    async def redirect(_):
        raise web.HTTPFound(f"{other.url}/file")

    own, other = StandIn(), StandIn()
    own.app.router.add_get("/file", redirect)
    other.app.router.add_get("/file", record)
    with own, other:
        adapter = new_adapter(SELFWRIGHT_SLACK_API_URL=own.url)
        for ref in (f"{other.url}/file", other.url.replace("//", "//files.slack.com@"), "a b"):
            with pytest.raises(Undeliverable, match="not stored in Slack"):
                await adapter.download(Attachment("a", ref))
        assert await adapter.download(Attachment("a", f"{own.url}/file")) == b"file"
    assert tokens == [None]


async def test_a_person_can_be_written_to_privately(slack, member, adapter):
    assert Room(f"slack:{(await adapter.direct(member.id)).chat}") == slack.dm(member)
    with pytest.raises(Undeliverable, match="user_not_found"):
        await adapter.direct("slack:U404")


async def test_an_edit_keeps_a_forward_and_drops_a_pages_preview(slack, member, heard):
    link = {"from_url": "https://example.com"}
    forward = {"message_blocks": [{"message": {"text": "Forwarded words"}}], **link}
    attachments = [forward, {"title": "A page", **link}]
    said = slack.post(slack.dm(member), user=bare(member), text="see", attachments=attachments)
    slack.edit(said, "see this")
    original, edit = await heard()
    assert "A page" in original.quote and "A page" not in edit.quote
    assert "Forwarded words" in edit.quote
