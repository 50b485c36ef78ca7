"""The model behind any server of OpenAI's Chat Completions API."""

from collections.abc import Callable

import openai

from selfwright_bot.model.failures import Server
from selfwright_bot.model.openai_request import chat_body
from selfwright_bot.model.openai_stream import StreamedChoice
from selfwright_bot.model.protocol import ModelError, Request, Step
from selfwright_bot.model.provider import Provider, timeout


class OpenAIChat(Provider):
    def __init__(self, key: str, url: str, name: str, id: str) -> None:
        self._id = id
        self._client = openai.AsyncOpenAI(
            api_key=key,
            base_url=url,
            max_retries=0,
            timeout=timeout(),
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        host = self._client.base_url.netloc.decode() or "that address"
        settings = "OPENAI_API_KEY", "OPENAI_BASE_URL"
        advice = "the address before /chat/completions, which mostly ends in /v1"
        super().__init__(Server(name, host, key, *settings, "Chat Completions API", advice))

    async def close(self) -> None:
        await self._client.close()

    async def _ask(self, request: Request, on_text: Callable[[str], None]) -> Step | None:
        self._server.require_key()
        body = await chat_body(self._id, request, pads=self._pads_thinking)
        reply = StreamedChoice()
        try:
            async with await self._client.post(
                "/chat/completions",
                content=body.content,
                options={"headers": {"Content-Length": str(body.length)}},
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            ) as stream:
                if "event-stream" not in stream.response.headers.get("content-type", ""):
                    raise self._server.no_api()
                async for chunk in stream:
                    if reply.add(chunk):
                        on_text(reply.text)
        except openai.APIConnectionError as error:
            raise self._server.lost(error) from None
        except openai.APIError as error:
            raise self._failure(error) from None  # The server's own words may quote the key.
        return reply.step(request)

    def _failure(self, error: openai.APIError) -> ModelError:
        match error.body:
            case {"message": said} | {"detail": said} | [{"error": {"message": said}}] | said:
                pass
        code = f"{error.code or ''} {error.type or ''}"
        if isinstance(error, openai.APIStatusError):
            wait = error.response.headers.get("retry-after", "")
            return self._server.failure(error.status_code, code, str(said or ""), wait)
        # Inside a stream, only some give a status.
        status = int(error.code) if error.code and error.code.isdecimal() else 500
        return self._server.failure(status if 400 <= status < 600 else 500, code, str(said or ""))
