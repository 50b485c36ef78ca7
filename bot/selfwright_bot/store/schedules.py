"""Schedules, each as one JSON document."""

from pydantic import ValidationError

from selfwright_bot.domain.chat import Message
from selfwright_bot.store.database import Tables
from selfwright_workers.revision import Frozen


class Schedule(Frozen):
    id: int
    conversation: int
    cause: Message  # The message that set it. Its sender is the owner.
    task: str
    cron: str  # Empty if it runs once.
    zone: str
    due: float
    own_space: bool = False  # It was set in a private space. If not, it runs in the team's.
    paused: bool = False
    started: bool = False  # It runs once, and is kept out of sight in case an outage ends that run.
    failures: int = 0  # Of the run that is due.


class Schedules(Tables):
    def next_id(self) -> int:
        """Never one that was used before, so that a late /schedules cancel hits no other."""
        sql = "SELECT seq FROM sqlite_sequence WHERE name = 'schedules'"
        return int(self._db.value(sql) or 0) + 1

    def save(self, schedule: Schedule) -> None:
        self._db.run(
            "REPLACE INTO schedules VALUES (?, ?, ?, ?)",
            schedule.id,
            schedule.conversation,
            None if schedule.paused or schedule.started else schedule.due,
            schedule.model_dump_json(),
        )

    def remove(self, id: int) -> None:
        self._db.run("DELETE FROM schedules WHERE id = ?", id)

    def remove_in(self, conversation: int) -> None:
        self._db.run("DELETE FROM schedules WHERE conversation = ?", conversation)

    def get(self, id: int) -> Schedule | None:
        return next(iter(self._where("id = ?", id)), None)

    def all(self) -> list[Schedule]:
        return [each for each in self._where("1 ORDER BY id") if not each.started]

    def started(self) -> list[Schedule]:
        return [each for each in self._where("due IS NULL") if each.started]

    def due_by(self, moment: float) -> list[Schedule]:
        return self._where("due <= ? ORDER BY due", moment)

    def damaged(self) -> list[tuple[int, int]]:
        """The id and the conversation of each that can't be read. Nothing else returns those."""
        rows = self._db.rows("SELECT id, conversation, CAST(body AS BLOB) FROM schedules")
        return [(id, conversation) for id, conversation, body in rows if not _read(body)]

    def _where(self, condition: str, *parameters: object) -> list[Schedule]:
        sql = f"SELECT CAST(body AS BLOB) FROM schedules WHERE {condition}"
        return list(filter(None, map(_read, self._db.values(sql, *parameters))))


def _read(body: bytes) -> Schedule | None:
    try:
        return Schedule.model_validate_json(body)
    except ValidationError:
        return None
