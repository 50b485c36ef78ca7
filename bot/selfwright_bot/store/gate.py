"""The calls that wait for a tap, what is allowed in a conversation, and what admins have seen."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from selfwright_bot.base.types import Json
from selfwright_bot.domain.chat import Message, Place
from selfwright_bot.store.arrivals import MESSAGE, stored_message
from selfwright_bot.store.database import Tables
from selfwright_workers.revision import Rule

# A row goes when its conversation is told the outcome. A rejected one stays until it would have
# expired, for a reason that follows. A restored one may have run after its backup was taken.
CallState = Literal["waiting", "approved", "running", "rejected", "restored"]
_ROWS = (
    "SELECT w.*, agent, platform, chat, thread"
    " FROM waiting_calls w JOIN conversations c ON c.id = conversation"
)


@dataclass(frozen=True)
class WaitingCall:
    card: str
    agent: str
    conversation: int
    cause: Message
    server: str
    tool: str  # The server's own name for it.
    called: str
    digest: str  # Of the server and the tool, as they were when it was asked for.
    arguments: Json
    rule: Rule
    expires_at: float
    id: int = 0
    state: CallState = "waiting"
    decider: str = ""  # The id of whoever tapped.
    decision: str = ""  # As the card says it.

    @property
    def name(self) -> str:
        return f"{self.tool} on {self.server}"


def _call(row: sqlite3.Row) -> WaitingCall:
    fields = dict(row)
    place = Place(*map(fields.pop, ("platform", "chat", "thread")))
    del fields["person"]
    parsed = {
        "cause": stored_message(row["cause"], place),
        "arguments": json.loads(row["arguments"]),
    }
    return WaitingCall(**fields | parsed)


def _schedule(cause: Message) -> int:
    return cause.run.schedule if cause.run else 0


class WaitingCalls(Tables):
    def add(self, call: WaitingCall) -> WaitingCall:
        """Without the words of its cause, so that there is one copy less to forget."""
        cause = call.cause.without_words()
        id = self._db.value(
            "INSERT INTO waiting_calls (card, conversation, person, cause, server, tool, called,"
            " digest, arguments, rule, expires_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            " RETURNING id",
            *(call.card, call.conversation, cause.sender.id, MESSAGE.dump_json(cause).decode()),
            *(call.server, call.tool, call.called, call.digest, json.dumps(call.arguments)),
            *(call.rule, call.expires_at),
        )
        return replace(call, id=id, cause=cause)

    def on(self, card: str) -> WaitingCall | None:
        return next(map(_call, self._db.rows(f"{_ROWS} WHERE card = ?", card)), None)

    def of(self, conversation: int) -> list[WaitingCall]:
        """Those whose outcome it has yet to hear."""
        sql = f"{_ROWS} WHERE conversation = ? AND state != 'rejected' ORDER BY w.id"
        return list(map(_call, self._db.rows(sql, conversation)))

    def count_for(self, person: str) -> int:
        sql = "SELECT count(*) FROM waiting_calls WHERE person = ? AND state = 'waiting'"
        return int(self._db.value(sql, person))

    def due(self, now: float) -> list[WaitingCall]:
        """Those that no longer wait for a tap, and have yet to end."""
        sql = f"{_ROWS} WHERE state NOT IN ('waiting', 'rejected') OR expires_at <= ?"
        return list(map(_call, self._db.rows(sql, now)))

    def decide(self, call: WaitingCall) -> None:
        sql = "UPDATE waiting_calls SET state = ?, decider = ?, decision = ? WHERE id = ?"
        self._db.run(sql, call.state, call.decider, call.decision, call.id)

    def begin(self, id: int) -> bool:
        """True once at most."""
        sql = "UPDATE waiting_calls SET state = 'running' WHERE id = ? AND state = 'approved'"
        return self._db.run(sql, id).rowcount > 0

    def remove(self, id: int) -> bool:
        """False if it was gone already."""
        return self._db.run("DELETE FROM waiting_calls WHERE id = ?", id).rowcount > 0

    def mark_restored(self) -> None:
        self._db.run("UPDATE waiting_calls SET state = 'restored' WHERE state != 'rejected'")

    def allow(self, call: WaitingCall) -> None:
        self._db.run(
            "REPLACE INTO allowances VALUES (?, ?, ?, ?, ?)",
            *(call.conversation, call.cause.sender.id, _schedule(call.cause)),
            *(call.digest, call.rule),
        )

    def allowance(self, conversation: int, cause: Message, digest: str) -> Rule:
        """The strictest rule that a tap has lifted for this tool."""
        rule: Rule | None = self._db.value(
            "SELECT rule FROM allowances"
            " WHERE conversation = ? AND person = ? AND schedule = ? AND digest = ?",
            *(conversation, cause.sender.id, _schedule(cause), digest),
        )
        return rule or "allow"

    def start_over(self, conversation: int) -> None:
        """Also for the agents that it has asked."""
        self._db.run("DELETE FROM allowances WHERE conversation = ?", conversation)
        sql = "DELETE FROM waiting_calls WHERE conversation = ? AND state = 'rejected'"
        self._db.run(sql, conversation)
        for id in self._db.values("SELECT id FROM conversations WHERE origin = ?", conversation):
            self.start_over(id)


class SeenTools(Tables):
    def digests(self, agent: str, server: str) -> set[str]:
        sql = "SELECT digest FROM seen_tools WHERE agent = ? AND server = ? AND card = ''"
        return set(self._db.values(sql, agent, server))

    def add(self, agent: str, server: str, digests: Iterable[str]) -> None:
        sql = "REPLACE INTO seen_tools VALUES (?, ?, ?, '')"
        for digest in digests:
            self._db.run(sql, agent, server, digest)

    def put_on_card(self, agent: str, server: str, digests: Iterable[str], card: str) -> None:
        sql = "INSERT OR IGNORE INTO seen_tools VALUES (?, ?, ?, ?)"
        for digest in digests:
            self._db.run(sql, agent, server, digest, card)

    def open_cards(self) -> dict[str, tuple[str, str]]:
        """Each with its agent and server."""
        rows = self._db.rows("SELECT DISTINCT card, agent, server FROM seen_tools WHERE card != ''")
        return {card: (agent, server) for card, agent, server in rows}

    def approve(self, card: str) -> None:
        self._db.run("UPDATE seen_tools SET card = '' WHERE card = ?", card)

    def withdraw(self, card: str) -> None:
        self._db.run("DELETE FROM seen_tools WHERE card = ?", card)
