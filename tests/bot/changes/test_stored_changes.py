"""What is stored about changes: their order, their diffs, and rows that are damaged."""

import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes import cards, recorder
from selfwright_bot.domain import diffs
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.change import Change, Reversal, State
from selfwright_bot.domain.edits import Edit, SourceFile
from selfwright_bot.domain.events import AgentKeepsCrashing
from selfwright_bot.store.changes import Changes
from selfwright_bot.store.database import Database
from selfwright_bot.store.schema import MIGRATIONS
from selfwright_workers.revision import Host
from tests.support.in_process import bot_in_process, settings_for

DAY = 24 * 3600


def change_of(id, name, state=State.LIVE, **more):
    host = Host(name=f"{name}.example")
    edits = [Edit(key=host.key, before=None, after=host)]
    common = {"agent": MAIN, "at": 0, "askers": [], "reason": "", "asked": edits}
    return Change(id=id, state=state, edits=edits, applied=edits, **common, **more)


def test_changes_of_the_first_release_keep_their_order_and_new_ones_follow(tmp_path):
    def undoing(id):
        return Reversal(of=id, automatic=False)

    Database(tmp_path / "db", MIGRATIONS[:1]).close()
    old = [
        change_of(1, "a", live_at=30),
        change_of(2, "b", live_at=10),
        change_of(3, "c", State.UNDONE, live_at=20),
        change_of(4, "c", State.UNDONE, live_at=40, reverses=undoing(3)),
        change_of(5, "c", live_at=50, reverses=undoing(4)),
        change_of(6, "d", State.UNDONE, live_at=60),
        change_of(7, "d", live_at=70, reverses=undoing(6)),
        change_of(8, "e", State.REJECTED),
    ]
    with closing(sqlite3.connect(tmp_path / "db")) as connection, connection:
        rows = [(c.id, MAIN, c.state.value, c.model_dump_json(exclude={"diffs"})) for c in old]
        connection.executemany(
            "INSERT INTO changes VALUES (?, ?, ?, ?)", [*rows, (9, MAIN, "live", "{")]
        )
    with closing(db := Database(tmp_path / "db", MIGRATIONS)):
        db.run("PRAGMA foreign_keys = OFF")
        changes = Changes(db)
        changes.save(change_of(10, "a", live_at=5))
        assert changes.went_live(MAIN) == [10, 7, 5, 1, 2]
        assert changes.went_live(MAIN, in_force=True) == [10, 5, 1, 2]
        assert changes.went_live(MAIN, touching=["host a.example"]) == [10, 1]
        assert changes.went_live(MAIN, after=5) == [10, 7]


@pytest.fixture
async def bot(tmp_path):
    async with bot_in_process(settings_for(tmp_path, "local")) as bot:
        yield bot


async def card_for(bot, name):
    host = Host(name=f"{name}.example")
    id = bot.bot.changes.requests.ask(MAIN, bot.asker, {host.key: host}, "").id
    await bot.settled()
    return id


async def make_live(bot, id):
    bot.tap(id)
    await bot.settled()
    assert bot.change(id).state is State.LIVE


async def reconcile(bot):
    bot.bot.reconcile()
    await bot.settled()


async def test_a_clock_that_was_a_day_fast_misleads_no_undo_and_lengthens_no_card(bot):
    with patch.object(recorder, "time", SimpleNamespace(time=lambda: time.time() + DAY)):
        early, waiting = await card_for(bot, "early"), await card_for(bot, "waiting")
        with patch("selfwright_bot.changes.approvals.time", recorder.time):
            await make_live(bot, early)
    await make_live(bot, await card_for(bot, "late"))
    for id in range(100, 2100):  # No part of an undo reads these.
        bot.store.changes.save(change_of(id, f"old{id}", State.FAILED))
    with patch.object(Changes, "get", autospec=True, side_effect=Changes.get) as read:
        bot.undo()
        await bot.settled()
    assert bot.installed == {"host early.example"}
    assert read.call_count < 100
    await reconcile(bot)
    assert bot.change(waiting).expires_at <= time.time() + DAY


async def test_a_long_diff_is_made_once_and_never_on_the_event_loop(bot):
    def edit(path, *texts):
        before, after = (text and SourceFile(path=path, text=text) for text in texts)
        return [Edit(key=path, before=before, after=after)]

    def propose(edits):
        return bot.bot.changes.requests.propose(MAIN, bot.asker, edits, "").id

    rows = "a\nb\n" * 2000
    with patch.object(diffs, "_hunks", side_effect=AssertionError("on the loop")):
        ids = []
        for old, new in [(None, rows), (rows, f"x\n{rows}"), (f"x\n{rows}", f"x\n{rows}y\n")]:
            ids.append(propose(edit("src/rows.txt", old, new)))
            await bot.settled()
            await reconcile(bot)
            with patch.object(cards, "card") as render:
                await reconcile(bot)
            render.assert_not_called()
            await make_live(bot, ids[-1])
        assert "~ src/rows.txt (1 new, 0 modified)" in cards.history(bot.store.changes.recent(9))

        [undo] = [each for each in bot.bot.changes.commands if each.name == "undo"]
        call = SimpleNamespace(words=[str(ids[1])], message=bot.asker.cause)
        call.conversation = bot.store.conversations.get(bot.asker.conversation)
        await undo.run(call)
        await bot.settled()
    assert bot.live.content.files["src/rows.txt"] == f"{rows}y\n"


async def test_a_rollback_merges_off_the_event_loop(bot):
    def propose(old, new):
        before, after = (text and SourceFile(path="src/a.txt", text=text) for text in (old, new))
        edits = [Edit(key="src/a.txt", before=before, after=after)]
        return bot.bot.changes.requests.propose(MAIN, bot.asker, edits, "").id

    rows = "".join(f"{number}\n" for number in range(2000))
    for old, new in [(None, rows), (rows, f"x\n{rows}")]:
        id = propose(old, new)
        await bot.settled()
        await make_live(bot, id)
    # An upgrade that no admin had to approve has changed the same file since.
    files = bot.live.content.files | {"src/a.txt": f"x\n{rows}y\n"}
    upgraded = bot.live.content.model_copy(update={"files": files})
    bot.store.agents.make_live(MAIN, bot.store.agents.add_revision(upgraded, bot.live.image).id)
    with patch.object(diffs, "merge", side_effect=AssertionError("on the loop")):
        bot.bot.changes.listeners[AgentKeepsCrashing](AgentKeepsCrashing(MAIN, "It crashed."))
        await bot.settled()
    assert bot.change(id).state is State.ROLLED_BACK
    assert bot.live.content.files["src/a.txt"] == f"{rows}y\n"


async def test_a_damaged_row_stops_no_other_and_is_reported_once(bot):
    told = []
    bot.bot.outbox.tell_admins = lambda text, once="": told.append(text)
    for id, state in enumerate([State.AWAITING, State.ON_TRIAL], start=1):
        bot.store.changes.save(change_of(id, "a", state))
    bot.store.changes._db.run("UPDATE changes SET body = CAST(x'7bff' AS TEXT)")
    expired, good = await card_for(bot, "expired"), await card_for(bot, "good")
    bot.store.changes.save(bot.change(expired).model_copy(update={"expires_at": 1}))
    bot.bot.changes.reconcile[0].__self__._looks.clear()  # As after a restart.
    for _ in range(3):
        await reconcile(bot)
    await make_live(bot, good)
    assert bot.change(expired).state is State.EXPIRED
    assert sorted(text.split(" ran into an error")[0] for text in told) == ["Change 1", "Change 2"]
    with pytest.raises(Refused, match="change 1 is damaged"):
        bot.undo(1)
