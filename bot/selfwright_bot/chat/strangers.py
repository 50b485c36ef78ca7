"""People who are not let in yet: their one line, their card, and the first admin's pairing code."""

import hmac
import re
import secrets
import time
from collections import Counter

from selfwright_bot.chat.access import Access, is_person
from selfwright_bot.chat.events import Card, Message, Tap
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.errors import Refused
from selfwright_bot.store.people import Knock
from selfwright_bot.store.store import Store

MOST_CARDS_AN_HOUR = 5
MOST_GUESSES = 5
_HOUR = 3600
_DAY = 24 * _HOUR
_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
_CODE_LENGTH = 12  # 60 bits.


class Strangers:
    PREFIX = "person:"

    def __init__(self, store: Store, access: Access, outbox: Outbox, card_seconds: float) -> None:
        self._store = store
        self._access = access
        self._outbox = outbox
        self._card_seconds = card_seconds
        self._code = ""
        self._guesses: Counter[str] = Counter()

    def start_pairing(self) -> str:
        """It is kept in memory alone, so it works once, and only for this run."""
        self._code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(_CODE_LENGTH))
        return "-".join(re.findall("....", self._code))

    def meet(self, message: Message) -> None:
        sender = message.sender.id
        if self._pairs(message):
            self._code = ""
            self._access.set_role(sender, "admin")
            self._outbox.say(message.place, "You are the first admin. Write to me, or try !help.")
            return
        now, people = time.time(), self._store.people
        if people.knocked(sender, since=now - _DAY):
            return
        if self._code:
            line = "Sorry, I have no admin yet. If you run me, send me the pairing code directly."
        elif not is_person(sender):
            line = "Sorry, I can only talk to people who write under their own name."
        elif people.count_knocks(since=now - _HOUR) >= MOST_CARDS_AN_HOUR:
            line = f"Sorry, I can't talk to you yet. Ask an admin to let in {sender}."
        else:
            line = "Sorry, I can't talk to you yet. I have asked an admin to let you in."
            self._outbox.show_card(_card(people.add_knock(message)))
        self._outbox.say(message.place, line, once=f"stranger:{sender}:{now // _DAY}")

    def vet(self, tap: Tap) -> None:
        self.check()
        if outcome := self._knock_on(tap.card).outcome:
            raise Refused(f"This card is closed. {outcome}")

    def decide(self, tap: Tap) -> str:
        knock = self._knock_on(tap.card)
        if tap.approve:
            if not self._access.is_admin(knock.message.sender.id):
                self._access.set_role(knock.message.sender.id, "user")
            self._outbox.say(knock.message.place, "You have been let in. What can I do for you?")
        self._close(knock, f"{'Approved' if tap.approve else 'Rejected'} by {tap.sender.name}.")
        return "Approved." if tap.approve else "Rejected."

    def check(self) -> None:
        for knock in self._store.people.open_knocks():
            if time.time() >= knock.at + self._card_seconds:
                self._close(knock, "Expired: no admin answered in time.")

    def _pairs(self, message: Message) -> bool:
        if not self._code or not message.private or not is_person(message.sender.id):
            return False
        guess = re.sub(r"^[/!]\w+|[\s`-]", "", message.text.strip()).upper()
        if len(guess) != _CODE_LENGTH:
            return False
        self._guesses[message.sender.id] += 1
        allowed = self._guesses[message.sender.id] <= MOST_GUESSES
        return allowed and hmac.compare_digest(guess.encode(), self._code.encode())

    def _close(self, knock: Knock, outcome: str) -> None:
        with self._store.transaction():
            self._outbox.show_card(_card(self._store.people.close_knock(knock.id, outcome)))

    def _knock_on(self, card: str) -> Knock:
        number = re.match(rf"{self.PREFIX}([0-9]{{1,15}}):", card)
        knock = self._store.people.knock(int(number[1])) if number else None
        if not knock or _card(knock).id != card:
            raise Refused("This card is not one of mine, so it can't be answered.")
        return knock


def _card(knock: Knock) -> Card:
    message = knock.message
    return Card(
        id=f"{Strangers.PREFIX}{knock.id}:{knock.at:.0f}",
        title="Someone new wants to talk",
        facts=(("Who", str(message.sender)), ("They wrote", message.text[:200] or "(no text)")),
        details=f"+ user {message.sender.id}",
        status=knock.outcome or "Waiting for an admin.",
        open=not knock.outcome,
        link=message.link,
    )
