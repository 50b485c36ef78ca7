"""Tokens and their estimated cost, by day, agent and person."""

from dataclasses import dataclass
from typing import Literal

from selfwright_bot.chat.events import Person
from selfwright_bot.model.protocol import Usage
from selfwright_bot.store.database import Tables


@dataclass(frozen=True)
class Share:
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

    def shares(self, since: str, by: Literal["agent", "person"]) -> list[Share]:
        rows = self._db.rows(
            f"SELECT {'agent' if by == 'agent' else 'name'}, sum(tokens_in), sum(tokens_out),"
            f" total(dollars) FROM spending WHERE day >= ? GROUP BY {by} ORDER BY 4 DESC",
            since,
        )
        return [Share(*row) for row in rows]
