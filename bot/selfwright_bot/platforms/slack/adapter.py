"""Slack, through Bolt in Socket Mode."""

import asyncio
import logging
import re
import time
import warnings
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.retry import retrying
from selfwright_bot.domain.chat import Attachment, History, Message, Place, Post, Receipt
from selfwright_bot.platforms.adapter import Receiver, TryLater, Undeliverable
from selfwright_bot.platforms.slack import files, outgoing
from selfwright_bot.platforms.slack.allowance import Allowance
from selfwright_bot.platforms.slack.api import Declined, call
from selfwright_bot.platforms.slack.connection import Connection
from selfwright_bot.platforms.slack.home import Home
from selfwright_bot.platforms.slack.listeners import Listeners
from selfwright_bot.platforms.slack.lookups import Lookups
from selfwright_bot.platforms.slack.manifest import OPTIONAL_SCOPES, SCOPES
from selfwright_bot.platforms.slack.parts import NO_PINGS, Blocks, Part, Upload, literal
from selfwright_bot.platforms.slack.status import Status
from selfwright_bot.platforms.slack.streams import Streams

log = logging.getLogger(__name__)

EDIT_INTERVAL, EDIT_BURST = 1.5, 9  # Within the 50 a minute that the whole workspace has.
_REACTIONS = {"seen": "eyes", "queued": "hourglass_flowing_sand"}
_ADDED_PER_MINUTE, _REMOVED_PER_MINUTE = 45, 18  # Reactions, of the 50 and 20 that it has.

_BAD_FORMAT = {"invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long"}
_GONE = {"message_not_found", "file_not_found", "file_deleted"}
_START_PAUSES = (0.25, 0.5, 1, 2)


class _Away(CannotStart):
    """Slack did not answer, which may pass."""


class Slack:
    platform = "slack"

    def __init__(self, bot_token: str, app_token: str, api_url: str) -> None:
        # The SDK warns of the status call, about which an operator can do nothing.
        warnings.filterwarnings("ignore", r"assistant\.threads\.setStatus is deprecated")
        self._app_token = app_token.strip()
        # The outbox does the retrying: it knows what has been sent.
        self._client = AsyncWebClient(token=bot_token, base_url=api_url, retry_handlers=[])
        self._connection = Connection(self._client, self._app_token)
        self._lookups = Lookups(self._client)
        self._status = Status(self._client)
        self._streams = Streams(self._client, self._status)
        self._added, self._removed = Allowance(_ADDED_PER_MINUTE), Allowance(_REMOVED_PER_MINUTE)
        self._bot_user = self._team = ""
        self.lacking: list[str] = list(OPTIONAL_SCOPES)  # Of those that it can do without.
        self._commands: frozenset[str] = frozenset()
        self.name = ""
        self._next_edit = 0.0

    @property
    def account(self) -> str:
        return self._bot_user

    @property
    def posts_progress(self) -> bool:
        """Slack has no silent message, so it is posted only for want of a reaction."""
        return "reactions:write" in self.lacking

    @property
    def outage(self) -> str | None:
        return self._connection.outage

    async def check(self) -> list[str]:
        """Try both tokens, and return the scopes that the app needs and lacks. Opens no socket."""
        missing = await self.check_bot_token()
        await self.check_app_token()
        return missing

    async def check_bot_token(self) -> list[str]:
        with _blaming("SLACK_BOT_TOKEN", self._client.token, "xoxb-"):
            identity = await call(self._client.auth_test())
        self._bot_user, self._team = str(identity["user_id"]), str(identity.get("team_id", ""))
        self.name = f"@{identity.get('user', 'Selfwright')}"
        needed = [scope for scope in SCOPES if scope not in OPTIONAL_SCOPES]
        granted = re.split(r"[,\s]+", identity.headers.get("x-oauth-scopes", ",".join(needed)))
        self.lacking = [scope for scope in OPTIONAL_SCOPES if scope not in granted]
        self._status.has_sessions = "assistant:write" in granted
        return [scope for scope in needed if scope not in granted]

    async def check_app_token(self) -> None:
        with _blaming("SLACK_APP_TOKEN", self._app_token, "xapp-"):
            await self._connection.address()

    async def check_chat(self, place: Place) -> None:
        """Raise if the app is not in it. Only members may read, and reading posts nothing."""
        await call(self._client.conversations_history(channel=place.chat, limit=1))

    async def connect(self) -> None:
        # A start may well meet the outage that it follows.
        await retrying(_Away, _START_PAUSES)(self._connect)

    async def _connect(self) -> None:
        if missing := await self.check():
            log.warning("Give the Slack app %s, and install it again.", ", ".join(missing))
        try:
            with _blaming("SLACK_APP_TOKEN", self._app_token, "xapp-"):
                await self._connection.open()
        except BaseException:
            await self.close()
            raise

    async def set_commands(self, commands: Mapping[str, str], for_admins: Collection[str]) -> None:
        self._commands = frozenset(commands)

    async def set_menu(self, person_id: str, chat: Place | None, *, is_admin: bool) -> None:
        pass

    async def listen(self, receiver: Receiver) -> None:
        async with asyncio.TaskGroup() as tasks:
            home = Home(self._client, receiver, self._commands, self.direct)
            listeners = Listeners(self._client, self._bot_user, receiver, home, self._status, tasks)
            await self._connection.run(listeners.handle)

    async def close(self) -> None:
        self._status.close()
        await self._connection.close()

    def pace(self, place: Place) -> float:
        return 1.0

    @property
    def render(self) -> Callable[[Post], list[Part]]:
        return partial(outgoing.render, commands=self._commands)

    async def send(self, place: Place, part: Part) -> str:
        if isinstance(part, Upload):
            return await files.upload(self._client, place, part)
        if id := await self._streams.start(place, part, self._team):
            return id
        answer = await _write(
            self._client.chat_postMessage,
            part,
            channel=place.chat,
            thread_ts=place.thread or place.under or None,
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
        )
        return str(answer["ts"])

    async def edit(self, place: Place, message_id: str, part: Part) -> None:
        if isinstance(part, Upload) or _is_file(message_id):
            raise Undeliverable("A file in Slack can't be changed. Send it anew.")
        if await self._streams.grow(place, message_id, part):
            return
        now = time.monotonic()
        self._next_edit = max(self._next_edit, now) + EDIT_INTERVAL
        await asyncio.sleep(self._next_edit - now - EDIT_BURST * EDIT_INTERVAL)
        update = partial(_write, self._client.chat_update, part, channel=place.chat, ts=message_id)
        try:
            await self._change(place, message_id, update)
        except TryLater as error:
            if error.seconds:  # The wait holds for edits in every other chat, too.
                resume = time.monotonic() + error.seconds + (EDIT_BURST - 1) * EDIT_INTERVAL
                self._next_edit = max(self._next_edit, resume)
            raise

    async def delete(self, place: Place, message_id: str) -> None:
        try:
            if _is_file(message_id):
                await call(self._client.files_delete(file=message_id))
            else:
                await self._streams.end(place, message_id)
                delete = partial(self._client.chat_delete, channel=place.chat, ts=message_id)
                await self._change(place, message_id, lambda: call(delete()))
        except Declined as error:
            if error.code not in _GONE:
                raise

    async def typing(self, place: Place) -> None:
        if not place.thread:
            raise Undeliverable("Slack shows a status only in threads.")
        self._status.show(place)

    def end_typing(self, place: Place) -> None:
        self._status.end(place)

    async def react(self, message: Message, receipt: Receipt, *, replaces: bool) -> None:
        if "reactions:write" in self.lacking:
            raise Undeliverable("The Slack app may not react.")
        if not (self._removed if replaces else self._added).take():
            raise TryLater("Slack's rate limit leaves no room for a reaction.")
        which = {"channel": message.place.chat, "timestamp": message.id}
        if replaces:
            with suppress(Declined):  # After a restart it is only likely to be there.
                await call(self._client.reactions_remove(name=_REACTIONS["queued"], **which))
        if not replaces or self._added.take():
            await call(self._client.reactions_add(name=_REACTIONS[receipt], **which))

    async def download(self, attachment: Attachment) -> bytes:
        return await files.download(self._client, attachment.ref)

    async def earlier(self, message: Message) -> History:
        return await self._lookups.earlier(message)

    async def describe(self, message: Message) -> Message:
        user = message.sender.id.removeprefix("slack:")
        profile, text, quote, attachments, link = await asyncio.gather(
            self._lookups.profile(user),
            self._lookups.with_names(message.text),
            self._lookups.with_names(message.quote),
            self._lookups.named(message.attachments),
            self._lookups.link(message),
        )
        return replace(
            message,
            sender=replace(message.sender, name=profile.name),
            text=text,
            quote=quote,
            attachments=attachments,
            link=link,
            time_zone=profile.zone,
        )

    async def direct(self, person_id: str) -> Place:
        answer = await call(self._client.conversations_open(users=person_id.removeprefix("slack:")))
        return Place(self.platform, answer["channel"]["id"])

    async def _change(self, place: Place, id: str, change: Callable[[], Awaitable[object]]) -> None:
        """A stream that was open when the bot last stopped has to be stopped first."""
        try:
            await change()
        except Declined as error:
            if error.code != "streaming_state_conflict":
                raise
            await self._streams.stop(place, id)
            await change()


async def _write(
    method: Callable[..., Awaitable[AsyncSlackResponse]], part: Blocks, **where: object
) -> AsyncSlackResponse:
    try:
        return await call(method(blocks=part.blocks, text=part.preview, **where, **NO_PINGS))
    except Declined as error:
        if not part.plain or error.code not in _BAD_FORMAT:
            raise
    return await _write(method, Blocks([literal(part.plain)], part.preview), **where)


def _is_file(message_id: str) -> bool:
    return message_id.startswith("F")


@contextmanager
def _blaming(setting: str, token: str | None, prefix: str) -> Iterator[None]:
    if not re.fullmatch(rf"(xoxe\.)?{prefix}[!-~]+", token or ""):
        raise CannotStart(f"{setting} must be a Slack token that starts with {prefix}.")
    try:
        yield
    except Undeliverable as error:
        raise CannotStart(f"{setting} was refused. {error}") from None
    except TryLater as error:
        raise _Away(f"{error} Check the network, and SELFWRIGHT_SLACK_API_URL.") from None
