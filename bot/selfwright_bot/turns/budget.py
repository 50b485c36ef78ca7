"""The daily cap on what the model may cost, and /usage. A day is a UTC day."""

import re
from datetime import UTC, datetime, timedelta

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import Person
from selfwright_bot.domain.events import CapChanged, Publish
from selfwright_bot.domain.feature import Command, Feature, Invocation
from selfwright_bot.domain.usage import Usage
from selfwright_bot.model.prices import dollars
from selfwright_bot.store.store import Store

_WARN_AT = 0.8
_LISTED = 10
_RAISE = "An admin can raise it for today with /usage cap DOLLARS."


class OverBudget(Exception):
    """No model call may be made now. What waits for one is kept."""


def _day(days_ago: int = 0) -> str:
    return (datetime.now(UTC) - timedelta(days_ago)).date().isoformat()


def _money(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}"


class Budget:
    def __init__(
        self, store: Store, outbox: Outbox, publish: Publish, daily_dollars: float
    ) -> None:
        self._store = store
        self._outbox = outbox
        self._publish = publish
        self._daily_dollars = daily_dollars

    @property
    def cap(self) -> float:
        today = self._store.spending.cap_on(_day())
        return self._daily_dollars if today is None else today

    @property
    def spent(self) -> float:
        return self._store.spending.since(_day())

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.cap

    def require_room(self) -> None:
        if self.is_spent:
            raise OverBudget(
                f"Today's budget of {_money(self.cap)} is used up. Your message is kept until "
                f"midnight UTC. {_RAISE}"
            )

    def charge(self, model: str, agent: str, person: Person, usage: Usage) -> None:
        with self._store.transaction():
            before, cost = self.spent, dollars(model, usage)
            self._store.spending.add(_day(), agent, person, usage, cost)
            if before < self.cap <= before + cost:
                news = f"Today's budget of {_money(self.cap)} is used up, so model calls stop."
            elif before < _WARN_AT * self.cap <= before + cost:
                news = f"{_WARN_AT:.0%} of today's budget of {_money(self.cap)} is used."
            else:
                return
            self._outbox.tell_admins(f"{news} {_RAISE}")

    def feature(self) -> Feature:
        help = "Tokens and cost. Admins raise the cap with /usage cap DOLLARS"
        return Feature(commands=[Command("usage", help, self._usage)], reconcile=[self._reconcile])

    def _reconcile(self) -> None:
        """What was spent while the clock was fast would count on each day until then."""
        self._store.spending.bring_back_to(_day())

    def _usage(self, call: Invocation) -> str:
        if not call.words:
            return self._report()
        amount = re.fullmatch(r"cap \$?([0-9]{1,7}(\.[0-9]{1,6})?)", " ".join(call.words))
        if not amount:
            raise Refused("Write /usage, or /usage cap 50 to allow $50 today.")
        if not call.by_admin:
            raise Refused("Only an admin can change the cap.")
        self._store.spending.set_cap(_day(), float(amount[1]))
        self._store.audit.add(str(call.message.sender), "cap set", f"{_day()} ${amount[1]}")
        self._publish(CapChanged())
        return f"Today's cap is {_money(self.cap)}. SELFWRIGHT_DAILY_DOLLARS sets it for good."

    def _report(self) -> str:
        spending = self._store.spending
        lines = [
            f"Today (UTC): about {_money(self.spent)} of {_money(self.cap)}",
            f"Last 30 days: about {_money(spending.since(_day(29)))}",
        ]
        for by in ("agent", "person"):
            totals = spending.totals(_day(), by)
            lines += [f"Today by {by}:"] if totals else []
            lines += [
                f"  {each.name}: {_money(each.dollars)}, {each.tokens_in:,} tokens in, "
                f"{each.tokens_out:,} out"
                for each in totals[:_LISTED]
            ]
            lines += [f"  and {len(totals) - _LISTED} more"] if totals[_LISTED:] else []
        return "\n".join(lines)
