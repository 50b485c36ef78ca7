"""Slack's Web API, with every failure turned into `TryLater` or `Undeliverable`."""

import json
from collections.abc import Awaitable
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from selfwright_bot.base.types import Json
from selfwright_bot.domain.text import mended
from selfwright_bot.platforms.adapter import TryLater, Undeliverable

_PASSING = {
    "fatal_error",
    "internal_error",
    "rate_limited",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
}
_ADVICE = {
    "channel_not_found": "Check the channel's id, and invite the app to it.",
    "not_in_channel": "Invite the app to the channel.",
    "is_archived": "The channel is archived.",
    "invalid_auth": "Check the token.",
    "token_revoked": "Install the app again, and set its new token.",
    "account_inactive": "Install the app again, and set its new token.",
}


class Declined(Undeliverable):
    """Slack understood the call, and said no."""

    def __init__(self, answer: Json) -> None:
        self.code = str(answer["error"])
        advice = _ADVICE.get(self.code, "")
        if self.code == "missing_scope":
            advice = f"Add the scope {answer.get('needed')}, and install the app again."
        super().__init__(f"Slack answered {self.code}. {advice}".strip())


async def call(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    try:
        answer = await request
        answer.data = whole(answer.data)
    except SlackApiError as error:
        raise _failure(error.response) from None
    except (RecursionError, ValueError):
        raise TryLater("Slack's answer could not be read.") from None
    except (aiohttp.ClientError, OSError) as error:
        raise unreachable(error) from None
    return answer


def whole(value: Any) -> Any:
    """With no half surrogates. Looking for one is far quicker than mending, and few have any."""
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return mended(value)
    return value


def unreachable(error: Exception) -> TryLater:
    # Only the kind of error: its text can hold a socket's URL, which is a credential.
    return TryLater(f"Cannot reach Slack ({type(error).__name__}).")


def _failure(response: object) -> TryLater | Undeliverable:
    if not isinstance(response, AsyncSlackResponse):
        return TryLater("Slack's answer could not be read.")
    if response.status_code == 429:
        wait = str(response.headers.get("Retry-After", ""))
        return TryLater("Slack's rate limit was reached.", int(wait) if wait.isdecimal() else None)
    answer = whole(response.data) if isinstance(response.data, dict) else {}
    if response.status_code >= 500 or "error" not in answer:
        return TryLater(f"Slack's API gave no result (HTTP {response.status_code}).")
    if str(answer["error"]) in _PASSING:
        return TryLater(f"Slack answered {answer['error']}.")
    return Declined(answer)
