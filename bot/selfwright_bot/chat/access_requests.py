"""People who are not let in yet: their one line, their card, and the first admin's pairing code."""

import hmac
import re
import secrets
import time
from collections import Counter
from dataclasses import replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.access import Access, is_person
from selfwright_bot.chat.cards import NOT_MINE
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.chat import Card, Message, Tap
from selfwright_bot.domain.text import clip
from selfwright_bot.store.people import AccessRequest
from selfwright_bot.store.store import Store

MOST_CARDS_AN_HOUR = 5
MOST_GUESSES = 5
KIND = "person"
_GLIMPSE = 200
_HOUR = 3600
_DAY = 24 * _HOUR
_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
_CODE_LENGTH = 12  # 60 bits.
_WELCOME = "You are the first admin. Write to me, or try /help."
_GUESS = re.compile(r"(?:[/!]\w+\s+)?`*(\w{4})[ -]?(\w{4})[ -]?(\w{4})`*\.?", re.ASCII)


class AccessRequests:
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

    def pairs(self, message: Message) -> bool:
        """Whether this was a try at the pairing code, and so is dealt with."""
        sender, place = message.sender.id, message.place
        guess = _GUESS.fullmatch(message.text.strip())
        if not (self._code and guess and message.addressed and is_person(sender)):
            return False
        self._guesses[sender] += 1
        allowed = self._guesses[sender] <= MOST_GUESSES
        if allowed and hmac.compare_digest("".join(guess.groups()).upper(), self._code):
            self._code = ""
            self._store.people.remember(message.sender)
            self._access.set_role(sender, "admin", message.sender)
            self._outbox.say(place, _WELCOME)
        elif self._access.may_talk(message):
            return False  # Any word of twelve letters looks like a guess.
        elif self._guesses[sender] < MOST_GUESSES:
            self._outbox.say(place, "That is not the pairing code. Copy it from where I run.")
        elif allowed:
            self._outbox.say(place, "That was your last try. Restart me for a new code.")
        return True

    def open(self, message: Message) -> None:
        """Answer a stranger, and ask the admins about them, once a day at most."""
        sender = message.sender.id
        now, people = time.time(), self._store.people
        if people.has_asked(sender, since=now - _DAY):
            return
        if self._code:
            line = "Sorry, I have no admin yet. If you run me, send me the pairing code."
        elif not is_person(sender):
            line = "Sorry, I can only talk to people who write under their own name."
        elif people.count_requests(since=now - _HOUR) >= MOST_CARDS_AN_HOUR:
            line = f"Sorry, I can't talk to you yet. Ask an admin to let in {sender}."
        else:
            line = "Sorry, I can't talk to you yet. I have asked an admin to let you in."
            self._outbox.show_card(_card(people.add_request(message)))
        self._outbox.say(message.place, line, once=f"stranger:{sender}:{now // _DAY}")

    def vet(self, tap: Tap) -> None:
        self.reconcile()
        if outcome := self._request_on(tap.card).outcome:
            raise Refused(f"This card is closed. {outcome}")

    def decide(self, tap: Tap) -> str:
        request = self._request_on(tap.card)
        if tap.approve:
            if not self._access.is_admin(request.message.sender.id):
                self._access.set_role(request.message.sender.id, "user", tap.sender)
            self._store.people.remember(request.message.sender)
            self._outbox.say(request.message.place, "You have been let in. What can I do for you?")
        verdict = "Approved" if tap.approve else "Rejected"
        reason = f": {clip(tap.reason, _GLIMPSE)}" if tap.reason else "."
        self._store.audit.add(
            str(tap.sender), verdict.lower(), f"Letting in {request.message.sender}"
        )
        self._close(request, f"{verdict} by {tap.sender.name}{reason}")
        return f"{verdict}."

    def reconcile(self) -> None:
        for request in self._store.people.open_requests():
            if self._access.may_talk(replace(request.message, private=True)):
                self._close(request, "They were let in with a command.")
            elif time.time() >= request.at + self._card_seconds:
                self._close(request, "Expired: no admin answered in time.")

    def _close(self, request: AccessRequest, outcome: str) -> None:
        with self._store.transaction():
            self._outbox.show_card(_card(self._store.people.close_request(request.id, outcome)))

    def _request_on(self, card: str) -> AccessRequest:
        number = re.match(rf"{KIND}:([0-9]{{1,15}}):", card)
        request = self._store.people.request(int(number[1])) if number else None
        if not request or _card(request).id != card:
            raise Refused(NOT_MINE)
        return request


def _card(request: AccessRequest) -> Card:
    message = request.message
    where = "a direct message" if message.private else "a group chat"
    return Card(
        id=f"{KIND}:{request.id}:{request.at:.0f}",
        title="Someone new wants to talk",
        facts=(
            ("Who", f"{message.sender}, in {where} on {message.place.platform.title()}"),
            ("They wrote", clip(message.text, _GLIMPSE) or "(no text)"),
        ),
        details=f"+ user {message.sender.id}",
        status=request.outcome or "Waiting for an admin.",
        open=not request.outcome,
        link=message.public_link,
    )
