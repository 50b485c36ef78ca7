"""Agents, and the revisions that they run."""

from dataclasses import dataclass

from selfwright_bot.store.database import Tables
from selfwright_workers.revision import Revision

MAIN = "main"


@dataclass(frozen=True)
class Agent:
    id: str
    name: str
    revision: int  # The live one.
    generation: int
    boot: str | None  # What its container should have been started as. None while it is stopped.


@dataclass(frozen=True)
class Numbered:
    """A revision in the store. Its content never changes; its image can be built again."""

    id: int
    content: Revision
    image: str | None


class Agents(Tables):
    def add(self, id: str, name: str, revision: int) -> None:
        self._db.run("INSERT INTO agents (id, name, revision) VALUES (?, ?, ?)", id, name, revision)

    def get(self, id: str) -> Agent:
        return Agent(**self._db.rows("SELECT * FROM agents WHERE id = ?", id)[0])

    def all(self) -> list[Agent]:
        return [Agent(**row) for row in self._db.rows("SELECT * FROM agents ORDER BY rowid")]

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
        self._db.run("UPDATE agents SET revision = ? WHERE id = ?", revision, id)

    def add_revision(self, content: Revision, image: str | None) -> Numbered:
        id = self._db.value(
            "INSERT INTO revisions (content, image) VALUES (?, ?) RETURNING id",
            content.model_dump_json(),
            image,
        )
        return Numbered(id, content, image)

    def revision(self, id: int) -> Numbered:
        content, image = self._db.rows("SELECT content, image FROM revisions WHERE id = ?", id)[0]
        return Numbered(id, Revision.model_validate_json(content), image)

    def live(self, agent: str) -> Numbered:
        return self.revision(self.get(agent).revision)

    def set_image(self, revision: int, image: str) -> None:
        self._db.run("UPDATE revisions SET image = ? WHERE id = ?", image, revision)

    def forget_images(self) -> None:
        self._db.run("UPDATE revisions SET image = NULL")
