"""/activity, and the upkeep of what it shows."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from selfwright_bot.activity.listing import lines
from selfwright_bot.activity.periods import Period, period_of
from selfwright_bot.base.errors import Refused
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.containers.activity import ActivityRecorder, audience_of
from selfwright_bot.domain.feature import Command, Feature, Invocation
from selfwright_bot.store.activity import Selection, Viewer
from selfwright_bot.store.store import Store

MOST_ENTRIES = 200_000  # Unless they expire.
_PAGE = 12
_WIDTH = 90
_MOST_WORDS, _LONGEST_WORD = 8, 300
_FILLERS = {"last", "past", "the", "on", "by", "for", "in"}
_USAGE = (
    "Write /activity, with any of: a time (today, yesterday, 2h, 7d, 2027-01-31), a person (me, a "
    "name or an id), a tool, server or host, an outcome (failed, refused), and page 2."
)


def activity_feature(
    store: Store, recorder: ActivityRecorder, tasks: Tasks, *, expires: bool
) -> Feature:
    async def activity(call: Invocation) -> str:
        viewer, zone = _viewer(call), _zone(store, call)
        typed, page = _without_page(call.words)
        period, words = _parsed(typed, datetime.now(zone), viewer.person)
        recorder.store_repeats()
        selection = Selection(period.since, period.until, words=words)
        skipped = (page - 1) * _PAGE
        entries, total = await store.activity.page(viewer, selection, _PAGE, skipped)
        what = " ".join(filter(None, [f"for {' '.join(words)}" * bool(words), period.title]))
        if not total:
            nothing = " ".join(filter(None, ["No activity", what])) + "."
            return "\n".join(filter(None, [nothing, _limits(viewer), _USAGE * bool(words)]))
        if not entries:
            raise Refused(f"There is no page {page}. The last is page {-(-total // _PAGE)}.")
        title = " ".join(filter(None, ["Activity", what, f"({zone.key}), newest first"]))
        notes = [_limits(viewer)]
        if older := total - skipped - len(entries):
            again = " ".join(["/activity", *typed, "page", str(page + 1)])
            notes.insert(0, f"{older:,} older not shown: {again}")
        listed = lines(store, viewer, entries, zone, _WIDTH)
        return "\n".join([title, *listed, "", *filter(None, notes)]).strip()

    async def drop_oldest() -> None:
        await store.pruning.delete("activity", "id <= ?", store.activity.newest() - MOST_ENTRIES)

    help = "Tools called and hosts contacted: /activity [yesterday|2h|DATE] [PERSON] [TOOL]"
    return Feature(
        commands=[Command("activity", help, activity)],
        reconcile=[recorder.reconcile],
        prune=[] if expires else [lambda: tasks.ensure("pruning activity", drop_oldest)],
    )


def _viewer(call: Invocation) -> Viewer:
    message = call.message
    # A channel that was made public has readers who never saw its past.
    audience = "" if message.private_to == "" else audience_of(call.conversation)
    return Viewer(message.sender.id, call.by_admin, message.private, audience, message.place)


def _limits(viewer: Viewer) -> str:
    """The same whatever was left out, so that it gives nothing away."""
    if viewer.is_alone:
        return (
            "Details of a private conversation show only there."
            if viewer.is_admin
            else "Only your own activity is listed."
        )
    whose = "" if viewer.is_admin else "Other people's activity is left out"
    if whose:
        whose += " unless it was here. " if viewer.audience else ". "
    return (
        f"{whose}Others read this, so private chats elsewhere are left out. "
        "For your own, send /activity in a direct message to me."
    )


def _zone(store: Store, call: Invocation) -> ZoneInfo:
    name = call.message.time_zone or store.people.time_zone(call.message.sender.id)
    try:
        return ZoneInfo(name or "UTC")
    except (ZoneInfoNotFoundError, ValueError):
        return ZoneInfo("UTC")


def _without_page(words: list[str]) -> tuple[list[str], int]:
    if len(words) > _MOST_WORDS or any(len(word) > _LONGEST_WORD for word in words):
        raise Refused(_USAGE)
    if "page" not in (lowered := [word.lower() for word in words]):
        return words, 1
    at = lowered.index("page")
    if not re.fullmatch(r"[1-9][0-9]{0,5}", "".join(words[at + 1 : at + 2])):
        raise Refused(_USAGE)
    return words[:at] + words[at + 2 :], int(words[at + 1])


def _parsed(typed: list[str], now: datetime, me: str) -> tuple[Period, tuple[str, ...]]:
    text = re.sub(r"(?i)\b(?:last|past) (hour|day|week)\b", r"1\1", " ".join(typed))
    text = re.sub(r"(?i)(?<!\S)([0-9]+) (min|hour|day|week)", r"\1\2", text)
    periods, words = [], []
    for word in text.split():
        if period := period_of(word, now):
            periods.append(period)
        elif word.lower() not in _FILLERS:
            # A chat makes a link of a host's name, and puts a sign before a person's.
            bare = re.sub(r"^https?://", "", word.strip("@(),")).rstrip("/")
            words += [me if bare.lower() in ("me", "mine") else bare] * bool(bare)
    if periods[1:]:
        raise Refused(f"Give one time. {_USAGE}")
    if periods and periods[0].since > now.timestamp():
        raise Refused(f"That day has not come yet. Today is {now.date()} in {now.tzinfo}.")
    return periods[0] if periods else Period(), tuple(dict.fromkeys(words))
