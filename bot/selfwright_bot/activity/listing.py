"""Entries as text that suits a narrow screen, and as JSON."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo

from selfwright_bot.base.types import Json
from selfwright_bot.containers.shares import server_of
from selfwright_bot.domain.activity import UNKNOWN_AUDIENCE, Activity, Origin, Outcome
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.text import clip, visible
from selfwright_bot.store.activity import Viewer
from selfwright_bot.store.store import Store

_IN_WORDS = {
    Outcome.RUNNING: "still running",
    Outcome.STARTED: "started in the background",
    Outcome.STOPPED: "stopped before it ended",
    Outcome.INTERRUPTED: "cut short by a crash",
    Outcome.WAITING: "asked for approval",
    Outcome.DENIED: "denied by its rule",
    Outcome.EXPIRED: "expired with no answer",
}


def lines(
    store: Store, viewer: Viewer, entries: Iterable[Activity], zone: tzinfo | None, width: int
) -> Iterator[str]:
    """A heading wherever the day, the person or the space changes. Details are cut to `width`."""
    last = ""
    for entry in entries:
        at = datetime.fromtimestamp(entry.at, zone)
        heading = f"{at:%a} {at.day} {at:%b} · {_for_whom(store, viewer, entry.origin)}"
        if heading != last:
            yield from ("", visible(last := heading))
        yield visible(f"{at:%H:%M} {_what(store, entry)}")
        for mark, text in (("↳", entry.arguments), ("✗", entry.error)):
            if text:
                yield f"  {mark} {clip(visible(text), width)}"


def record(store: Store, entry: Activity) -> Json:
    origin = entry.origin
    is_known = origin.audience != UNKNOWN_AUDIENCE
    return {
        "at": datetime.fromtimestamp(entry.at, UTC).isoformat(timespec="seconds"),
        "kind": entry.kind,
        "name": entry.name,
        "outcome": entry.outcome,
        "count": entry.count,
        "person": origin.person or None,
        "agent": origin.agent or None,
        "space": origin.audience if origin.own_space else "team" if origin.agent else None,
        "private": bool(origin.audience) if is_known else None,
        "server": origin.server or server_of(entry.name) or None,
        "via": origin.via or None,
        "decided_by": entry.decided_by or None,
        "arguments": entry.arguments or None,
        "error": entry.error or None,
    }


def _what(store: Store, entry: Activity) -> str:
    outcome = _IN_WORDS.get(entry.outcome, entry.outcome.value)
    if entry.kind == "host":
        outcome = "contacted" if entry.outcome is Outcome.OK else outcome
        times = f" {entry.count:,} times" * (entry.count > 1)
        by = f", from the server {entry.origin.server}" * bool(entry.origin.server)
        return f"{entry.name} · {outcome}{times}{by}"
    if entry.decided_by:
        how = " by" if entry.outcome is Outcome.REJECTED else ", approved by"
        outcome += f"{how} {store.people.named(entry.decided_by)}"
    via = f" ({entry.origin.via})" if entry.origin.via else ""
    return f"{entry.name}{via} · {outcome}"


def _for_whom(store: Store, viewer: Viewer, origin: Origin) -> str:
    if origin.via == "trial":
        return "the trial of a change"
    parts = [store.people.named(origin.person) if origin.person else "person not known"]
    if origin.audience in ("", UNKNOWN_AUDIENCE):
        parts.append("team space")
    elif origin.audience != origin.person:
        parts.append(f"private channel {origin.audience}")
    else:
        parts.append("private space" if origin.own_space else "direct messages")
    if origin.agent != MAIN:
        agent = store.agents.get(origin.agent)
        parts.append(agent.name if agent.is_known_to(viewer.audience) else "a private agent")
    return " · ".join(parts)
