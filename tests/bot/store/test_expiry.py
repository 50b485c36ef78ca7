import time

from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.chat import Card, Message, Person, Place
from selfwright_bot.forgetting.expiry import expire
from selfwright_bot.turns.reader import text_block
from tests.support.stores import query

PLACE = Place("telegram", "1")
CAUSE = Message(PLACE, "1", Person("telegram:1", "Ana"), "old words", True)
CALL = {"type": "tool_use", "id": "a", "name": "bash", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": [text_block("output")]}


async def test_old_entries_go_with_their_results_but_not_from_an_open_turn(main_store, monkeypatch):
    store, transcripts, long_ago = main_store, main_store.transcripts, time.time() - 3 * 24 * 3600
    idle, busy, summed = ids = [store.conversations.add(MAIN, PLACE, True).id for _ in range(3)]
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: long_ago)
        for id in ids:
            transcripts.append(id, "user", [text_block(CAUSE.text)])
            store.said.add(id, CAUSE)
            transcripts.append(id, "assistant", [CALL])
    for id in ids:
        transcripts.append(id, "user", [RESULT])
        transcripts.append(id, "assistant", [text_block("recent")])
    store.conversations.open_turn(busy, CAUSE, [])
    await transcripts.shorten(summed, 1, [text_block("a summary of old words")])
    untouched = transcripts.messages(busy)

    await expire(store, 4)
    assert transcripts.messages(idle) == untouched and store.said.of(CAUSE.key)
    await expire(store, 2)
    for id in (idle, summed):
        assert transcripts.messages(id) == [
            {
                "role": "user",
                "content": [text_block("[Selfwright] What came before this has expired.")],
            },
            {"role": "assistant", "content": [text_block("recent")]},
        ]
    assert transcripts.messages(busy) == untouched
    assert store.said.of(CAUSE.key) == []


async def test_a_drafts_card_expires_once_closed_and_goes_with_its_person(main_store, tmp_path):
    here = main_store.conversations.add(MAIN, PLACE, True).id
    for key, is_open in {"draft:1:a": False, "draft:2:b": True, "change:1": False}.items():
        main_store.posts.put(key, PLACE, Card(key, "A report", (), "", "", is_open), "")
    query(tmp_path, "UPDATE posts SET delivered = version")
    await main_store.traces.expire(time.time() + 1)
    assert not main_store.posts.card("draft:1:a") and main_store.posts.card("draft:2:b")
    await main_store.traces.delete_audience(CAUSE.sender.id, [here])
    assert not main_store.posts.card("draft:2:b") and main_store.posts.card("change:1")
