"""/updates, and its card. The stored card is the whole record, so a tap asks for what it shows."""

import asyncio
import secrets
import time
from dataclasses import replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.advisories import outdated
from selfwright_bot.changes.advisories.lookups import Lookups, PackageFacts
from selfwright_bot.changes.advisories.outdated import Update
from selfwright_bot.changes.advisories.review import came_along, chosen
from selfwright_bot.changes.asking.packages import MOST_PACKAGES
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import Conversation
from selfwright_bot.domain.change import Asker
from selfwright_bot.domain.chat import Card, Choice, Message, Tap
from selfwright_bot.domain.feature import CardKind, Command, Invocation
from selfwright_bot.domain.text import clip
from selfwright_bot.store.store import Store

_KIND = "updates"
_CHOICES = ("first", "second", "third", "fourth", "fifth")
_OPEN_SECONDS = 24 * 3600
_AGAIN = "Write /updates for a new list."
_TO, _ANEW = " to ", ", with its other packages fetched anew"


class Updates:
    def __init__(
        self,
        store: Store,
        lookups: Lookups,
        requests: ChangeRequests,
        outbox: Outbox,
        access: Access,
    ) -> None:
        self._store = store
        self._lookups = lookups
        self._requests = requests
        self._outbox = outbox
        self._access = access
        self.command = Command(_KIND, "Which packages are outdated or vulnerable", self._list)
        self.cards = CardKind(_KIND, self._vet, self._decide, choices=_CHOICES, admins_only=False)

    def close_old(self) -> None:
        for chat in self._store.posts.chats_with_open_cards():
            for card in self._store.posts.open_cards(chat):
                if card.id.startswith(f"{_KIND}:") and _age(card) > _OPEN_SECONDS:
                    self._close(card, f"This list is out of date. {_AGAIN}")

    async def _list(self, call: Invocation) -> str:
        conversation, learned = call.conversation, PackageFacts()
        revision = self._store.agents.live(conversation.agent).content
        everything = list(dict.fromkeys([*chosen(revision), *came_along(revision)]))
        await self._lookups.fill(learned, everything, everything)
        report = await asyncio.to_thread(outdated.report, revision, learned)
        if not (offered := outdated.updates(revision, learned)):
            return report
        start = f"{_KIND}:{conversation.id}:"
        card = _card(f"{start}{int(time.time()):x}:{secrets.token_hex(5)}", offered)
        with self._store.transaction():
            for earlier in self._store.posts.open_cards(conversation.place.whole_chat):
                if earlier.id.startswith(start):
                    self._close(earlier, "There is a newer list below.")
            self._outbox.answer(call.message.place, report)
            self._outbox.put(card.id, call.message.place, card)
        return ""

    def _vet(self, tap: Tap) -> None:
        self._opened(tap)

    def _opened(self, tap: Tap) -> tuple[Card, Conversation, Message]:
        card = self._store.posts.card(tap.card)
        if not (card and card.open):
            raise Refused(f"This list is closed. {_AGAIN}")
        conversation = self._store.conversations.get(int(card.id.split(":")[1]))
        if self._store.agents.get(conversation.agent).retired:
            raise Refused(f"This list is of an agent that has been retired. {_AGAIN}")
        is_private_channel = bool(conversation.audience) and not conversation.private
        cause = Message(
            conversation.place,
            card.id,
            tap.sender,
            "/updates",
            private=conversation.private,
            private_channel=is_private_channel,
        )
        is_anothers = conversation.private and conversation.audience not in (
            None,
            "",
            tap.sender.id,
        )
        if is_anothers or not self._access.may_talk(cause):
            raise Refused("Only someone who may talk to me here can ask for an update.")
        if tap.choice and tap.choice not in (each.name for each in card.choices):
            raise Refused("This card has no such button.")
        return card, conversation, cause

    def _decide(self, tap: Tap) -> str:
        card, conversation, cause = self._opened(tap)
        if not (tap.approve or tap.choice):
            return self._close(card, f"Dismissed by {tap.sender.name}.")
        facts = [card.facts[_CHOICES.index(tap.choice)]] if tap.choice else card.facts
        live = self._store.agents.live(conversation.agent).content
        wanted = {
            key: new for key, text in facts if (new := outdated.updated(live, _read(key, text)))
        }
        if len(wanted) < len(facts):
            return self._close(card, f"That has changed since, so nothing was asked for. {_AGAIN}")
        asker = Asker(conversation=conversation.id, cause=cause, resumes=False)
        try:
            change = self._requests.ask(
                conversation.agent, asker, wanted, "Asked for with the updates command."
            )
        except Refused as refusal:
            return str(refusal)
        rest = " For the others, write /updates again." * bool(tap.choice)
        return self._close(
            card, f"{tap.sender.name} has asked for it, as change {change.id}.{rest}"
        )

    def _close(self, card: Card, status: str) -> str:
        self._outbox.show_card(replace(card, open=False, status=status))
        return status


def _card(id: str, offered: list[Update]) -> Card:
    shown = offered[:MOST_PACKAGES]
    alone = zip(_CHOICES, shown if len(shown) > 1 else [], strict=False)
    later = f" {len(offered) - len(shown)} more can follow." * (len(offered) > len(shown))
    return Card(
        id=id,
        title="Ask for this update?" if len(shown) == 1 else f"Ask for these {len(shown)} updates?",
        facts=tuple((each.key, _written(each)) for each in shown),
        details="",
        status=f"An update is tried first, and then needs an admin's approval.{later}",
        open=True,
        buttons=("Update", "Dismiss"),
        choices=tuple(Choice(name, clip(f"Only {each.key}", 60)) for name, each in alone),
        for_admins=False,
    )


def _written(update: Update) -> str:
    return update.old + (_ANEW if update.new == update.old else _TO + update.new)


def _read(key: str, text: str) -> Update:
    old, _, new = text.removesuffix(_ANEW).partition(_TO)
    return Update(key, old, new or old)


def _age(card: Card) -> float:
    return time.time() - int(card.id.split(":")[2], 16)
