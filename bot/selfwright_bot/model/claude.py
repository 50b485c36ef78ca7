"""The model behind any server of the Messages API."""

import asyncio
import json
import re
from collections.abc import Callable

import anthropic
import httpx2

from selfwright_bot.base.types import Json
from selfwright_bot.domain.text import mended
from selfwright_bot.model.protocol import (
    Busy,
    ContextFull,
    ModelError,
    StaleThinking,
    Step,
    Transient,
    Unacceptable,
)
from selfwright_bot.model.request import body_of, in_pieces
from selfwright_bot.model.stream import Garbled, StreamedStep

DEFAULT_URL = "https://api.anthropic.com"
MAX_TOKENS = 32_000

# All in seconds.
SILENCE = 180.0  # A stream with no bytes for this long has stalled.
LONGEST_ANSWER = 1800.0  # So has one that only pings.

# An error inside a stream comes with status 200, so only its type tells what it is.
_STREAM_STATUS = {"invalid_request_error": 400, "billing_error": 402, "rate_limit_error": 429}
_BROKE_OFF = "The model's answer kept breaking off; try again in a minute."
_GARBLED = "The model's server sent an answer that makes no sense; try again in a minute."
_PATH = re.compile(r"messages\.(\d+)\.content\.(\d+)(?:(?:\.tool_result)?\.content\.(\d+))?")
_MOST_LARGE_IMAGES = 20  # With more, each may have 2,000 pixels a side, and not 8,000.


class Claude:
    def __init__(
        self, api_key: str, base_url: str | None, name: str, context: int = 200_000
    ) -> None:
        self.name = name
        # Some servers refuse a request whose prompt and longest answer exceed their context.
        self._max_tokens = min(MAX_TOKENS, context // 4)
        self._key = api_key
        self._client = anthropic.AsyncAnthropic(
            api_key=api_key,
            base_url=base_url or DEFAULT_URL,
            max_retries=0,  # The SDK retries nothing mid-stream, and obeys any Retry-After.
            timeout=httpx2.Timeout(SILENCE, connect=10),
            open_telemetry=False,
            http_client=anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        # No argument turns off ANTHROPIC_CUSTOM_HEADERS, which can replace the key.
        self._client._custom_headers = {}

    async def close(self) -> None:
        await self._client.close()

    async def step(
        self, system: str, tools: list[Json], messages: list[Json], on_text: Callable[[str], None]
    ) -> Step:
        if not re.fullmatch(r"[!-~]+", self._key):
            raise ModelError("ANTHROPIC_API_KEY is empty or has stray characters; copy it again.")
        body = await body_of(self.name, self._max_tokens, system, tools, messages)
        reply = StreamedStep()
        try:
            # Ready-made bytes in and plain dicts out: with a long history, `messages.stream`
            # holds the event loop about twice as long.
            async with (
                asyncio.timeout(LONGEST_ANSWER),
                await self._client.post(
                    "/v1/messages",
                    content=in_pieces(body) if body[1:] else body[0],
                    options={"headers": {"Content-Length": str(sum(map(len, body)))}},
                    cast_to=object,
                    stream=True,
                    stream_cls=anthropic.AsyncStream[object],
                ) as stream,
            ):
                if "event-stream" not in stream.response.headers.get("content-type", ""):
                    raise ModelError(self._no_api())
                async for event in stream:
                    if reply.add(event):
                        on_text(reply.text)
            step = reply.step()
        except anthropic.APIStatusError as error:
            raise self._failure(error) from None  # The server's own words may quote the key.
        except (anthropic.APIConnectionError, httpx2.RequestError, TimeoutError) as error:
            raise Transient(self._lost(error)) from None
        except (json.JSONDecodeError, UnicodeDecodeError, Garbled):
            raise Transient(_GARBLED) from None
        if step is None:
            raise Transient(_BROKE_OFF)
        return step

    def _lost(self, error: Exception) -> str:
        cause = error.__cause__ if isinstance(error, anthropic.APIError) else error
        if isinstance(cause, httpx2.ReadTimeout | TimeoutError):
            return "The model stopped answering; try again in a minute."
        if isinstance(cause, httpx2.RemoteProtocolError | httpx2.ReadError):
            return _BROKE_OFF
        return f"Cannot reach the model at {self._host}; check the network and ANTHROPIC_BASE_URL."

    def _failure(self, error: anthropic.APIStatusError) -> Exception:
        status = error.status_code
        if status == 200:
            status = _STREAM_STATUS.get(str(error.type), 529)
        said = mended(str(error.api_message or error.body or ""))
        wait = _retry_after(error.response)

        def mentions(pattern: str) -> bool:
            return status < 500 and re.search(pattern, f"{error.error_code} {said}") is not None

        if status == 401:
            return ModelError("The model's server refused the key; check ANTHROPIC_API_KEY.")
        if status == 402 or mentions(r"spend.limit|usage limits|credit balance"):
            return ModelError(
                "The model's account has reached its spend cap or is out of credit; "
                "an admin can fix that in the provider's billing settings."
            )
        if status == 429:
            minutes = round(wait / 60)
            when = f"{minutes} minutes" if minutes > 1 else "a minute"
            return Busy(f"The model's rate limit is used up; try again in {when}.", wait)
        if status in (503, 529):
            return Busy("The model is overloaded; try again in a few minutes.", wait)
        if status in (408, 409) or status >= 500:
            sentence = f"The model is failing (HTTP {status}); try again in a few minutes."
            return Transient(sentence, wait)
        if mentions(r"bound to a different conv|signature.*thinking|thinking.*cannot be modified"):
            return StaleThinking("The model refused its earlier thinking; start over with /new.")
        if status == 413 or mentions(r"prompt is too long|context (limit|length|size|window)"):
            sentence = "This conversation is too long for the model; start over with /new."
            return ContextFull(sentence, "With it, the conversation is too long for the model")
        if status == 404 and mentions(r"(?i)\bmodel\b"):
            return ModelError(f"The server has no model {self.name}; check SELFWRIGHT_MODEL.")
        if status in (404, 405) or status < 400:
            return ModelError(self._no_api())
        quote = " ".join(said.replace(self._key, "[key]").split())[:200]
        quote = quote.rstrip(".").replace(". ", "; ")
        advice = "check what ANTHROPIC_API_KEY may use" if status == 403 else "try again after /new"
        sentence = f"The model refused the request ({quote or status}); {advice}."
        if status != 400:
            return ModelError(sentence)
        reason = re.sub(r"messages\.\d\S* ", "", quote)
        named = _PATH.findall(f"{getattr(error.details, 'paths', None) or said}")
        paths = {tuple(int(index) for index in path if index) for path in named}
        return Unacceptable(
            sentence, f"The model refused it ({reason})", paths, _most_images(error)
        )

    def _no_api(self) -> str:
        return (
            f"There is no Messages API at {self._host}; "
            "set ANTHROPIC_BASE_URL to the server's root, without /v1."
        )

    @property
    def _host(self) -> str:
        """The rest of the URL may hold a password."""
        return self._client.base_url.netloc.decode() or "that address"


def _most_images(error: anthropic.APIStatusError) -> int:
    said = str(error.api_message)
    if "many-image" in said or getattr(error.details, "max_side_length_pixels", None) == 2000:
        return _MOST_LARGE_IMAGES
    counted = re.search(r"\b0 document pages \+ \d+ images > (\d{1,6})", said)
    return int(counted[1]) if counted else 0


def _retry_after(response: httpx2.Response) -> float:
    seconds = response.headers.get("retry-after", "")
    return float(seconds) if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", seconds) else 0
