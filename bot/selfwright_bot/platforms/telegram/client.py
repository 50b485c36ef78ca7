"""The library's client, with its errors put in our terms and the token kept out of them."""

import logging
import os
import re
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, cast

import telegram
from telegram import error
from telegram.request import HTTPXRequest

from selfwright_bot.platforms.adapter import TryLater, Undeliverable

_IN_BRACKETS = re.compile(r"^\[[\da-fA-F]*:[\da-fA-F:.]+\](:\d+)?$")
# In NO_PROXY: a stray bracket, an IPv6 range, and a port that is no number.
_UNREADABLE = re.compile(r"\[.*|[\da-fA-F:]*:[\da-fA-F]*/\d+|[^:]*:[^:/]*[^:/\d][^:/]*")

BAD_TOKEN = (
    "Telegram does not accept TELEGRAM_BOT_TOKEN. Copy it again from @BotFather, "
    "and check SELFWRIGHT_TELEGRAM_API_URL if you set it."
)
_SECOND_POLLER = (
    "Another program is receiving the messages for this TELEGRAM_BOT_TOKEN: a second poller "
    "or a webhook. Stop it, or give each program a bot of its own."
)
NOT_A_GROUP = (
    "That is a broadcast channel, where Telegram does not tell me who writes. "
    "Make a group instead (New Group), and add me to that."
)
_UPDATES = [
    "message",
    "edited_message",
    "channel_post",
    "callback_query",
    "stopped_message_generation",
]
_TIMEOUT = 30  # For each read or write, so a slow transfer lasts as long as it moves.
_UPLOAD_STALL = 60
FILE_WAIT = 300  # The Bot API answers only once it has passed a whole file on, or fetched it.
# Telegram's words for a refusal, and ours.
_EXPLANATIONS = {
    "thread not found": "That Telegram topic no longer exists.",
    "topic_deleted": "That Telegram topic no longer exists.",
    "topic_closed": "That Telegram topic is closed. Reopen it.",
    "chat not found": "Telegram does not know that chat. Check its id, and add the bot to it.",
    "channel chat": "That is a broadcast channel in which the bot may not post. Use a group.",
}


class Refusal(Undeliverable):
    """Telegram said no. `said` is its own reason, in lower case."""

    def __init__(self, said: str) -> None:
        self.said = said.lower()
        known = (ours for theirs, ours in _EXPLANATIONS.items() if theirs in self.said)
        super().__init__(next(known, f"Telegram refused: {said}."))

    def mentions(self, *phrases: str) -> bool:
        return any(phrase in self.said for phrase in phrases)


class Unreachable(TryLater):
    """No answer came from the Bot API."""


class Moved(TryLater):
    def __init__(self, chat: int) -> None:
        super().__init__("The Telegram group became a supergroup, with a new id.")
        self.chat = str(chat)


@contextmanager
def _readable_no_proxy() -> Iterator[None]:
    """httpx raises on some common entries, such as `[::1]`. Other clients need them as given."""
    given = os.environ.get("no_proxy")
    listed = urllib.request.getproxies_environment().get("no", "").split(",")
    entries = (_IN_BRACKETS.sub(r"all://\g<0>", entry.strip()) for entry in listed)
    os.environ["no_proxy"] = ",".join(each for each in entries if not _UNREADABLE.fullmatch(each))
    try:
        yield
    finally:
        del os.environ["no_proxy"]
        os.environ.update({} if given is None else {"no_proxy": given})


class Client(telegram.Bot):
    def __init__(self, token: str, api_url: str) -> None:
        # The token is part of every URL, and these log URLs. We report their errors ourselves.
        for name in ("httpx", "httpcore", "telegram"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        os.environ.setdefault("PTB_TIMEDELTA", "1")  # Or each rate limit prints a warning.
        with _readable_no_proxy():
            request = HTTPXRequest(
                connect_timeout=10,
                read_timeout=_TIMEOUT,
                write_timeout=_TIMEOUT,
                media_write_timeout=_UPLOAD_STALL,
            )
        root = api_url.strip().rstrip("/")
        super().__init__(token, f"{root}/bot", f"{root}/file/bot", request, request)

    async def poll(self, offset: int | None, seconds: int) -> list[dict[str, Any]]:
        """Unparsed, since in `get_updates` one update that won't parse blocks all the others."""
        asked = {
            "offset": offset,
            "timeout": seconds,
            "allowed_updates": _UPDATES,
        }
        with self.errors():
            updates = await self._post("getUpdates", asked, read_timeout=seconds + 10)
            numbered = [each for each in cast(list[Any], updates) if _has_id(each)]
            if updates and not numbered:  # Only a later update's id can confirm these.
                raise ValueError("its updates have no ids")
        return numbered

    async def call(self, method: str, **arguments: object) -> Any:
        """For what is newer than the library, and so perhaps newer than one's own server."""
        with self.errors():
            try:
                return await self._post(method, arguments)
            except error.InvalidToken:  # Any 404. A bad token shows at the next ordinary call.
                raise error.BadRequest(f"it has no method {method}") from None

    @contextmanager
    def errors(self) -> Iterator[None]:
        """The library's own exceptions can quote the token, so none is chained."""
        try:
            yield
        except error.RetryAfter as limit:
            wait = limit.retry_after
            seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
            raise TryLater("Telegram's rate limit was reached.", seconds) from None
        except error.ChatMigrated as moved:
            raise Moved(moved.new_chat_id) from None
        except error.InvalidToken:
            raise TryLater(BAD_TOKEN) from None
        except error.Conflict:
            raise TryLater(_SECOND_POLLER) from None
        except (error.BadRequest, error.Forbidden) as refusal:
            raise Refusal(self._cause(refusal)) from None
        except Exception as failure:
            raise Unreachable(
                f"Cannot reach Telegram ({self._cause(failure)}). "
                "Check the network, and SELFWRIGHT_TELEGRAM_API_URL if you set it."
            ) from None

    def _cause(self, failure: Exception) -> str:
        # A proxy's error page may repeat the URL, so its body is left out.
        cause = str(failure).partition(". Parsing the server response")[0]
        secret = re.escape(self.token.rpartition(":")[2])
        return re.sub(secret, "…", cause, flags=re.I)[:200] or type(failure).__name__


def _has_id(update: Any) -> bool:
    return isinstance(update, dict) and isinstance(update.get("update_id"), int)
