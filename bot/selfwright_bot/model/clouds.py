"""Claude on Bedrock, Vertex and Foundry. The SDK finds their credentials, and signs.

It would also copy and encode each request on the event loop, to move the model's name into the
path. So we give it the path, and the body ready-made.
"""

import asyncio
import importlib
import os
from collections.abc import Callable
from urllib.parse import quote

import anthropic
from anthropic._constants import ANTHROPIC_API_VERSION

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.model.body import Body
from selfwright_bot.model.claude import Claude, Client, client_options, host_of
from selfwright_bot.model.failures import Server
from selfwright_bot.model.protocol import ModelError, Request, Step

_VERSION = {"anthropic_version": ANTHROPIC_API_VERSION}


class _Cloud(Claude):
    _no_login: tuple[type[Exception], ...] = ()  # What the cloud's own library raises.

    async def _ask(self, request: Request, on_text: Callable[[str], None]) -> Step | None:
        try:
            return await super()._ask(request, on_text)
        except self._no_login:
            fix = self._server.key_setting
            raise ModelError(f"Cannot log in to the model's cloud; check {fix}.") from None


class Bedrock(_Cloud):
    def __init__(self, name: str, id: str, context: int) -> None:
        _require_extra(name, "bedrock", "boto3")
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            client = anthropic.AsyncAnthropicBedrock(**client_options())
        except (ValueError, BotoCoreError):
            raise CannotStart(f"{name} needs a region. Set AWS_REGION, and try again.") from None
        server = _server(name, client, client.api_key, "the AWS credentials", "BEDROCK")
        path = f"/model/{quote(id, safe=':')}/invoke-with-response-stream"
        super().__init__(client, server, context, _VERSION, path)
        self._no_login = (BotoCoreError, ClientError, RuntimeError)

    async def _content(self, body: Body) -> bytes:
        """The signature covers it whole."""
        return await asyncio.to_thread(b"".join, body.pieces)


class Vertex(_Cloud):
    def __init__(self, name: str, id: str, context: int) -> None:
        _require_extra(name, "vertex", "google.auth")
        from google.auth.exceptions import GoogleAuthError

        region, project = _require(name, "CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID")
        client = anthropic.AsyncAnthropicVertex(region=region, **client_options())
        server = _server(name, client, "", "the Google credentials", "VERTEX")
        model = f"publishers/anthropic/models/{quote(id, safe='@')}"
        path = f"/projects/{quote(project, safe=':')}/locations/{region}/{model}:streamRawPredict"
        super().__init__(client, server, context, _VERSION | {"stream": True}, path)
        self._no_login = (GoogleAuthError, RuntimeError)


class Foundry(Claude):
    def __init__(self, name: str, id: str, context: int) -> None:
        [key] = _require(name, "ANTHROPIC_FOUNDRY_API_KEY")
        try:
            client = anthropic.AsyncAnthropicFoundry(api_key=key, **client_options())
        except ValueError:
            raise CannotStart(
                f"{name} needs an address. "
                "Set one of ANTHROPIC_FOUNDRY_RESOURCE and ANTHROPIC_FOUNDRY_BASE_URL."
            ) from None
        server = _server(name, client, key, "ANTHROPIC_FOUNDRY_API_KEY", "FOUNDRY")
        super().__init__(client, server, context, {"model": id, "stream": True})


def _server(name: str, client: Client, key: str | None, key_setting: str, cloud: str) -> Server:
    setting, advice = f"ANTHROPIC_{cloud}_BASE_URL", "the right address, or unset it"
    return Server(name, host_of(client), key or "", key_setting, setting, "Messages API", advice)


def _require(name: str, *variables: str) -> list[str]:
    values = [os.environ.get(each, "").strip() for each in variables]
    if unset := [each for each, value in zip(variables, values, strict=True) if not value]:
        raise CannotStart(f"{name} needs {' and '.join(unset)}. Set that, and try again.")
    return values


def _require_extra(name: str, extra: str, module: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError:
        raise CannotStart(
            f"{name} needs more packages. In Selfwright's folder, run: "
            f".venv/bin/pip install -c constraints.txt -e '.[{extra}]'"
        ) from None
