"""Logins to remote servers, the links that make them, and the jobs that wait for them."""

import secrets
import time
from dataclasses import dataclass, replace
from typing import Literal

from selfwright_bot.domain.chat import Message
from selfwright_bot.store.arrivals import MESSAGE
from selfwright_bot.store.database import Tables
from selfwright_workers.revision import Server

LinkState = Literal["open", "used", "closed"]


@dataclass(frozen=True)
class Login:
    id: str
    agent: str
    name: str  # The server's.
    owner: str | None  # A person's id, or "" for the team. None once it has ended.
    server: Server
    issuer: str  # Known only if the server has a client id, which is for that provider alone.
    maker: Message | None  # Of whoever has logged in.
    at: float
    works: bool


@dataclass(frozen=True)
class LoginLink:
    id: str
    login: str
    person: str
    cause: Message
    at: float
    state: LinkState


class Logins(Tables):
    def add(self, agent: str, server: Server, owner: str) -> Login:
        self._db.run(
            "INSERT INTO logins (id, agent, name, owner, server, at) VALUES (?, ?, ?, ?, ?, ?)",
            *(id := secrets.token_hex(8), agent, server.name, owner),
            *(server.model_dump_json(), time.time()),
        )
        return self._logins("id = ?", id)[0]

    def get(self, id: str) -> Login | None:
        return next(iter(self._logins("id = ? AND owner IS NOT NULL", id)), None)

    def find(self, agent: str, name: str, owner: str) -> Login | None:
        found = self._logins("agent = ? AND name = ? AND owner = ?", agent, name, owner)
        return next(iter(found), None)

    def all(self) -> list[Login]:
        return self._logins("owner IS NOT NULL")

    def ended(self) -> list[Login]:
        return self._logins("owner IS NULL")

    def made_while_awaited(self) -> list[Login]:
        waits = "SELECT 1 FROM login_waits AS w WHERE login = id AND w.at < logins.at"
        return self._logins(f"id IN (SELECT login FROM login_waits) AND works AND EXISTS ({waits})")

    def ids(self) -> list[str]:
        return self._db.values("SELECT id FROM logins")

    def issuer(self, agent: str, name: str) -> str:
        sql = "SELECT max(issuer) FROM logins WHERE agent = ? AND name = ? AND owner IS NOT NULL"
        return self._db.value(sql, agent, name) or ""

    def set_issuer(self, id: str, issuer: str) -> None:
        self._db.run("UPDATE logins SET issuer = ? WHERE id = ?", issuer, id)

    def set_made(self, id: str, maker: Message) -> None:
        sql = "UPDATE logins SET maker = ?, at = ?, works = 1 WHERE id = ?"
        self._db.run(sql, _wordless(maker), time.time(), id)

    def set_dead(self, id: str) -> None:
        self._db.run("UPDATE logins SET works = 0 WHERE id = ?", id)

    def end(self, id: str) -> None:
        self._db.run("UPDATE logins SET owner = NULL, maker = NULL, works = 0 WHERE id = ?", id)
        for table in ("login_waits", "personal_tools"):
            self._db.run(f"DELETE FROM {table} WHERE login = ?", id)

    def remove(self, id: str) -> None:
        self._db.run("DELETE FROM logins WHERE id = ?", id)

    def add_link(self, id: str, login: str, cause: Message) -> LoginLink:
        self._db.run(
            "INSERT INTO login_links (id, login, person, cause, at) VALUES (?, ?, ?, ?, ?)",
            *(id, login, cause.sender.id, _wordless(cause), time.time()),
        )
        return self._links("id = ?", id)[0]

    def link(self, id: str) -> LoginLink | None:
        return next(iter(self._links("id = ?", id)), None)

    def links_of(self, person: str) -> list[LoginLink]:
        return self._links("person = ?", person)

    def stale_links(self, before: float) -> list[LoginLink]:
        """Those that are open, but too old or for a login that has ended."""
        going = "SELECT id FROM logins WHERE owner IS NOT NULL"
        return self._links(f"state = 'open' AND (at < ? OR login NOT IN ({going}))", before)

    def set_link_state(self, id: str, state: LinkState) -> None:
        self._db.run("UPDATE login_links SET state = ? WHERE id = ?", state, id)

    def add_wait(self, login: str, conversation: int, cause: Message) -> None:
        self._db.run(
            "REPLACE INTO login_waits VALUES (?, ?, ?, ?, ?)",
            *(login, conversation, cause.sender.id, _wordless(cause), time.time()),
        )

    def take_waits(self, login: str) -> list[tuple[int, Message]]:
        sql = "DELETE FROM login_waits WHERE login = ? RETURNING conversation, cause"
        return [(id, MESSAGE.validate_json(cause)) for id, cause in self._db.rows(sql, login)]

    def drop_waits(self, conversation: int) -> None:
        self._db.run("DELETE FROM login_waits WHERE conversation = ?", conversation)

    def forget(self, person: str) -> None:
        for table in ("login_links", "login_waits"):
            self._db.run(f"DELETE FROM {table} WHERE person = ?", person)

    def prune(self, before: float) -> None:
        for table in ("login_links", "login_waits"):
            self._db.run(f"DELETE FROM {table} WHERE at < ?", before)

    def _logins(self, where: str, *values: object) -> list[Login]:
        rows = self._db.rows(f"SELECT * FROM logins WHERE {where} ORDER BY name, at", *values)
        return [
            replace(
                Login(**row),
                server=Server.model_validate_json(row["server"]),
                maker=MESSAGE.validate_json(row["maker"]) if row["maker"] else None,
            )
            for row in rows
        ]

    def _links(self, where: str, *values: object) -> list[LoginLink]:
        rows = self._db.rows(f"SELECT * FROM login_links WHERE {where} ORDER BY at", *values)
        return [replace(LoginLink(**r), cause=MESSAGE.validate_json(r["cause"])) for r in rows]


def _wordless(message: Message) -> str:
    """Who and where is all that a login needs, so there is nothing here to purge."""
    return MESSAGE.dump_json(message.without_words()).decode()
