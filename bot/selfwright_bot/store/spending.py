"""Tokens and their estimated cost, by day, agent and person."""

from dataclasses import dataclass
from typing import Literal

from selfwright_bot.domain.agents import MAIN
from selfwright_bot.domain.chat import Person
from selfwright_bot.domain.usage import Usage
from selfwright_bot.store.database import Tables

_ADDING = (
    "ON CONFLICT (day, agent, person) DO UPDATE SET tokens_in = tokens_in + excluded.tokens_in,"
    " tokens_out = tokens_out + excluded.tokens_out, dollars = dollars + excluded.dollars,"
    " tokens_cached = tokens_cached + excluded.tokens_cached"
)


@dataclass(frozen=True)
class SpendingTotal:
    name: str
    tokens_in: int  # With the cached ones.
    tokens_out: int
    dollars: float
    tokens_cached: int


class Spending(Tables):
    def add(self, day: str, agent: str, person: Person, usage: Usage, dollars: float) -> None:
        self._db.run(
            f"INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?, ?) {_ADDING}",
            day,
            agent,
            person.id,
            str(person),
            usage.prompt,
            usage.output,
            dollars,
            usage.cache_read,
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
                "INSERT INTO spending SELECT ?, agent, person, name, tokens_in, tokens_out,"
                f" dollars, tokens_cached FROM spending WHERE day > ? {_ADDING}",
                today,
                today,
            )
            self._db.run("DELETE FROM spending WHERE day > ?", today)
            for caps in ("day_caps", "person_caps"):
                self._db.run(f"UPDATE OR REPLACE {caps} SET day = ?1 WHERE day > ?1", today)

    def cap_on(self, day: str) -> float | None:
        """The cap that an admin has set for that day alone."""
        dollars: float | None = self._db.value("SELECT dollars FROM day_caps WHERE day = ?", day)
        return dollars

    def set_cap(self, day: str, dollars: float) -> None:
        self._db.run("REPLACE INTO day_caps VALUES (?, ?)", day, dollars)

    def of_person(self, day: str, person: str) -> float:
        sql = "SELECT total(dollars) FROM spending WHERE day >= ? AND person = ?"
        return float(self._db.value(sql, day, person))

    def person_cap_on(self, day: str, person: str) -> float | None:
        sql = "SELECT dollars FROM person_caps WHERE day = ? AND person = ?"
        dollars: float | None = self._db.value(sql, day, person)
        return dollars

    def set_person_cap(self, day: str, person: str, dollars: float) -> None:
        self._db.run("REPLACE INTO person_caps VALUES (?, ?, ?)", day, person, dollars)

    def totals(
        self,
        since: str,
        by: Literal["agent", "person"],
        *,
        until: str = "9999",
        person: str | None = None,
        audience: str = "",
    ) -> list[SpendingTotal]:
        """An agent that `audience` does not know of counts as the main one, so no sum shows it."""
        agent = f"iif(audience IN ('', ?4), agent, '{MAIN}')"
        rows = self._db.rows(
            f"SELECT {agent}, spending.name, sum(tokens_in), sum(tokens_out), total(dollars),"
            " sum(tokens_cached), max(day) FROM spending JOIN agents ON id = agent"
            " WHERE day BETWEEN ?1 AND ?2 AND person = coalesce(?3, person)"
            f" GROUP BY {'1' if by == 'agent' else 'person'} ORDER BY 5 DESC",
            *(since, until, person, audience),
        )
        return [SpendingTotal(row[0] if by == "agent" else row[1], *row[2:6]) for row in rows]
