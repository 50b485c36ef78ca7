"""Each builder's latest task."""

from pydantic import ValidationError

from selfwright_bot.domain.assignment import Assignment, Stage
from selfwright_bot.store.database import Tables


class Assignments(Tables):
    def save(self, task: Assignment) -> None:
        self._db.run("DELETE FROM assignments WHERE builder = ?", task.builder)
        sql = "INSERT INTO assignments (builder, stage, body) VALUES (?, ?, ?)"
        self._db.run(sql, task.builder, task.stage.value, task.model_dump_json())

    def of(self, builder: str) -> Assignment | None:
        """One that is damaged counts as none, so that the builder can be given another."""
        body = self._db.value("SELECT body FROM assignments WHERE builder = ?", builder)
        try:
            return Assignment.model_validate_json(body) if body else None
        except ValidationError:
            return None

    def working(self) -> list[str]:
        """The builders."""
        sql = "SELECT builder FROM assignments WHERE stage = ?"
        return self._db.values(sql, Stage.WORKING.value)
