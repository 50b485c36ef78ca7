"""The terminal as a chat platform. A transcript can't be edited, so each post is printed once."""

import getpass
import os
import re
import sys
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from selfwright_bot.domain.chat import (
    Attachment,
    Card,
    History,
    Message,
    Notice,
    Person,
    Place,
    Post,
    Receipt,
    Reply,
    Tap,
)
from selfwright_bot.platforms.adapter import TOOL_MARK, Receiver, Undeliverable
from selfwright_bot.platforms.terminal.lines import lines, tidied
from selfwright_bot.platforms.terminal.live import LiveScreen
from selfwright_bot.platforms.terminal.plain import PlainScreen
from selfwright_bot.platforms.terminal.prompt import prompt
from selfwright_bot.platforms.terminal.screen import NewStatus, Screen, Stdout, ToolUse, Typed


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A user id with no entry in passwd, as in many containers.
        return "you"


PLACE = Place("terminal", "main")
YOU = Person("terminal:you", _login_name())

_OWN_COMMANDS = {
    "approve": "Approve the newest card",
    "reject": "Reject the newest card, with a reason if you like",
    "quit": "Leave the chat",
}
_COMMAND = re.compile(r"[/!]([a-z]+)(?:\s+(.*))?", re.I | re.S | re.A)


def _whole(post: Post) -> list[Post]:
    return [post]


class Terminal:
    platform = "terminal"
    posts_progress = True
    name = "agent"
    account = ""
    outage: str | None = None

    def __init__(
        self,
        history: Path,
        greeting: str = "",
        script: Iterable[str] | None = None,
    ) -> None:
        self._history = history
        self._commands = _OWN_COMMANDS
        self._greeting = greeting
        self._script = script
        self._stdout = Stdout()
        can_draw = sys.stdout.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
        self._screen: Screen = LiveScreen(self._stdout) if can_draw else PlainScreen(self._stdout)
        self._posts: dict[str, Post] = {}  # By message id, as last seen.
        self._cards: dict[str, Card] = {}  # By card id: those that were printed in full.

    async def connect(self) -> None:
        self._greet()

    async def set_commands(self, commands: Mapping[str, str], for_admins: Collection[str]) -> None:
        self._commands = {**_OWN_COMMANDS, **commands}

    async def set_menu(self, person_id: str, chat: Place | None, *, is_admin: bool) -> None:
        pass

    async def listen(self, receiver: Receiver) -> None:
        self._greet()
        for card in receiver.open_cards(PLACE):
            self._show_card(card)
        at_keyboard = self._script is None and sys.stdin is not None and sys.stdin.isatty()
        if at_keyboard and isinstance(self._screen, LiveScreen):
            await prompt(self._screen, self._history, self._commands, partial(self._take, receiver))
        else:
            await self._read_lines(receiver)

    async def close(self) -> None:
        pass

    def pace(self, place: Place) -> float:
        return 0.0

    @property
    def render(self) -> Callable[[Post], Sequence[Post]]:
        return _whole

    async def send(self, place: Place, part: Post) -> str:
        message_id = uuid.uuid4().hex
        self._show(message_id, part)
        return message_id

    async def edit(self, place: Place, message_id: str, part: Post) -> None:
        if isinstance(part, Card) and not part.open and part.id not in self._cards:
            self._screen.print(NewStatus(part))  # An earlier run showed the card itself.
        else:
            self._show(message_id, part)

    async def delete(self, place: Place, message_id: str) -> None:
        self._posts.pop(message_id, None)
        self._screen.unfinished(message_id, None)

    async def typing(self, place: Place) -> None:
        self._screen.typing()

    def end_typing(self, place: Place) -> None:
        pass

    async def react(self, message: Message, receipt: Receipt, *, replaces: bool) -> None:
        pass

    async def download(self, attachment: Attachment) -> bytes:
        raise Undeliverable("The terminal chat takes no attachments.")

    async def earlier(self, message: Message) -> History:
        return History()

    async def describe(self, message: Message) -> Message:
        return message

    async def direct(self, person_id: str) -> Place:
        return PLACE

    def _greet(self) -> None:
        self._say(self._greeting)
        self._greeting = ""

    def _say(self, text: str) -> None:
        if text:
            self._screen.print(Notice(text))

    def _show(self, message_id: str, post: Post) -> None:
        if post == self._posts.get(message_id):
            return
        self._posts[message_id] = post
        match post:
            case Card():
                self._show_card(post)
            case Notice(text) if text.startswith(TOOL_MARK):
                tool = ToolUse(text.removeprefix(TOOL_MARK).partition("\n")[0])
                self._screen.print(tool)
                self._screen.unfinished(message_id, None if post.done else tool)
            case Reply(done=False) | Notice(done=False):
                self._screen.unfinished(message_id, post)
            case _:
                self._screen.unfinished(message_id, None)
                self._screen.print(post)

    def _show_card(self, card: Card) -> None:
        before = self._cards.get(card.id)
        self._cards[card.id] = card
        # An approval is of what was seen, so an open card that now says more is printed anew.
        if before is None or (card.open and replace(before, status=card.status) != card):
            return self._screen.print(card)
        if news := card.afterwards.removeprefix(before.afterwards).strip():
            self._screen.print(Notice(news))
        if card.status != before.status:
            self._screen.print(NewStatus(card))
        return None

    async def _read_lines(self, receiver: Receiver) -> None:
        async with self._screen.animated():
            await receiver.settled()
            async for line in lines(self._script):
                if not self._take(receiver, line):
                    return
                await receiver.settled()
                if self._stdout.gone:
                    return

    def _take(self, receiver: Receiver, line: str) -> bool:
        """Pass on a line, and tell whether the chat goes on."""
        if not (line := tidied(line)):
            return True
        self._screen.print(Typed(line))
        if self._stdout.gone:
            return False
        command = _COMMAND.fullmatch(line.strip())
        name, rest = (command[1].lower(), command[2] or "") if command else ("", "")
        cards = [
            card
            for card in (receiver.open_cards(PLACE) if name else [])
            if card.id in self._cards
            and name in [*map(str.lower, card.buttons), *(each.name for each in card.choices)]
        ]
        if not (cards or name in _OWN_COMMANDS):
            receiver.message(Message(PLACE, uuid.uuid4().hex, YOU, line, private=True))
            return True
        if name == "quit":
            return False
        self._say(self._answer_card(receiver, cards, name, rest))
        return True

    def _answer_card(self, receiver: Receiver, cards: list[Card], name: str, rest: str) -> str:
        if not cards:
            return "No card is waiting for an answer."
        choice = next((each for each in cards[-1].choices if each.name == name), None)
        approve = not choice and name == cards[-1].buttons[0].lower()
        if rest and (approve or (choice and not choice.asks)):
            # "/approve 3" may well mean another card than the newest.
            return f"Type /{name} alone. It answers the newest card: {cards[-1].title}"
        return receiver.tap(Tap(YOU, cards[-1].id, approve, rest, name if choice else ""))
