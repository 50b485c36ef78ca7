"""The outbox against an adapter whose every call can be failed or held."""

import asyncio
import itertools
from contextlib import closing

import pytest

from selfwright_bot.base.settings import Settings
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat import delivery, outbox
from selfwright_bot.chat.access import DIRECT, Access
from selfwright_bot.chat.rendering import MOST_PARTS
from selfwright_bot.domain.chat import File, Notice, Place, Reply
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.store.store import Store
from tests.support.fast_clock import run_fast

HERE, ADMINS = Place("telegram", "2"), Place("telegram", "1")


def line_by_line(post):
    if isinstance(post, File):
        return [f"{post.name}: {post.text}"]
    text = post.markdown if isinstance(post, Reply) else post.text
    if text.endswith("too deep"):
        raise RecursionError
    return text.splitlines()


class Chat:
    platform, outage = "telegram", None
    render = staticmethod(line_by_line)

    def __init__(self, store, tmp_path):
        self.store, self.tasks = store, Tasks(on_disk_full=pytest.fail)
        adapters = {self.platform: self}
        access = Access(Settings(home=tmp_path, admins=("telegram:1",)), store, adapters)
        self.outbox = outbox.Outbox(store, adapters, access, self.tasks)
        self.messages, self._ids = {}, map(str, itertools.count())

    async def before_send(self, part):
        pass

    async def shown(self, place=HERE):
        await self.tasks.settled()
        return [part for where, part in self.messages.values() if where == place]

    def pace(self, place):
        return 0

    async def direct(self, person):
        return ADMINS

    async def send(self, place, part):
        await self.before_send(part)
        self.messages[id := next(self._ids)] = place, part
        return id

    async def edit(self, place, id, part):
        if id not in self.messages:
            raise Undeliverable("It was deleted.")
        self.messages[id] = place, part

    async def delete(self, place, id):
        self.messages.pop(id, None)


@pytest.fixture
def chat(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_PAUSE", 0)
    monkeypatch.setattr(outbox, "_UPLOAD_SECONDS", 60)
    with closing(Store(tmp_path)) as store:
        yield Chat(store, tmp_path)


async def test_a_refused_edit_is_sent_anew_and_in_order(chat):
    chat.outbox.put("reply", HERE, Reply("one\ntw\nthree", done=False))
    await chat.shown()
    del chat.messages["1"]
    chat.outbox.put("reply", HERE, Reply("one\ntwo\nthree\nfour"))
    assert await chat.shown() == ["one", "two", "three", "four"]


async def test_a_post_that_always_fails_is_given_up_and_both_sides_are_told(chat):
    async def fail(part):
        if part == "poison":
            raise TryLater("The server failed.")

    chat.before_send = fail
    chat.outbox.put("first", HERE, Reply("poison"))
    chat.outbox.put("second", HERE, Reply("fine"))
    cause = "The server failed. It failed again and again."
    assert await chat.shown() == ["fine", f"I could not send my reply. {cause}"]
    assert await chat.shown(ADMINS) == [f"I could not post a reply in telegram:2. {cause}"]


@pytest.mark.parametrize("length", range(1, 14))
async def test_an_outage_of_any_length_loses_nothing_and_keeps_the_order(chat, length):
    calls = itertools.count()

    async def fail(part):
        if next(calls) < length:
            raise TryLater("Down.")

    chat.before_send = fail
    for text in "abc":
        chat.outbox.put(text, HERE, Reply(text))
    assert await chat.shown() == list("abc")


def test_an_admin_whose_chat_is_not_open_yet_loses_nothing_to_a_long_outage(chat):
    async def direct(person):
        if asyncio.get_running_loop().time() < 3600:
            raise TryLater("Down.")
        return ADMINS

    async def told():
        chat.outbox.say(Place("telegram", f"{DIRECT}1"), "News.")
        return await chat.shown(ADMINS)

    chat.direct = direct
    assert run_fast(told()) == ["News."]


async def test_an_outage_without_end_is_not_waited_out_for_ever(chat, monkeypatch, caplog):
    async def fail(part):
        raise TryLater("Down.")

    monkeypatch.setattr(delivery, "LONGEST_OUTAGE", 0)
    chat.before_send = fail
    chat.outbox.put("reply", HERE, Reply("text"))
    assert await chat.shown() == []
    assert "Down. I tried for a day." in caplog.text


async def test_a_slow_file_holds_up_no_text(chat, monkeypatch):
    monkeypatch.setattr(outbox, "_UPLOAD_SECONDS", 0.01)
    overtaken = asyncio.Event()

    async def hold(part):
        if part == "Stopped.":
            overtaken.set()
        elif part.startswith("large"):
            await overtaken.wait()

    chat.before_send = hold
    chat.outbox.put("large", HERE, File("large", "", text="1"))
    chat.outbox.put("small", HERE, File("small", "", text="2"))
    chat.outbox.say(HERE, "Stopped.")
    assert await chat.shown() == ["Stopped.", "large: 1", "small: 2"]


async def test_a_quick_file_keeps_its_place(chat):
    chat.outbox.put("file", HERE, File("chart", "", text="1"))
    chat.outbox.put("reply", HERE, Reply("There it is."))
    assert await chat.shown() == ["chart: 1", "There it is."]


async def test_a_commands_answer_goes_ahead_of_a_backlog_and_of_a_long_reply(chat):
    async def interrupt(part):
        if part == "one":
            chat.outbox.answer(HERE, "Stopped.")

    chat.before_send = interrupt
    chat.outbox.put("long", HERE, Reply("one\ntwo"))
    chat.outbox.put("next", HERE, Reply("three"))
    assert await chat.shown() == ["one", "Stopped.", "two", "three"]


async def test_a_notice_that_may_have_been_read_is_no_answer_to_a_later_message(chat):
    read, confirmed = asyncio.Event(), asyncio.Event()

    async def slow_to_confirm(part):
        read.set()
        await confirmed.wait()

    chat.before_send = slow_to_confirm
    chat.outbox.say(HERE, "Not here")
    await read.wait()
    for _ in range(3):
        chat.outbox.say(HERE, "Not here")
    confirmed.set()
    assert await chat.shown() == ["Not here"] * 2


async def test_a_notice_does_not_pile_up_but_may_be_said_again(chat):
    for _ in range(100):
        chat.outbox.say(HERE, "Too many.")
    assert await chat.shown() == ["Too many."]
    chat.outbox.say(HERE, "Too many.")
    assert await chat.shown() == ["Too many."] * 2


@pytest.mark.parametrize(("kind", "name"), [(Reply, "reply.md"), (Notice, "notice.txt")])
async def test_what_would_flood_a_chat_goes_as_a_file(chat, kind, name):
    lines = [str(number) for number in range(MOST_PARTS + 1)]
    chat.outbox.put("fits", ADMINS, kind("\n".join(lines[:-1])))
    assert await chat.shown(ADMINS) == lines[:-1]
    chat.outbox.put("flood", HERE, kind(flood := "\n".join(lines), done=False))
    assert await chat.shown() == lines[:3]
    chat.outbox.put("flood", HERE, kind(flood))
    assert await chat.shown() == ["0", f"{name}: {flood}"]


async def test_what_cannot_be_rendered_goes_as_a_file(chat):
    chat.outbox.put("reply", HERE, Reply("start\ntoo deep"))
    assert await chat.shown() == ["start", "reply.md: start\ntoo deep"]


async def test_a_damaged_post_holds_up_none_behind_it(chat):
    chat.outbox.put("first", HERE, Reply("one"))
    chat.store._db.run("UPDATE posts SET body = json_remove(body, '$.markdown')")
    chat.outbox.put("second", HERE, Reply("two"))
    notice, following = await chat.shown()
    assert "was damaged" in notice and following == "two"


async def test_a_post_whose_messages_are_forgotten_is_sent_anew(chat):
    chat.outbox.put("first", HERE, Reply("on", done=False))
    await chat.shown()
    chat.store._db.run("UPDATE posts SET shown = '[[\"0'")
    chat.outbox.put("first", HERE, Reply("one"))
    chat.outbox.put("second", HERE, Reply("two"), under="first")
    await chat.shown()
    assert [part for _, part in chat.messages.values()] == ["on", "one", "two"]


async def test_alerts_at_once_all_arrive(chat):
    for text in "abc":
        chat.outbox.alert_admins(text)
    assert await chat.shown(ADMINS) == list("abc")
