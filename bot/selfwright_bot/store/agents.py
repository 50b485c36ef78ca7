"""Agents, and the revisions that they run."""

import json
from dataclasses import dataclass
from functools import lru_cache

from selfwright_bot.base.types import Json
from selfwright_bot.domain.agents import MAIN, Agent, AgentRole
from selfwright_bot.store.database import Tables
from selfwright_workers.revision import Revision


@dataclass(frozen=True)
class StoredRevision:
    """A revision in the store. Its content never changes; its image can be built again."""

    id: int
    content: Revision
    image: str | None


@lru_cache(maxsize=4)
def _parsed(content: str) -> Revision:
    """Each turn needs its revision, and one with many packages takes milliseconds to check."""
    return Revision.model_validate_json(content)


class Agents(Tables):
    def add(self, id: str, name: str, revision: int, role: AgentRole, parent: str | None) -> None:
        sql = "INSERT INTO agents (id, name, revision, role, parent) VALUES (?, ?, ?, ?, ?)"
        self._db.run(sql, id, name, revision, role, parent)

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
        boot: str = self._db.value(
            "UPDATE agents SET generation = generation + 1, boot = ? || '.' || (generation + 1)"
            " WHERE id = ? RETURNING boot",
            revision,
            id,
        )
        return boot

    def mark_stopped(self, id: str) -> None:
        self._db.run("UPDATE agents SET boot = NULL WHERE id = ?", id)

    def make_live(self, id: str, revision: int) -> None:
        sql = "UPDATE agents SET revision = ? WHERE id = ? OR parent = ? AND role = 'builder'"
        self._db.run(sql, revision, id, id)

    def add_revision(self, content: Revision, image: str | None) -> StoredRevision:
        id = self._db.value(
            "INSERT INTO revisions (content, image) VALUES (?, ?) RETURNING id",
            content.model_dump_json(),
            image,
        )
        return StoredRevision(id, content, image)

    def revision(self, id: int) -> StoredRevision:
        content, image = self._db.rows("SELECT content, image FROM revisions WHERE id = ?", id)[0]
        return StoredRevision(id, _parsed(content), image)

    def live(self, agent: str) -> StoredRevision:
        return self.revision(self.get(agent).revision)

    def set_image(self, revision: int, image: str) -> None:
        self._db.run("UPDATE revisions SET image = ? WHERE id = ?", image, revision)

    def forget_images(self) -> None:
        self._db.run("UPDATE revisions SET image = NULL")

    def server_tools(self, agent: str, server: str) -> list[Json]:
        """As that server last listed them."""
        sql = "SELECT tools FROM server_tools WHERE agent = ? AND server = ?"
        return list(json.loads(self._db.value(sql, agent, server) or "[]"))

    def set_server_tools(self, agent: str, server: str, tools: list[Json]) -> None:
        self._db.run("REPLACE INTO server_tools VALUES (?, ?, ?)", agent, server, json.dumps(tools))

    def keep_stock(self, shipped: Revision) -> None:
        """What a version shipped is the base against which the next one is merged."""
        sql = "INSERT OR IGNORE INTO stocks VALUES (?, ?)"
        self._db.run(sql, shipped.stock, shipped.model_dump_json())

    def stock(self, digest: str) -> Revision:
        content = self._db.value("SELECT content FROM stocks WHERE digest = ?", digest)
        return Revision.model_validate_json(content)
