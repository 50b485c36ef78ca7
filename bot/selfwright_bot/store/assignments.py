"""Builders' tasks: those that wait, those under way, and the drafts that passed."""

from pydantic import ValidationError

from selfwright_bot.domain.assignment import Assignment, Stage
from selfwright_bot.store.database import Tables


class Assignments(Tables):
    def save(self, task: Assignment) -> None:
        """A new one is given its id."""
        sql = "REPLACE INTO assignments VALUES (?, ?, ?, ?) RETURNING id"
        body = task.model_dump_json(exclude={"id"})
        task.id = self._db.value(sql, task.id, task.builder, task.stage.value, body)

    def get(self, id: int | None) -> Assignment | None:
        return next(iter(self._where("id = ?", id)), None)

    def having(self, builder: str, *stages: Stage) -> list[Assignment]:
        """Oldest first. One that is damaged counts as none, so that others can be given."""
        marks = ", ".join("?" * len(stages))
        values = (stage.value for stage in stages)
        return self._where(f"builder = ? AND stage IN ({marks})", builder, *values)

    def of(self, builder: str) -> Assignment | None:
        """The one that it is working on."""
        return next(iter(self.having(builder, Stage.WORKING)), None)

    def is_queued_in(self, conversation: int) -> bool:
        queued = self._where("stage = ?", Stage.QUEUED.value)
        return any(task.conversation == conversation for task in queued)

    def builders(self, stage: Stage) -> list[str]:
        sql = "SELECT DISTINCT builder FROM assignments WHERE stage = ?"
        return self._db.values(sql, stage.value)

    def keep_only(self, builder: str, kept: list[Assignment]) -> None:
        marks = ", ".join("?" * len(kept))
        sql = f"DELETE FROM assignments WHERE builder = ? AND id NOT IN ({marks})"
        self._db.run(sql, builder, *(task.id for task in kept))

    def _where(self, condition: str, *parameters: object) -> list[Assignment]:
        sql = f"SELECT id, CAST(body AS BLOB) FROM assignments WHERE {condition} ORDER BY id"
        tasks = []
        for id, body in self._db.rows(sql, *parameters):
            try:
                tasks.append(Assignment.model_validate_json(body).model_copy(update={"id": id}))
            except ValidationError:
                continue
        return tasks
