"""/forget. It is confirmed in writing, so that no tap on a menu or a button can do it."""

import time
from dataclasses import dataclass, replace

from selfwright_bot.base.errors import Refused
from selfwright_bot.chat.access import is_person
from selfwright_bot.domain.change import OPERATOR
from selfwright_bot.domain.feature import Invocation
from selfwright_bot.domain.text import utc_time
from selfwright_bot.forgetting import words
from selfwright_bot.forgetting.forgetter import Forgetter
from selfwright_bot.store.store import Store

_MINUTES = 10
_USAGE = (
    "Write /forget me to have all about you deleted, or /forget last for your last message here. "
    "For another message, reply to it with /forget. An admin can write /forget ID for a person or "
    "a private channel, and /forget last ID. Each asks before it deletes anything."
)
_NOT_KEPT = "I have no such message on record. "


@dataclass(frozen=True)
class _Question:
    subject: str
    conversation: int | None  # Set for a message.
    asked_in: int
    of_others: bool
    until: float


class ForgetCommand:
    def __init__(self, store: Store, forgetter: Forgetter) -> None:
        self._store = store
        self._forgetter = forgetter
        self._questions: dict[str, _Question] = {}  # By who was asked. A restart drops them.

    def run(self, call: Invocation) -> str:
        sender, reply_to = call.message.sender.id, call.message.reply_to
        if not (is_person(sender) or sender == OPERATOR.id):
            raise Refused("Write under your own name, so that I know whom to forget.")
        question = self._questions.pop(sender, None)
        match [word.lower() for word in call.words]:
            case ["confirm"]:
                return self._confirm(call, question)
            case [] if reply_to:
                return self._ask_about_message(call, replace(call.message, id=reply_to).key, "")
            case [] | ["me"]:
                return self._ask_about_audience(call, sender)
            case ["last"]:
                return self._ask_about_message(call, "", sender)
            case ["last", word] if ":" in word:
                return self._ask_about_message(call, "", _allowed(call, call.words[1]))
            case [word] if ":" in word:
                return self._ask_about_audience(call, _allowed(call, call.words[0]))
        raise Refused(_USAGE)

    def _ask_about_audience(self, call: Invocation, id: str) -> str:
        text = words.about_audience(self._store, id)
        hint = "For one message only, write /forget last, or reply to it with /forget."
        return f"{text}\n{hint}\n\n{self._ask(call, id, None, id)}"

    def _ask_about_message(self, call: Invocation, key: str, person: str) -> str:
        """The one with that key, or that person's last."""
        here, said = call.conversation, self._store.said
        read = said.of(key) if key else [said.last(person, here.place)]
        found = [(it.at, it.message, it.person, it.conversation) for it in read if it]
        found += [
            (it.at, it.cause.key, it.cause.sender.id, here.id)
            for it in self._store.conversations.pending(here.id)
            if not it.note and (it.cause.key == key or it.cause.sender.id == person)
        ]
        if not found:
            raise Refused(_NOT_KEPT + _USAGE)
        at, key, person, conversation = found[-1]
        when = utc_time(at)
        whose = self._store.people.named(_allowed(call, person))
        text = words.about_message(f"the message of {whose} from {when}")
        return f"{text}\n\n{self._ask(call, key, conversation, person)}"

    def _ask(self, call: Invocation, subject: str, conversation: int | None, whose: str) -> str:
        sender, until = call.message.sender.id, time.monotonic() + _MINUTES * 60
        self._questions[sender] = _Question(
            subject, conversation, call.conversation.id, whose != sender, until
        )
        return f"To go ahead, write /forget confirm here within {_MINUTES} minutes."

    def _confirm(self, call: Invocation, question: _Question | None) -> str:
        here = call.conversation
        asked_in = question and self._store.conversations.get(question.asked_in).place.whole_chat
        if not question or asked_in != here.place.whole_chat or question.until < time.monotonic():
            raise Refused(f"You have nothing to confirm here. {_USAGE}")
        if question.of_others and not call.by_admin:
            raise Refused("You are no longer an admin, so nothing was deleted.")
        self._forgetter.begin(question.subject, question.conversation, call.message.sender, here.id)
        return ""


def _allowed(call: Invocation, id: str) -> str:
    if id != call.message.sender.id and not call.by_admin:
        raise Refused("Only an admin can have me forget what is someone else's.")
    return id
