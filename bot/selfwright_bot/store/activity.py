"""The record of tool calls and of contacts with hosts."""

import math
import re
import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import astuple, dataclass, fields

from selfwright_bot.domain.activity import Activity, Origin, Outcome
from selfwright_bot.domain.chat import Place
from selfwright_bot.store.database import Tables, among

_NOWHERE = Place("", "")
_SPACED_NAME = (
    "replace(replace(replace(replace("
    "lower(name || ' ' || server), '_', ' '), '.', ' '), ':', ' '), '-', ' ')"
)


@dataclass(frozen=True)
class Viewer:
    """Who asks, and who else reads the answer. As it stands, it is the command line."""

    person: str = ""
    is_admin: bool = True
    is_alone: bool = True
    audience: str = ""  # If they ask in a private conversation.
    chat: Place = _NOWHERE


@dataclass(frozen=True)
class Selection:
    since: float = 0
    until: float = math.inf
    people: tuple[str, ...] = ()  # Each is an id or a word of a name, and all must match.
    names: tuple[str, ...] = ()  # The same, for a tool, a server or a host.
    words: tuple[str, ...] = ()  # Each may be either of those, or an outcome.


def _activity(row: sqlite3.Row) -> Activity:
    origin = {each.name: row[each.name] for each in fields(Origin)}
    origin["own_space"] = bool(origin["own_space"])
    return Activity(
        row["at"],
        row["kind"],
        row["name"],
        Outcome(row["outcome"]),
        Origin(**origin),
        row["decided_by"],
        row["arguments"] if row["has_details"] else "",
        row["error"] if row["has_details"] else "",
        row["count"],
    )


class Activities(Tables):
    def add(self, entry: Activity) -> int:
        id: int = self._db.value(
            "INSERT INTO activity (at, kind, name, outcome, decided_by, arguments,"
            " agent, audience, own_space, person, conversation, message, via, server)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(entry.at, entry.kind, entry.name, entry.outcome, entry.decided_by, entry.arguments),
            *astuple(entry.origin),
        )
        return id

    def end(self, id: int, outcome: Outcome, error: str) -> None:
        self._db.run("UPDATE activity SET outcome = ?, error = ? WHERE id = ?", outcome, error, id)

    def repeat(self, id: int, times: int) -> bool:
        """False if the entry has been deleted."""
        sql = "UPDATE activity SET count = count + ? WHERE id = ?"
        return self._db.run(sql, times, id).rowcount > 0

    def running(self, but: Collection[int]) -> list[int]:
        return self._db.values(
            "SELECT id FROM activity INDEXED BY activity_running"
            " WHERE outcome = 'running' AND id NOT IN (SELECT value FROM json_each(?))",
            among(but),
        )

    def newest(self) -> int:
        return self._db.value("SELECT max(id) FROM activity") or 0

    async def page(
        self, viewer: Viewer, selection: Selection, size: int, skip: int
    ) -> tuple[list[Activity], int]:
        """Newest first, and how many there are in all."""
        sql, given = self._query(viewer, selection)
        rows = await self._db.read(f"{sql} LIMIT {size} OFFSET {skip}", *given)
        [(total,)] = await self._db.read(f"SELECT count(*) FROM ({sql})", *given)
        return [_activity(row) for row in rows], total

    def each(self, viewer: Viewer, selection: Selection) -> Iterator[Activity]:
        """Newest first. Not for the event loop."""
        sql, given = self._query(viewer, selection)
        return map(_activity, self._db.each(sql, *given))

    def _query(self, viewer: Viewer, selection: Selection) -> tuple[str, list[object]]:
        """This alone decides who sees what. No filter reads details, or it could probe them."""
        given: list[object] = []

        def put(value: object) -> str:
            given.append(value)
            return f"?{len(given)}"

        def is_person(word: str) -> str:
            ids = put(among(self._people_called(word)))
            return f"(person IN (SELECT value FROM json_each({ids})) OR person = {put(word)})"

        def is_name(word: str) -> str:
            spaced = re.sub("[_.:-]", " ", word.lower())
            return f"instr(' ' || {_SPACED_NAME} || ' ', {put(f' {spaced} ')})"

        is_here = f"(audience != '' AND audience = {put(viewer.audience)})"
        is_allowed = "TRUE" if viewer.is_admin else f"person = {put(viewer.person)}"
        if viewer.is_alone:
            is_shown, has_details = is_allowed, "audience = ''"
        else:
            is_shown = f"audience = '' AND {is_allowed}"
            has_details = (
                "conversation IN (SELECT id FROM conversations"
                f" WHERE platform = {put(viewer.chat.platform)} AND chat = {put(viewer.chat.chat)})"
            )
        conditions = [
            f"({is_here} OR {is_shown})",
            f"at >= {put(selection.since)} AND at < {put(selection.until)}",
            *map(is_person, selection.people),
            *map(is_name, selection.names),
            *(
                f"({is_person(word)} OR {is_name(word)} OR outcome = {put(word.lower())})"
                for word in selection.words
            ),
        ]
        return (
            f"SELECT *, {is_here} OR {has_details} AS has_details FROM activity"
            f" WHERE {' AND '.join(conditions)} ORDER BY at DESC, id DESC",
            given,
        )

    def _people_called(self, word: str) -> list[str]:
        return [
            id
            for id, name in self._db.rows("SELECT person, name FROM names")
            if word.casefold() in f"{id} {id.partition(':')[2]} {name}".casefold().split()
        ]
