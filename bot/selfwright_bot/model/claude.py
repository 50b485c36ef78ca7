"""The model behind any server of the Messages API."""

import re
from collections.abc import AsyncIterator, Callable
from typing import Any

import anthropic

from selfwright_bot.base.types import Json
from selfwright_bot.model.body import Body
from selfwright_bot.model.claude_request import claude_body
from selfwright_bot.model.failures import Server
from selfwright_bot.model.protocol import ModelError, Request, Step, Unacceptable, is_claude
from selfwright_bot.model.provider import ANTHROPIC_URL, Provider, timeout
from selfwright_bot.model.stream import StreamedStep

MAX_TOKENS = 32_000

# An error inside a stream comes with status 200, so only its type tells what it is.
_STREAM_STATUS = {
    "invalid_request_error": 400,
    "billing_error": 402,
    "rate_limit_error": 429,
    "validationException": 400,  # These two are Bedrock's.
    "throttlingException": 429,
}
_PATH = re.compile(r"messages\.(\d+)\.content\.(\d+)(?:(?:\.tool_result)?\.content\.(\d+))?")
_MOST_LARGE_IMAGES = 20  # With more, each may have 2,000 pixels a side, and not 8,000.

Client = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex


def client_options() -> dict[str, Any]:
    return {
        "max_retries": 0,  # The SDK retries nothing mid-stream, and obeys any Retry-After.
        "timeout": timeout(),
        "open_telemetry": False,
        "http_client": anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
    }


def host_of(client: Client) -> str:
    return client.base_url.netloc.decode() or "that address"


class Claude(Provider):
    """`head` is how the body names the model, and `path` is where it goes."""

    def __init__(
        self, client: Client, server: Server, context: int, head: Json, path: str = "/v1/messages"
    ) -> None:
        super().__init__(server)
        self._client = client
        self._path = path
        # Some servers refuse a request whose prompt and longest answer exceed their context.
        self._head = head | {"max_tokens": min(MAX_TOKENS, context // 4)}
        self._headers: dict[str, str] = {}
        # No argument turns off ANTHROPIC_CUSTOM_HEADERS, which can replace the key.
        self._client._custom_headers = {}

    async def close(self) -> None:
        await self._client.close()

    async def _ask(self, request: Request, on_text: Callable[[str], None]) -> Step | None:
        marks, pads = is_claude(self.name), self._pads_thinking
        body = await claude_body(self._head, request, marks=marks, pads=pads)
        reply = StreamedStep()
        try:
            # Ready-made bytes in and plain dicts out: with a long history, `messages.stream`
            # holds the event loop about twice as long.
            async with await self._client.post(
                self._path,
                content=await self._content(body),
                options={"headers": self._headers | {"Content-Length": str(body.length)}},
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            ) as stream:
                if not re.search("event-?stream", stream.response.headers.get("content-type", "")):
                    raise self._server.no_api()
                async for event in stream:
                    if reply.add(event):
                        on_text(reply.text)
        except anthropic.APIStatusError as error:
            raise self._failure(error) from None  # The server's own words may quote the key.
        except anthropic.APIConnectionError as error:
            raise self._server.lost(error) from None
        return reply.step()

    async def _content(self, body: Body) -> bytes | AsyncIterator[bytes]:
        return body.content

    def _failure(self, error: anthropic.APIStatusError) -> ModelError:
        status = error.status_code
        if status == 200:
            status = _STREAM_STATUS.get(str(error.type), 529)
        bare = error.body.get("message") if isinstance(error.body, dict) else None
        said = str(error.api_message or bare or error.body or "")
        wait = error.response.headers.get("retry-after", "")
        failure = self._server.failure(status, error.error_code or "", said, wait)
        if type(failure) is Unacceptable:
            named = _PATH.findall(f"{getattr(error.details, 'paths', None) or said}")
            failure.paths = {tuple(int(index) for index in path if index) for path in named}
            failure.most_images = _most_images(error)
        return failure


class Anthropic(Claude):
    """Anthropic's own API, or a server that imitates it."""

    def __init__(
        self, key: str, url: str | None, name: str, context: int = 200_000, workspace: str = ""
    ) -> None:
        client = anthropic.AsyncAnthropic(
            api_key=key, base_url=url or ANTHROPIC_URL, **client_options()
        )
        settings = "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"
        advice = "the server's root, without /v1"
        server = Server(name, host_of(client), key, *settings, "Messages API", advice)
        super().__init__(client, server, context, {"model": name, "stream": True})
        self._headers = {"anthropic-workspace-id": workspace} if workspace else {}

    async def _ask(self, request: Request, on_text: Callable[[str], None]) -> Step | None:
        self._server.require_key()
        return await super()._ask(request, on_text)


def _most_images(error: anthropic.APIStatusError) -> int:
    said = str(error.api_message)
    if "many-image" in said or getattr(error.details, "max_side_length_pixels", None) == 2000:
        return _MOST_LARGE_IMAGES
    counted = re.search(r"\b0 document pages \+ \d+ images > (\d{1,6})", said)
    return int(counted[1]) if counted else 0
