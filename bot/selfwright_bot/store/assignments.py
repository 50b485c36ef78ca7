"""Each builder's latest task."""

from selfwright_bot.domain.assignment import Assignment, Stage
from selfwright_bot.store.database import Tables


class Assignments(Tables):
    def save(self, task: Assignment) -> None:
        sql = "REPLACE INTO assignments VALUES (?, ?, ?)"
        self._db.run(sql, task.builder, task.stage.value, task.model_dump_json())

    def of(self, builder: str) -> Assignment | None:
        body = self._db.value("SELECT body FROM assignments WHERE builder = ?", builder)
        return Assignment.model_validate_json(body) if body else None

    def working(self) -> list[Assignment]:
        sql = "SELECT body FROM assignments WHERE stage = ?"
        return list(map(Assignment.model_validate_json, self._db.values(sql, Stage.WORKING.value)))
