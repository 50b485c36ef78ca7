"""/usage."""

import re
from datetime import date

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.access import is_person
from selfwright_bot.domain.agents import MAIN, title
from selfwright_bot.domain.feature import Command, Feature, Invocation
from selfwright_bot.store.spending import SpendingTotal
from selfwright_bot.store.store import Store
from selfwright_bot.turns.budget import Budget, day, money

_LISTED = 10
_USAGE = (
    "Write /usage, or /usage cap 50 to allow $50 today. /usage cap 5 telegram:1234 sets one "
    "person's. For earlier days, write /usage yesterday, /usage 2027-01-31 or /usage 7d."
)


def usage_feature(store: Store, budget: Budget, *, team_mode: bool) -> Feature:
    def usage(call: Invocation) -> str:
        if call.words[:1] == ["cap"]:
            return set_cap(call)
        period, first, last = _period(" ".join(call.words).lower())
        total = sum(each.dollars for each in store.spending.totals(first, "agent", until=last))
        lines = [f"{period} (UTC): about {money(total)}"]
        me = call.message.sender.id
        if first == day():
            lines[0] += f" of {money(budget.cap)}"
            lines.append(f"Last 30 days: about {money(store.spending.since(day(29)))}")
            if (cap := budget.cap_of(me)) is not None:
                own = store.spending.of_person(first, me)
                lines.append(f"Yours today: about {money(own)} of {money(cap)}")
        only = me if team_mode and not call.by_admin else None
        audience = call.conversation.space().audience
        for by in ("agent", "person"):
            totals = store.spending.totals(first, by, until=last, person=only, audience=audience)
            lines += [f"{period} by {by}{', yours alone' if only else ''}:"] if totals else []
            lines += [
                _line(agent_name(each.name) if by == "agent" else each.name, each)
                for each in totals[:_LISTED]
            ]
            lines += [f"  and {len(totals) - _LISTED} more"] if totals[_LISTED:] else []
        return "\n".join(lines)

    def agent_name(id: str) -> str:
        return title(id) if id == MAIN else f"{store.agents.get(id).name} ({id})"

    def set_cap(call: Invocation) -> str:
        person = next(filter(is_person, call.words), None)
        rest = " ".join(word for word in call.words if word != person)
        if not (amount := re.fullmatch(r"cap \$?([0-9]{1,7}(\.[0-9]{1,6})?)", rest)):
            raise Refused(_USAGE)
        if not call.by_admin:
            raise Refused("Only an admin can change the cap.")
        budget.set_cap(amount[1], person, call.message.sender)
        whose = f" for {store.people.named(person)}" if person else ""
        setting = "SELFWRIGHT_PERSON_DOLLARS" if person else "SELFWRIGHT_DAILY_DOLLARS"
        return f"Today's cap{whose} is {money(float(amount[1]))}. {setting} sets it for good."

    help = "Tokens and cost: /usage [yesterday|DATE|7d]. Admins: /usage cap DOLLARS [ID]"
    return Feature(commands=[Command("usage", help, usage)], reconcile=[budget.reconcile])


def _period(words: str) -> tuple[str, str, str]:
    """Its title, and its first and last day."""
    if words in ("", "today", "1d"):
        return "Today", day(), day()
    if words == "yesterday":
        return "Yesterday", day(1), day(1)
    if days := re.fullmatch(r"([1-9][0-9]{0,3})d", words):
        return f"Last {days[1]} days", day(int(days[1]) - 1), day()
    try:
        one = date.fromisoformat(words).isoformat()
    except ValueError:
        raise Refused(_USAGE) from None
    if one > day():
        raise Refused(f"That day has not come yet. Today is {day()} in UTC.")
    return one, one, one


def _line(name: str, total: SpendingTotal) -> str:
    tokens = f"{total.tokens_in:,} tokens in, {total.tokens_out:,} out"
    if total.tokens_cached:
        tokens += f"; {total.tokens_cached / total.tokens_in:.0%} of the input read from cache"
    return f"  {' '.join(name.split())}: {money(total.dollars)}, {tokens}"
