"""Tokens and their estimated cost, by day, agent and person."""

from dataclasses import dataclass
from typing import Literal

from selfwright_bot.domain.chat import Person
from selfwright_bot.domain.usage import Usage
from selfwright_bot.store.database import Tables

_ADDING = (
    "ON CONFLICT (day, agent, person) DO UPDATE SET tokens_in = tokens_in + excluded.tokens_in,"
    " tokens_out = tokens_out + excluded.tokens_out, dollars = dollars + excluded.dollars"
)


@dataclass(frozen=True)
class SpendingTotal:
    name: str
    tokens_in: int  # With the cached ones.
    tokens_out: int
    dollars: float


class Spending(Tables):
    def add(self, day: str, agent: str, person: Person, usage: Usage, dollars: float) -> None:
        self._db.run(
            f"INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?) {_ADDING}",
            day,
            agent,
            person.id,
            str(person),
            usage.input + usage.cache_read + usage.cache_write,
            usage.output,
            dollars,
        )

    def since(self, day: str) -> float:
        return float(self._db.value("SELECT total(dollars) FROM spending WHERE day >= ?", day))

    def bring_back_to(self, today: str) -> None:
        """Count all that is dated later as today's."""
        sql = "SELECT 1 FROM spending WHERE day > ? UNION SELECT 1 FROM day_caps WHERE day > ?"
        if not self._db.value(sql, today, today):
            return
        with self._db.transaction():
            self._db.run(
                "INSERT INTO spending SELECT ?, agent, person, name, tokens_in, tokens_out, dollars"
                f" FROM spending WHERE day > ? {_ADDING}",
                today,
                today,
            )
            self._db.run("DELETE FROM spending WHERE day > ?", today)
            self._db.run("UPDATE OR REPLACE day_caps SET day = ? WHERE day > ?", today, today)

    def cap_on(self, day: str) -> float | None:
        """The cap that an admin has set for that day alone."""
        dollars: float | None = self._db.value("SELECT dollars FROM day_caps WHERE day = ?", day)
        return dollars

    def set_cap(self, day: str, dollars: float) -> None:
        self._db.run("REPLACE INTO day_caps VALUES (?, ?)", day, dollars)

    def totals(self, since: str, by: Literal["agent", "person"]) -> list[SpendingTotal]:
        rows = self._db.rows(
            f"SELECT {'agent' if by == 'agent' else 'name'}, sum(tokens_in), sum(tokens_out),"
            f" total(dollars) FROM spending WHERE day >= ? GROUP BY {by} ORDER BY 4 DESC",
            since,
        )
        return [SpendingTotal(*row) for row in rows]
