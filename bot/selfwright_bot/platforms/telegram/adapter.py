"""The Telegram adapter: long polling in, parts out."""

import asyncio
import io
import logging
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from telegram import BotCommandScopeChat, BotCommandScopeChatMember

from selfwright_bot.base.errors import CannotStart, DiskFull
from selfwright_bot.base.retry import retrying
from selfwright_bot.domain.chat import Attachment, History, Message, Notice, Place, Post, Receipt
from selfwright_bot.domain.text import clip
from selfwright_bot.platforms.adapter import Receiver, TryLater, Undeliverable
from selfwright_bot.platforms.telegram import incoming, outgoing, parts, reading
from selfwright_bot.platforms.telegram.client import (
    BAD_TOKEN,
    FILE_WAIT,
    Client,
    Moved,
    Refusal,
    Unreachable,
)
from selfwright_bot.platforms.telegram.parts import Part
from selfwright_bot.platforms.telegram.updates import Updates

log = logging.getLogger(__name__)

_LONG_POLL = 25
# Telegram serves the newest poller, so a rival shows only when it comes back and displaces us.
# The short poll must therefore outlast the first back-off.
_SHORT_POLL = 2
_FIRST_BACK_OFF = 0.5
_LONGEST_BACK_OFF = 8
_START_PAUSES = (0.25, 0.5, 1, 2)
_CALLS_PER_SECOND = 30
_WINDOW = 1.1  # A second, and some room for calls that arrive closer together than they left.
_BUSY_CALLS = 8  # In a second with more calls than this, replies need the room.
_MAX_DOWNLOAD = 20 * 2**20
_TOO_BIG = "Telegram lets bots download files of up to 20 MB. Send a smaller file, or a link."
_NOT_STARTED = ("chat not found", "initiate conversation", "peer_id_invalid")
# A tap in the menu sends a command at once, and this one would then take back the latest change.
_TYPED_ONLY = ("undo",)
_REACTIONS = {"seen": "👀", "queued": "✍"}  # Bots have a fixed list, with no clock on it.


class Telegram:
    platform = reading.PLATFORM
    posts_progress = True  # It comes without a sound.

    def __init__(self, token: str, api_url: str) -> None:
        self.outage: str | None = None
        self.broadcasts: set[str] = set()  # The broadcast channels from which posts have come.
        # The library raises for an empty token. That is for `connect` to report.
        self._client = Client(token.strip() or "?", api_url)
        self._commands: Mapping[str, str] = {}
        self._receiver: Receiver | None = None
        self._calls = deque([0.0] * _CALLS_PER_SECOND, _CALLS_PER_SECOND)  # When each began.

    @property
    def name(self) -> str:
        return self._client.name

    @property
    def account(self) -> str:
        return str(self._client.id)

    @property
    def privacy_mode(self) -> bool:
        return not self._client.bot.can_read_all_group_messages

    async def check(self) -> None:
        """Try the token. No check polls, which would take messages from a running bot."""
        with self._client.errors():
            await self._client.initialize()

    async def check_chat(self, place: Place) -> None:
        """Raise if the bot may not write there. The typing sign leaves nothing behind."""
        async with self._slot(place):
            with self._client.errors():
                await self._client.send_chat_action(place.chat, "typing", outgoing.topic(place))

    async def is_admin_of(self, place: Place) -> bool:
        with self._client.errors():
            member = await self._client.get_chat_member(place.chat, self._client.id)
        return member.status == member.ADMINISTRATOR

    async def connect(self) -> None:
        client = self._client
        try:
            if not re.fullmatch(r"[\w:-]+", client.token, re.ASCII):
                raise TryLater(BAD_TOKEN)
            # A start may well meet the outage that it follows.
            await retrying(Unreachable, _START_PAUSES)(self._greet)
        except (TryLater, Undeliverable) as problem:
            await self.close()
            hint = " Check SELFWRIGHT_TELEGRAM_API_URL." if isinstance(problem, Refusal) else ""
            raise CannotStart(f"{problem}{hint}") from None
        if self.privacy_mode:
            log.info("To hear mentions in a Telegram group, the bot must be an admin there.")

    async def set_commands(self, commands: Mapping[str, str], for_admins: Collection[str]) -> None:
        self._commands = commands
        try:
            with self._client.errors():
                await self._client.set_my_commands(self._menu(without=for_admins))
        except (TryLater, Undeliverable) as problem:
            log.warning("The Telegram command menu was not updated. %s", problem)

    async def set_menu(self, person_id: str, chat: Place | None, *, is_admin: bool) -> None:
        user = int((await self.direct(person_id)).chat)
        scope = BotCommandScopeChatMember(chat.chat, user) if chat else BotCommandScopeChat(user)
        with self._client.errors():
            if is_admin:
                await self._client.set_my_commands(self._menu(), scope)
            else:
                await self._client.delete_my_commands(scope)

    def _menu(self, without: Collection[str] = ()) -> list[tuple[str, str]]:
        return [
            (name, clip(line or name, 256))
            for name, line in self._commands.items()
            if name not in (*_TYPED_ONLY, *without)
        ]

    async def _greet(self) -> None:
        with self._client.errors():
            await self._client.initialize()
            await self._client.delete_webhook()
        await self._client.poll(None, _SHORT_POLL)  # With no offset, this confirms nothing.

    async def listen(self, receiver: Receiver) -> None:
        self._receiver = receiver
        me = reading.Me(self._client.id, self._client.username)
        translator = incoming.Translator(me, self._commands)
        intake = Updates(self._client, translator, receiver, self._say, self.broadcasts)
        offset = None
        back_off = _FIRST_BACK_OFF
        while True:
            try:
                updates = await self._client.poll(
                    offset, _SHORT_POLL if self.outage else _LONG_POLL
                )
                offset = None  # It is spent, and after a quiet week the ids start anywhere.
                for update in updates:
                    await intake.hand_over(update)
                    offset = update["update_id"] + 1
                    await asyncio.sleep(0)  # A backlog comes a hundred at a time.
            except (TryLater, Undeliverable, DiskFull) as problem:
                if self.outage != str(problem):
                    log.warning("%s", problem)
                self.outage = str(problem)
                wait = problem.seconds if isinstance(problem, TryLater) else None
            except Exception:
                self.outage = "A Telegram message could not be stored. The log says why."
                log.exception("A Telegram message could not be stored. It will be fetched again.")
                wait = None
            else:
                self.outage, back_off = None, _FIRST_BACK_OFF
                continue
            await asyncio.sleep(wait or back_off)
            back_off = min(2 * back_off, _LONGEST_BACK_OFF)

    async def close(self) -> None:
        await self._client.request.shutdown()

    def pace(self, place: Place) -> float:
        return 3.0 if outgoing.is_group(place) else 1.0

    @property
    def render(self) -> Callable[[Post], Sequence[Part]]:
        return parts.render

    async def send(self, place: Place, part: Part) -> str:
        async with self._slot(place):
            return await outgoing.send(self._client, place, part)

    async def edit(self, place: Place, message_id: str, part: Part) -> str | None:
        async with self._slot(place, harmless="message is not modified"):
            if outgoing.is_draft(message_id):
                return await outgoing.send(self._client, place, part, replacing=message_id)
            await outgoing.edit(self._client, place, int(message_id), part)
        return None

    async def delete(self, place: Place, message_id: str) -> None:
        if outgoing.is_draft(message_id):
            return  # It goes by itself, within 30 s.
        async with self._slot(place, harmless="message to delete not found"):
            with self._client.errors():
                await self._client.delete_message(place.chat, int(message_id))

    async def typing(self, place: Place) -> None:
        if not self._is_busy():
            await self.check_chat(place)

    def end_typing(self, place: Place) -> None:
        pass

    async def react(self, message: Message, receipt: Receipt, *, replaces: bool) -> None:
        if self._is_busy():
            raise TryLater("Replies need all that Telegram's rate limit allows.")
        async with self._slot(place := message.place):
            with self._client.errors():
                emoji = _REACTIONS[receipt]
                await self._client.set_message_reaction(place.chat, int(message.id), emoji)

    async def download(self, attachment: Attachment) -> bytes:
        try:
            with self._client.errors():
                file = await self._client.get_file(attachment.ref, read_timeout=FILE_WAIT)
        except Refusal as refusal:
            if refusal.mentions("too big"):
                raise Undeliverable(_TOO_BIG) from None
            if refusal.mentions("temporarily unavailable"):
                raise TryLater("Telegram cannot find the file just now.") from None
            raise
        if (file.file_size or 0) > _MAX_DOWNLOAD:
            raise Undeliverable(_TOO_BIG)
        try:
            with self._client.errors():
                if (path := Path(file.file_path or "")).is_absolute():  # From a local server.
                    return await asyncio.to_thread(path.read_bytes)
                await file.download_to_memory(content := io.BytesIO())
                return content.getvalue()
        except TryLater as problem:
            # The library takes a missing file for a bad token.
            raise TryLater("Telegram did not hand over the file.", problem.seconds) from None

    async def earlier(self, message: Message) -> History:
        return History()  # Bots cannot read a chat's history.

    async def describe(self, message: Message) -> Message:
        return message

    async def direct(self, person_id: str) -> Place:
        chat = person_id.removeprefix(f"{self.platform}:")
        if not chat.isdecimal():
            raise Undeliverable(f"{person_id} is not a Telegram user. Use their numeric id.")
        return Place(self.platform, chat)

    def _is_busy(self) -> bool:
        return self._calls[-_BUSY_CALLS] + _WINDOW >= time.monotonic()

    @asynccontextmanager
    async def _slot(self, place: Place, harmless: str | None = None) -> AsyncIterator[None]:
        """Wait for a slot within the limit on all chats together, and notice a chat that moved."""
        now = time.monotonic()
        self._calls.append(start := max(now, self._calls[0] + _WINDOW))
        if start > now:
            await asyncio.sleep(start - now)
        try:
            yield
        except Moved as moved:
            self._report_move(Place(self.platform, place.chat), Place(self.platform, moved.chat))
            raise
        except Refusal as refusal:
            if refusal.mentions(*_NOT_STARTED) and not outgoing.is_group(place):
                raise Undeliverable(
                    f"A Telegram bot cannot write first. User {place.chat} must open the bot's "
                    "chat and press Start. If they have, check that this is their id."
                ) from None
            if not (harmless and refusal.mentions(harmless)):
                raise

    def _report_move(self, old: Place, new: Place) -> None:
        try:
            if self._receiver:
                self._receiver.chat_moved(old, new)
        except Exception:
            log.exception("A Telegram group's new id could not be stored. The next try repeats it.")

    async def _say(self, place: Place, text: str) -> None:
        """For what the bot itself never gets to see."""
        for part in parts.render(Notice(text)):
            await self.send(place, part)
