from contextlib import closing
from dataclasses import replace

import pytest

from selfwright_bot.domain.chat import NOBODY, Attachment, Message, Person, Place
from selfwright_bot.store.store import Store

CHAT = Place("telegram", "1")
TUESDAY = Message(CHAT, "7", Person("telegram:1", "member"), "Tuesday", private=True)
THURSDAY = replace(TUESDAY, text="Thursday", edit="1")
WITH_FILE = replace(TUESDAY, attachments=(Attachment("march.csv", "F1"),))
PARTIAL = replace(TUESDAY, partial=True)


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


def heard(store, *messages):
    for message in messages:
        store.arrivals.add(message)
    found = []
    while arrival := store.arrivals.next(CHAT):
        assert store.arrivals.mark_handled(arrival)
        found.append(arrival.message)
    return found


def test_each_edit_is_heard_once_also_one_that_goes_back(store):
    back = replace(TUESDAY, edit="2")
    assert heard(store, TUESDAY, THURSDAY, TUESDAY, THURSDAY) == [TUESDAY, THURSDAY]
    assert heard(store, back, THURSDAY, back) == [back]


def test_an_edit_that_changes_nothing_is_not_heard_but_one_that_gains_a_mention_is(store):
    aside = replace(TUESDAY, addressed=False)
    mention = replace(TUESDAY, edit="2")
    assert heard(store, aside, replace(aside, edit="1"), mention) == [aside, mention]


@pytest.mark.parametrize("twins", [(PARTIAL, WITH_FILE), (WITH_FILE, PARTIAL)])
def test_twins_in_either_order_are_the_fuller_one(store, twins):
    assert heard(store, *twins, *twins) == [WITH_FILE]


def test_a_twin_takes_the_place_of_one_that_is_being_handled(store):
    store.arrivals.add(PARTIAL)
    taken = store.arrivals.next(CHAT)
    store.arrivals.add(WITH_FILE)
    assert not store.arrivals.mark_handled(taken)
    assert heard(store) == [WITH_FILE]


@pytest.mark.parametrize(
    ("twin", "news"), [(TUESDAY, []), (WITH_FILE, [replace(WITH_FILE, continues=True)])]
)
def test_a_late_twin_is_heard_if_it_brings_more(store, twin, news):
    assert heard(store, PARTIAL) == [PARTIAL]
    assert heard(store, twin, twin) == news


def test_ids_start_again_only_under_another_account(store):
    store.set_account("telegram", "100")
    assert heard(store, TUESDAY) == [TUESDAY]
    store.set_account("telegram", "100")
    assert heard(store, TUESDAY) == []
    store.arrivals.add(waiting := replace(TUESDAY, id="8"))
    store.set_account("telegram", "200")
    assert heard(store, TUESDAY, waiting) == [waiting, TUESDAY, waiting]


def test_a_damaged_row_holds_up_none_behind_it(store):
    store.arrivals.add(TUESDAY)
    store._db.run("UPDATE arrivals SET message = '{\"place\": 1'")
    damaged, following = heard(store, THURSDAY)
    assert (damaged.sender, following) == (NOBODY, THURSDAY)
