"""Takes every message and tap of every platform, stores it, and hands it to whom it is for."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from selfwright_bot.base.disk import is_disk_full
from selfwright_bot.base.errors import DiskFull
from selfwright_bot.base.tasks import Tasks
from selfwright_bot.chat.access import Access
from selfwright_bot.chat.access_requests import AccessRequests
from selfwright_bot.chat.audiences import Audiences
from selfwright_bot.chat.cards import Cards
from selfwright_bot.chat.commands import Commands
from selfwright_bot.chat.outbox import Outbox
from selfwright_bot.domain.agents import Conversation
from selfwright_bot.domain.chat import MY_FAULT, NOBODY, Card, Message, Place, Tap
from selfwright_bot.domain.feature import Invocation
from selfwright_bot.logins.pastes import Pastes
from selfwright_bot.platforms.adapter import Adapter, TryLater, Undeliverable
from selfwright_bot.store.arrivals import Arrival
from selfwright_bot.store.store import Store
from selfwright_bot.turns.queue import TurnQueue
from selfwright_bot.turns.reader import over_limit, unread_notice

log = logging.getLogger(__name__)

_TWIN_SECONDS = 1
_DESCRIBING_SECONDS = 5
_COMMAND_SECONDS = 2  # One that takes longer is overtaken by the messages behind it.
_EDITED_COMMAND = "I don't run a command that was edited. Send it as a new message."
_NOT_LET_IN = "You have not been let in. Write me a direct message, and I ask the admins."
_BEING_FORGOTTEN = "I am deleting what I kept of this chat. Try again in a moment."
_NO_COMMAND = "That is no command: /help lists them. To ask me something, write me a message."
_NO_VALUES = (
    "I have not read or kept that reply. Never send a secret in chat: set it as the card says. "
    "If you did send one, delete your message, and replace the secret where it was issued."
)


def _answered(message: Message) -> str:
    return message.reply_to or message.place.thread


class Router:
    def __init__(
        self,
        store: Store,
        access: Access,
        access_requests: AccessRequests,
        audiences: Audiences,
        commands: Commands,
        cards: Cards,
        pastes: Pastes,
        queue: TurnQueue,
        outbox: Outbox,
        adapters: Mapping[str, Adapter[Any]],
        tasks: Tasks,
    ) -> None:
        self._store = store
        self._access = access
        self._access_requests = access_requests
        self._audiences = audiences
        self._commands = commands
        self._cards = cards
        self._pastes = pastes
        self._queue = queue
        self._outbox = outbox
        self._adapters = adapters
        self._tasks = tasks

    def message(self, message: Message) -> None:
        sent = self._outbox.unconfirmed_card(message.place)
        if sent and sent.card.secrets and _answered(message) not in ("", message.id):
            # It may answer that card, and hold a secret. So it waits in memory until that is known.
            key = ("early reply", message.key, message.edit, message.partial)
            self._tasks.ensure(key, partial(self._accept_after, sent.over, message))
        else:
            self._accept(message)

    def command(self, message: Message) -> str | Awaitable[str]:
        if not self._access.may_talk(message):
            return _NOT_LET_IN
        if self._store.forgettings.holds_up(message):
            return _BEING_FORGOTTEN
        command = self._commands.parse(message.text)
        if not (command and command[0] in self._commands.menu):
            return _NO_COMMAND
        with self._accepting():
            conversation = self._audiences.conversation_of(message)
            return self._run(*command, message, conversation or self._audiences.begin(message))

    def tap(self, tap: Tap) -> str:
        with self._accepting():
            return self._cards.refusal(tap) or self._cards.decide(tap)

    def refusal(self, tap: Tap) -> str | None:
        return self._cards.refusal(tap)

    def chat_moved(self, old: Place, new: Place) -> None:
        self._store.move_chat(old, new)
        self._outbox.reconcile()

    def open_cards(self, place: Place) -> list[Card]:
        return self._store.posts.open_cards(place)

    async def settled(self) -> None:
        await self._tasks.settled()

    def reconcile(self) -> None:
        for chat in self._store.arrivals.waiting_chats():
            self._wake(chat)

    def _accept(self, message: Message) -> None:
        with self._accepting():
            self._store.arrivals.add(self._without_secret(self._pastes.taken_out(message)))
        self._wake(message.place.whole_chat)

    async def _accept_after(self, event: asyncio.Event, message: Message) -> None:
        await event.wait()
        self._accept(message)

    @contextmanager
    def _accepting(self) -> Iterator[None]:
        """What can't be stored is not acknowledged, so the platform keeps it."""
        try:
            with self._store.transaction(durable=True):
                yield
        except DiskFull as full:
            self._tasks.report("What arrived could not be stored", full)
            raise

    def _wake(self, chat: Place) -> None:
        if chat.platform in self._adapters:
            self._tasks.ensure(("arrivals", chat), lambda: self._work_through(chat))

    async def _work_through(self, chat: Place) -> None:
        while arrival := self._store.arrivals.next(chat):
            if self._store.forgettings.holds_up(arrival.message):
                return  # `reconcile` comes back to it.
            wait = arrival.at + _TWIN_SECONDS - time.time()
            if arrival.message.partial and 0 < wait <= _TWIN_SECONDS:
                await self._tasks.sleep(("arrivals", chat), wait)
            else:
                await self._handle(arrival)

    async def _handle(self, arrival: Arrival) -> None:
        sent = self._outbox.unconfirmed_card(arrival.message.place)
        if sent and arrival.message.reply_to:
            await sent.over.wait()  # It may be what this answers.
        place = self._store.current(arrival.message.place)
        message = await self._described(replace(arrival.message, place=place))
        answer: str | Awaitable[str] = ""
        with self._store.transaction():
            if self._store.arrivals.mark_handled(arrival):
                with self._apologising(place), self._store.transaction():
                    self._outbox.retry_cards(place.whole_chat)
                    if isinstance(answer := self._route(message), str):
                        self._answer(message, answer)
        if not isinstance(answer, str):
            self._tasks.ensure(
                key := ("command", arrival.number), partial(self._finish, message, answer)
            )
            with suppress(TimeoutError):
                await asyncio.wait_for(self._tasks.wait(key), _COMMAND_SECONDS)

    async def _finish(self, message: Message, answer: Awaitable[str]) -> None:
        with self._apologising(message.place):
            self._answer(message, await answer)

    @contextmanager
    def _apologising(self, place: Place) -> Iterator[None]:
        """So that one message can't hold up those behind it."""
        try:
            yield
        except Exception as error:
            if is_disk_full(error):
                raise
            log.exception("A message in %s:%s could not be handled", place.platform, place.chat)
            self._outbox.say(place, MY_FAULT)

    async def _described(self, message: Message) -> Message:
        try:
            if message.addressed or self._is_followed(message):
                async with asyncio.timeout(_DESCRIBING_SECONDS):
                    return await self._adapters[message.place.platform].describe(message)
        except (TryLater, Undeliverable, TimeoutError):
            pass  # A name and a link are not worth a wait.
        except Exception:
            log.exception("The sender of %s could not be looked up", message.key)
        return message

    def _is_followed(self, message: Message) -> bool:
        return bool(self._audiences.conversation_of(message) or self._card_answered(message))

    def _route(self, message: Message) -> str | Awaitable[str]:
        """Returns the answer, if it is a command."""
        if message.sender.id == NOBODY.id:
            return unread_notice(message)
        if answer := self._pastes.answer(message):  # Also in a DM of someone let in by a channel.
            return answer
        if self._access_requests.pairs(message) or self._answers_card(message):
            return ""
        self._audiences.learn_from(message)
        conversation = self._audiences.conversation_of(message)
        if not (message.addressed or conversation):
            return ""
        if not self._access.may_talk(message):
            if message.addressed:
                self._access_requests.open(message)
            return ""
        self._store.people.remember(message.sender)
        conversation = conversation or self._audiences.begin(message)
        if message.continues or not (command := self._commands.parse(message.text)):
            self._pass_on(message, conversation.id)
            return ""
        return _EDITED_COMMAND if message.edit else self._run(*command, message, conversation)

    def _run(
        self, name: str, rest: str, message: Message, conversation: Conversation
    ) -> str | Awaitable[str]:
        by_admin = self._access.is_admin(message.sender.id)
        return self._commands.run(name, Invocation(message, conversation, rest.split(), by_admin))

    def _answer(self, message: Message, text: str) -> None:
        if text:
            self._outbox.answer(message.place, text)

    def _pass_on(self, message: Message, conversation: int) -> None:
        if refusal := over_limit(message, self._store.conversations.count_waiting(conversation)):
            return self._outbox.say(message.place, refusal)
        if message.unread:
            self._outbox.say(message.place, unread_notice(message))
        if message.text or message.quote or message.attachments or not message.unread:
            self._queue.post(conversation, message)
        return None

    def _card_answered(self, message: Message) -> Card | None:
        if not message.reply_to:
            return None
        return self._store.posts.card_shown_as(message.place, message.reply_to)

    def _without_secret(self, message: Message) -> Message:
        """A reply to a card that asks for secrets may hold one, so its words are never stored."""
        answered = _answered(message)
        if not (answered and self._store.posts.asks_for_secrets(message.place, answered)):
            return message
        text = "/reject" if self._commands.parse(message.text) == ("reject", "") else ""
        return replace(message, text=text, quote="", attachments=(), unread=(), reply_to=answered)

    def _answers_card(self, message: Message) -> bool:
        """A reply to a card gives the reason for its rejection, before the tap or after it."""
        if not (card := self._card_answered(message)):
            return False
        if card.secrets and not message.text:
            once = "" if message.addressed else f"warning:{card.id}:{message.sender.id}"
            self._outbox.say(message.place, _NO_VALUES, once=once)
            return True
        name, reason = self._commands.parse(message.text) or ("", message.text)
        tap = Tap(message.sender, card.id, approve=False, reason=reason)
        if any(each.name == name and each.asks for each in card.choices):
            tap = replace(tap, choice=name)
        gives_reason = name in ("", "reject") and reason.strip() and message.addressed
        rejects = name == "reject" and card.open
        if gives_reason and not rejects and self._cards.add_reason(tap):
            return True
        if not (name == "reject" or tap.choice) or message.edit:
            return False
        if refusal := self._cards.refusal(tap):
            self._answer(message, refusal)
        elif (answer := self._cards.decide(tap)) and tap.choice and not reason.strip():
            self._answer(message, answer)  # The card stays as it is, and so says nothing.
        return True
