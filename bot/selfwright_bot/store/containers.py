"""The container that each space should have, so that the next start of the bot can adopt it."""

from dataclasses import dataclass

from selfwright_bot.domain.agents import Space
from selfwright_bot.store.database import Tables


@dataclass(frozen=True)
class StoredContainer:
    space: Space
    slot: int
    boot: str
    revision: int
    fingerprint: str  # See `Shares.fingerprint`.


class Containers(Tables):
    def save(self, container: StoredContainer) -> None:
        space = container.space
        self._db.run(
            "REPLACE INTO containers VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(space.agent, space.audience, space.server),
            *(container.slot, container.boot, container.revision, container.fingerprint),
        )

    def remove(self, space: Space) -> None:
        sql = "DELETE FROM containers WHERE agent = ? AND audience = ? AND server = ?"
        self._db.run(sql, space.agent, space.audience, space.server)

    def clear(self) -> None:
        self._db.run("DELETE FROM containers")

    def all(self) -> list[StoredContainer]:
        rows = self._db.rows(
            "SELECT agent, audience, server, slot, boot, revision, fingerprint FROM containers"
        )
        return [StoredContainer(Space(*row[:3]), *row[3:]) for row in rows]
