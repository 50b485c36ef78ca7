"""/pending: the open cards that someone can answer, and those that they have asked for."""

from collections.abc import Callable, Iterable, Sequence

from selfwright_bot.chat.cards import Cards
from selfwright_bot.domain.chat import Card, Person, Place, Tap
from selfwright_bot.domain.feature import Command, Invocation
from selfwright_bot.domain.text import clip, one_line
from selfwright_bot.store.store import Store

_MOST_LISTED = 30


def pending_command(
    store: Store, cards: Cards, others: Sequence[Callable[[Person], Iterable[str]]]
) -> Command:
    def run(call: Invocation) -> str:
        person, here = call.message.sender, store.current(call.message.place).whole_chat
        lists: dict[str, list[str]] = {"Waiting for you:": [], "You asked, and others decide:": []}
        yours, theirs = lists.values()
        private = [line for each in others for line in each(person)]
        for card, chats in _open_cards(store):
            is_yours = cards.would_count(Tap(person, card.id, approve=True))
            if not (is_yours or person.id in card.asked_by):
                continue
            if here in chats or call.message.private:
                (yours if is_yours else theirs).append(_line(card, chats, here, is_yours))
            else:
                private.append(card.title)
        if call.message.private:
            yours += private
        lines = [line for heading, each in lists.items() for line in _listed(heading, each)]
        if private and not call.message.private:
            lines.append(f"Elsewhere: {len(private)}. Write /pending in a direct message to me.")
        return "\n".join(lines) or "Nothing is waiting for you."

    return Command("pending", "What waits for you, and what you have asked for", run)


def _open_cards(store: Store) -> Iterable[tuple[Card, list[Place]]]:
    found: dict[str, tuple[Card, list[Place]]] = {}
    for chat in store.posts.chats_with_open_cards():
        for card in store.posts.open_cards(chat):
            found.setdefault(card.id, (card, []))[1].append(chat)
    return found.values()


def _line(card: Card, chats: list[Place], here: Place, is_yours: bool) -> str:
    title = clip(one_line(card.title), 150)
    if not is_yours:
        return title
    elsewhere = "with the admins' cards" if card.for_admins else "where it was asked for"
    return f"{title} ({'in this chat' if here in chats else elsewhere})"


def _listed(heading: str, lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _MOST_LISTED} more"] if len(lines) > _MOST_LISTED else []
    return [heading, *(f"- {line}" for line in lines[:_MOST_LISTED]), *more] if lines else []
