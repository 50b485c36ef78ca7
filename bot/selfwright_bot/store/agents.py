"""Agents, and the revisions that they run."""

import json
import time
from dataclasses import dataclass
from functools import lru_cache

from selfwright_bot.base.types import Json
from selfwright_bot.domain.agents import MAIN, Agent, AgentRole
from selfwright_bot.store.database import Database, Tables
from selfwright_bot.store.texts import shared
from selfwright_workers.revision import Revision

_THEIR_LOGIN = "FROM logins WHERE agent = ? AND name = ? AND owner = ?"


@dataclass(frozen=True)
class StoredRevision:
    """A revision in the store. Its content never changes; its image can be built again."""

    id: int
    content: Revision
    image: str | None


@dataclass(frozen=True)
class Retirement:
    """An open request to retire an agent."""

    id: int
    agent: str
    conversation: int  # That asked.
    at: float


class Agents(Tables):
    def __init__(self, db: Database) -> None:
        super().__init__(db)
        # Each turn needs its revision, and one with many packages takes milliseconds to check.
        self._parsed = lru_cache(maxsize=4)(self._assemble)

    def add(
        self,
        id: str,
        name: str,
        revision: int,
        role: AgentRole,
        parent: str | None,
        audience: str = "",
        creator: str = "",
    ) -> None:
        self._db.run(
            "INSERT INTO agents (id, name, revision, role, parent, audience, creator)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(id, name, revision, role, parent, audience, creator),
        )

    def set_model(self, id: str, model: str) -> None:
        self._db.run("UPDATE agents SET model = ? WHERE id = ?", model, id)

    def make_public(self, id: str) -> None:
        self._db.run("UPDATE agents SET audience = '' WHERE id = ?", id)

    def ask_to_retire(self, id: str, conversation: int) -> Retirement:
        sql = "INSERT INTO retirements (agent, conversation, at) VALUES (?, ?, ?) RETURNING *"
        return Retirement(**self._db.rows(sql, id, conversation, time.time())[0])

    def retirements(self) -> list[Retirement]:
        return [Retirement(**row) for row in self._db.rows("SELECT * FROM retirements")]

    def close_retirement(self, id: int) -> None:
        self._db.run("DELETE FROM retirements WHERE id = ?", id)

    def retire(self, id: str) -> None:
        """Its row stays, for the history of its changes."""
        self._db.run("UPDATE agents SET retired = 1 WHERE id = ?", id)
        self._db.run("DELETE FROM bindings WHERE agent = ?", id)
        self._db.run("DELETE FROM assignments WHERE builder = ?", id)

    def get(self, id: str) -> Agent:
        return Agent(**self._db.rows("SELECT * FROM agents WHERE id = ?", id)[0])

    def all(self) -> list[Agent]:
        rows = self._db.rows("SELECT * FROM agents WHERE NOT retired ORDER BY rowid")
        return [Agent(**row) for row in rows]

    def known_to(self, audience: str) -> list[Agent]:
        return [agent for agent in self.all() if agent.is_known_to(audience)]

    def retired(self) -> list[str]:
        return self._db.values("SELECT id FROM agents WHERE retired")

    def children(self, id: str) -> list[Agent]:
        return [agent for agent in self.all() if agent.parent == id]

    def bind(self, audience: str, id: str) -> None:
        self._db.run("REPLACE INTO bindings VALUES (?, ?)", audience, id)

    def bound_to(self, id: str) -> list[str]:
        return self._db.values("SELECT audience FROM bindings WHERE agent = ?", id)

    def answering(self, audience: str) -> str:
        return self._db.value("SELECT agent FROM bindings WHERE audience = ?", audience) or MAIN

    def next_boot(self, id: str, revision: int) -> str:
        """What to start a container as, so that it is told from every other."""
        sql = "UPDATE agents SET generation = generation + 1 WHERE id = ? RETURNING generation"
        return f"{revision}.{self._db.value(sql, id)}"

    def make_live(self, id: str, revision: int) -> None:
        sql = "UPDATE agents SET revision = ? WHERE id = ? OR parent = ? AND role = 'builder'"
        self._db.run(sql, revision, id, id)

    def add_revision(self, content: Revision, image: str | None) -> StoredRevision:
        sql = "INSERT INTO revisions (content, listing, image) VALUES (?, ?, ?) RETURNING id"
        with self._db.transaction():
            return StoredRevision(self._db.value(sql, *self._share(content), image), content, image)

    def revision(self, id: int) -> StoredRevision:
        return self._revision_where("id = ?", id)

    def _revision_where(self, condition: str, value: object) -> StoredRevision:
        sql = f"SELECT id, content, listing, image FROM revisions WHERE {condition}"
        id, content, listing, image = self._db.rows(sql, value)[0]
        return StoredRevision(id, self._parsed(content, listing), image)

    def _share(self, revision: Revision) -> tuple[str, str]:
        """Stores the files that are new. Returns the rest of it, and the digest of its listing."""
        listing, sources = shared(revision.files)
        for digest, text in sources.items():
            self._db.run("INSERT OR IGNORE INTO sources VALUES (?, ?)", digest, text)
        return revision.model_dump_json(exclude={"files"}), listing

    def _assemble(self, content: str, listing: str) -> Revision:
        sql = "SELECT text FROM sources WHERE digest = ?"
        digests = json.loads(self._db.value(sql, listing))
        files = {path: self._db.value(sql, digest) for path, digest in digests.items()}
        return Revision.model_validate(json.loads(content) | {"files": files})

    def live(self, agent: str) -> StoredRevision:
        return self._revision_where("id = (SELECT revision FROM agents WHERE id = ?)", agent)

    def set_image(self, revision: int, image: str) -> None:
        self._db.run("UPDATE revisions SET image = ? WHERE id = ?", image, revision)

    def forget_images(self) -> None:
        self._db.run("UPDATE revisions SET image = NULL")

    def server_tools(self, agent: str, server: str, person: str = "") -> list[Json]:
        """As that server last listed them: to the team, or to that person's login."""
        if person:
            sql = f"SELECT tools FROM personal_tools WHERE login = (SELECT id {_THEIR_LOGIN})"
            return list(json.loads(self._db.value(sql, agent, server, person) or "[]"))
        sql = "SELECT tools FROM server_tools WHERE agent = ? AND server = ?"
        return list(json.loads(self._db.value(sql, agent, server) or "[]"))

    def set_server_tools(
        self, agent: str, server: str, tools: list[Json], person: str = ""
    ) -> None:
        if person:
            sql = f"REPLACE INTO personal_tools SELECT id, ? {_THEIR_LOGIN}"
            self._db.run(sql, json.dumps(tools), agent, server, person)
            return
        sql = (
            "INSERT INTO server_tools (agent, server, tools) VALUES (?, ?, ?) "
            "ON CONFLICT (agent, server) DO UPDATE SET tools = excluded.tools"
        )
        self._db.run(sql, agent, server, json.dumps(tools))

    def server_instructions(self, agent: str) -> dict[str, str]:
        """By server, of those that gave any."""
        sql = (
            "SELECT json_group_object(server, instructions) FROM server_tools "
            "WHERE agent = ? AND instructions != ''"
        )
        return dict(json.loads(self._db.value(sql, agent)))

    def set_server_instructions(self, agent: str, server: str, words: str) -> None:
        if words != self.server_instructions(agent).get(server, ""):
            sql = "UPDATE server_tools SET instructions = ? WHERE agent = ? AND server = ?"
            self._db.run(sql, words, agent, server)

    def runner_tools(self, revision: int) -> list[Json] | None:
        """As a runner with that revision's source last listed them, if one has."""
        sql = "SELECT tools FROM runner_tools JOIN revisions USING (listing) WHERE id = ?"
        tools: list[Json] | None = json.loads(self._db.value(sql, revision) or "null")
        return tools

    def set_runner_tools(self, revision: int, tools: list[Json]) -> None:
        sql = "REPLACE INTO runner_tools SELECT listing, ? FROM revisions WHERE id = ?"
        self._db.run(sql, json.dumps(tools), revision)

    def keep_stock(self, shipped: Revision) -> None:
        """What a version shipped is the base against which the next one is merged."""
        sql = "INSERT OR IGNORE INTO stocks (digest, content, listing) VALUES (?, ?, ?)"
        with self._db.transaction():
            self._db.run(sql, shipped.stock, *self._share(shipped))

    def stock(self, digest: str) -> Revision:
        sql = "SELECT content, listing FROM stocks WHERE digest = ?"
        return self._parsed(*self._db.rows(sql, digest)[0])
