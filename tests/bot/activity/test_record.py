"""What is stored, and who gets which of it."""

import asyncio
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from selfwright_bot.activity import feature
from selfwright_bot.activity.listing import lines
from selfwright_bot.activity.periods import period_of
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.containers.activity import MOST_HOSTS, OTHER_HOSTS, ActivityRecorder
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.domain.activity import LONGEST_DETAIL, Activity, Origin, Outcome, detail
from selfwright_bot.domain.agents import MAIN, Space
from selfwright_bot.domain.chat import Message, Person, Place, ScheduleRun
from selfwright_bot.forgetting.expiry import expire
from selfwright_bot.store.activity import Selection, Viewer
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault

TEAM, SECRET = Space(MAIN), "Tok3n-Of-The-Shop"


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        revision = store.agents.add_revision(shipped_revision(), None)
        store.agents.add(MAIN, MAIN, revision.id, MAIN, None)
        yield store


@pytest.fixture
def vault(tmp_path):
    (vault := Vault(tmp_path)).set("SHOP", SECRET)
    return vault


@pytest.fixture
def recorder(store, vault):
    return ActivityRecorder(store, vault)


def asking(store, person, chat, audience=""):
    """A conversation in the team's space, and a message there."""
    place, is_direct = Place("telegram", chat), audience == f"telegram:{person}"
    here = store.conversations.at(place, MAIN) or store.conversations.add(
        MAIN, place, is_direct, audience, False
    )
    return here, Message(place, person, Person(f"telegram:{person}", person), "", is_direct)


def entries(store):
    return list(store.activity.each(Viewer(), Selection()))


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"url": "https://ana:pw@a.test:8443/x/y?k=1#f"}, "url: https://a.test:8443/…"),
        ({"command": "curl 'http://a.test?k=1' | wc"}, "command: curl 'http://a.test/…' | wc"),
        ({"command": "curl a.test/hook/k $U?k=1"}, "command: curl a.test/… $U?…"),
        ({"command": "cat src/a.py\n ls /tmp/b"}, "command: cat src/a.py ls /tmp/b"),
        ({"a": [1, {"b": SECRET}], "c": "\ud800"}, "a: [1, {b: ${SHOP}}], c: \ufffd"),
    ],
)
def test_details_have_no_secret_and_no_path_of_a_url(vault, given, shown):
    assert detail(given, vault.hide) == shown


def test_no_cut_leaves_half_a_secret_and_a_huge_argument_is_not_read(vault):
    for gap in (*range(280, 300), *range(15_980, 16_000)):
        for filler in "x ":
            assert "Tok" not in detail(filler * gap + SECRET, vault.hide)
    read = []
    for huge in ({"text": "x" * 10**7}, {"rows": [[]] * 10**6}):
        shown = detail(huge, lambda text: read.append(len(text)) or text)
        assert len(shown) <= LONGEST_DETAIL and shown.endswith("…")
    assert max(read) <= 16_000


def test_a_flood_of_requests_or_of_names_makes_few_rows_and_writes(store, recorder):
    origin, before = recorder.origin_in(TEAM), store._db.value("SELECT total_changes()")
    for number in range(10_000):
        recorder.contact(origin, f"{SECRET.lower()}.test:443", Outcome.OK)
        recorder.contact(origin, f"n{number}.test:443", Outcome.REFUSED)
    recorder.reconcile()
    counts = {each.name: each.count for each in entries(store)}
    assert len(counts) == MOST_HOSTS + 1 and sum(counts.values()) == 20_000
    assert (counts["${SHOP}.test:443"], counts[OTHER_HOSTS]) == (10_000, 10_001 - MOST_HOSTS)
    assert store._db.value("SELECT total_changes()") - before < 2 * MOST_HOSTS


def test_a_contact_is_a_persons_only_if_nobody_else_has_a_call_in_that_container(store, recorder):
    def who(space=TEAM):
        return (origin := recorder.origin_in(space)).person, origin.audience

    assert who() == who(None) == ("", "?")
    assert who(Space(MAIN, "telegram:5")) == ("telegram:5", "telegram:5")
    assert who(Space(MAIN, "telegram:-5")) == ("", "telegram:-5")
    recorder.contact(recorder.origin_in(TEAM), "left.test:80", Outcome.OK)
    with recorder.call(*asking(store, "1", "1", "telegram:1"), "bash", {}) as first:
        first.container = TEAM
        with recorder.call(*asking(store, "2", "-9"), "mcp__shop__find", {}) as second:
            second.container = shop = Space(MAIN, server="shop")
            assert (who(), who(shop)) == (("telegram:1", "telegram:1"), ("telegram:2", ""))
            second.container = TEAM
            assert who() == ("", "?")
        recorder.contact(recorder.origin_in(TEAM), "left.test:80", Outcome.OK)
    [left] = [each for each in entries(store) if each.kind == "host"]
    assert (left.origin.person, left.count) == ("", 2)


@pytest.mark.parametrize(
    ("person", "is_admin", "chat", "seen"),
    [  # A capital stands for an entry with its details.
        ("1", False, "1", "ABc"),
        ("3", True, "3", "aBcDEf"),
        ("1", False, "-8", "B"),
        ("3", True, "-8", "BDe"),
        ("2", False, "-7", "Cde"),
    ],
)
def test_who_sees_what_without_private_spaces_too(store, recorder, person, is_admin, chat, seen):
    audiences = {"1": "telegram:1", "3": "telegram:3", "-7": "telegram:-7"}
    for tool, by, where in (
        *(("a", "1", "1"), ("b", "1", "-8"), ("c", "1", "-7")),
        *(("d", "2", "-8"), ("e", "2", "-9")),
    ):
        here = asking(store, by, where, audiences.get(where, ""))
        recorder.note(*here, tool, {"why": "because"}, Outcome.REJECTED)
    recorder.contact(recorder.origin_in(TEAM), "f", Outcome.OK)
    place = Place("telegram", chat)
    viewer = Viewer(f"telegram:{person}", is_admin, chat == person, audiences.get(chat, ""), place)
    found, total = asyncio.run(store.activity.page(viewer, Selection(), 10, 0))
    names = [each.name.upper() if each.arguments else each.name for each in reversed(found)]
    assert ("".join(names), total) == (seen, len(seen))
    assert not list(store.activity.each(viewer, Selection(words=("because",))))


def test_a_schedules_call_is_its_owners_and_names_whose_tap_it_followed(store, recorder):
    here, cause = asking(store, "1", "-8")
    store.people.remember(Person("telegram:3", "Cy"))
    run = replace(cause, run=ScheduleRun(1, 0, ""))
    with recorder.call(here, run, "mcp__shop__refund", {}, decided_by="telegram:3") as call:
        call.end(Outcome.OK)
    _, heading, line = lines(store, Viewer(), entries(store), None, 90)
    assert heading.endswith("telegram:1 · team space")
    assert line.endswith("mcp__shop__refund (schedule) · ok, approved by Cy (telegram:3)")


async def test_old_entries_expire_or_go_at_the_ceiling(store, recorder, monkeypatch):
    for days in (9, 5, 4, 3):
        at = time.time() - days * 86400
        store.activity.add(Activity(at, "tool", str(days), Outcome.OK, Origin(MAIN)))
    await expire(store, 7)
    assert [each.name for each in entries(store)] == ["3", "4", "5"]
    monkeypatch.setattr(feature, "MOST_ENTRIES", 2)
    tasks = Tasks(print)
    for prune in feature.activity_feature(store, recorder, tasks, expires=False).prune:
        prune()
    await tasks.settled()
    assert [each.name for each in entries(store)] == ["3", "4"]


def test_a_day_is_the_persons_own_also_when_the_clocks_change():
    now = datetime(2027, 3, 29, 0, 30, tzinfo=ZoneInfo("Europe/Paris"))
    for word in ("yesterday", "Sunday", "2027-03-28"):
        day = period_of(word, now)
        assert (now.timestamp() - day.until, day.until - day.since) == (1800, 23 * 3600)
    assert period_of("2h", now).since == now.timestamp() - 7200
    assert [period_of(word, now) for word in ("2027-13-01", "0h", "2x", "bash")] == [None] * 4
