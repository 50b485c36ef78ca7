"""The daily caps on what the model may cost: the team's, and each person's. A day is a UTC day."""

import time
from datetime import UTC, datetime, timedelta

from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import Person
from selfwright_bot.domain.events import CapChanged, Publish
from selfwright_bot.domain.usage import Usage
from selfwright_bot.model.prices import dollars
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import causes_of_work

_WARN_AT = 0.8
_RAISE = "An admin can raise it for today with /usage cap DOLLARS"
_GO_ON = "A daily cap held up your work for {}. Go on with it now."


class OverBudget(Exception):
    """No model call may be made now. What waits for one is kept."""

    def __init__(self, text: str, once: str = "") -> None:
        super().__init__(text)
        self.once = once  # Names this news, if it is for one person while others go on.


def day(days_ago: int = 0) -> str:
    return (datetime.now(UTC) - timedelta(days_ago)).date().isoformat()


def money(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}"


class Budget:
    def __init__(
        self,
        store: Store,
        outbox: Outbox,
        publish: Publish,
        daily_dollars: float,
        person_dollars: float | None = None,
    ) -> None:
        self._store = store
        self._outbox = outbox
        self._publish = publish
        self._daily_dollars = daily_dollars
        self._person_dollars = person_dollars

    @property
    def cap(self) -> float:
        today = self._store.spending.cap_on(day())
        return self._daily_dollars if today is None else today

    @property
    def spent(self) -> float:
        return self._store.spending.since(day())

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.cap

    def cap_of(self, person: str) -> float | None:
        today = self._store.spending.person_cap_on(day(), person)
        return self._person_dollars if today is None else today

    def is_spent_by(self, person: Person) -> bool:
        """Whether they have reached their own cap."""
        cap = self.cap_of(person.id)
        return cap is not None and self._store.spending.of_person(day(), person.id) >= cap

    def used_up(self, person: Person) -> str:
        cap = money(self.cap_of(person.id) or 0)
        return f"{person.name} has used up their {cap} for today. {_RAISE} {person.id}."

    def require_room(self, person: Person) -> None:
        kept = "Your message is kept until midnight UTC."
        if self.is_spent:
            raise OverBudget(f"Today's budget of {money(self.cap)} is used up. {kept} {_RAISE}.")
        if self.is_spent_by(person):
            once = f"cap:{person.id}:{self.cap_of(person.id)}:{time.time() // 3600}"
            raise OverBudget(f"{self.used_up(person)} {kept}", once)

    def has_work_within_caps(self, conversation: int) -> bool:
        causes = causes_of_work(self._store.conversations, conversation)
        return any(not self.is_spent_by(cause.sender) for cause in causes)

    def let_others_first(self, conversation: int) -> bool:
        """Put what waits for people at their cap behind the rest. False if there is no rest."""
        if self.is_spent or not self.has_work_within_caps(conversation):
            return False
        conversations = self._store.conversations
        with self._store.transaction():
            waiting = conversations.pending(conversation)
            cause = conversations.get(conversation).cause
            if cause and self.is_spent_by(cause.sender):
                conversations.close_turn(conversation)
                conversations.add_pending(conversation, cause, _GO_ON.format(cause.sender), True)
            for each in waiting:
                if each.wakes and self.is_spent_by(each.cause.sender):
                    conversations.put_last(each)
        return True

    def charge(self, model: str, agent: str, person: Person, usage: Usage) -> None:
        with self._store.transaction():
            before, cost = self.spent, dollars(model, usage) + usage.fee
            had_room = not self.is_spent_by(person)
            self._store.spending.add(day(), agent, person, usage, cost)
            if had_room and self.is_spent_by(person):
                self._outbox.tell_admins(self.used_up(person))
            if before < self.cap <= before + cost:
                news = f"Today's budget of {money(self.cap)} is used up, so model calls stop."
            elif before < _WARN_AT * self.cap <= before + cost:
                news = f"{_WARN_AT:.0%} of today's budget of {money(self.cap)} is used."
            else:
                return
            self._outbox.tell_admins(f"{news} {_RAISE}.")

    def set_cap(self, amount: str, person: str | None, by: Person) -> None:
        """For today alone: one person's, or the team's."""
        if person:
            self._store.spending.set_person_cap(day(), person, float(amount))
        else:
            self._store.spending.set_cap(day(), float(amount))
        whose = f" for {person}" if person else ""
        self._store.audit.add(str(by), "cap set", f"{day()} ${amount}{whose}")
        self._publish(CapChanged())

    def reconcile(self) -> None:
        """What was spent while the clock was fast would count on each day until then."""
        self._store.spending.bring_back_to(day())
