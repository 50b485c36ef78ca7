"""Schedules, each as one JSON document."""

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
    paused: bool = False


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
            None if schedule.paused else schedule.due,
            schedule.model_dump_json(),
        )

    def remove(self, id: int) -> None:
        self._db.run("DELETE FROM schedules WHERE id = ?", id)

    def remove_in(self, conversation: int) -> None:
        self._db.run("DELETE FROM schedules WHERE conversation = ?", conversation)

    def all(self) -> list[Schedule]:
        bodies = self._db.values("SELECT body FROM schedules ORDER BY id")
        return [Schedule.model_validate_json(body) for body in bodies]

    def due_by(self, moment: float) -> list[Schedule]:
        bodies = self._db.values("SELECT body FROM schedules WHERE due <= ? ORDER BY due", moment)
        return [Schedule.model_validate_json(body) for body in bodies]
