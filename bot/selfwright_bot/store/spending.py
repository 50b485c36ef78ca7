"""Tokens and their estimated cost, by day, agent and person."""

from dataclasses import dataclass
from typing import Literal

from selfwright_bot.domain.chat import Person
from selfwright_bot.domain.usage import Usage
from selfwright_bot.store.database import Tables


@dataclass(frozen=True)
class SpendingTotal:
    name: str
    tokens_in: int  # With the cached ones.
    tokens_out: int
    dollars: float


class Spending(Tables):
    def add(self, day: str, agent: str, person: Person, usage: Usage, dollars: float) -> None:
        self._db.run(
            "INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (day, agent, person)"
            " DO UPDATE SET tokens_in = tokens_in + excluded.tokens_in,"
            " tokens_out = tokens_out + excluded.tokens_out, dollars = dollars + excluded.dollars",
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
