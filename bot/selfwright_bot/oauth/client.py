"""One login, as the MCP SDK keeps it. The SDK is large, so this is imported on first need.

The SDK refreshes once at a time, keeps a refresh token that is not replaced, and stores a link's
verifier with the tokens, so that both outlast a restart.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    Discovery,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StepContext,
)

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.logins import REDIRECT
from selfwright_bot.oauth.errors import LoginNeeded
from selfwright_bot.oauth.transport import Connect, GuardedTransport
from selfwright_workers.revision import Server

_USER = "selfwright"  # Each login has a folder of its own.
_REASONS = {
    "access_denied": "Access was declined at the provider.",
    "expired": "That link has expired.",
    "unknown_state": "That link has expired.",
    "too_many_authorizations": "The server refuses each new login. Its operator has to look at it.",
}

logging.getLogger("mcp").setLevel(logging.CRITICAL)  # It would log what servers send.


class _Steps(OAuthSteps):
    async def discover(self, ctx: StepContext, /) -> Discovery:
        """A server of the 2025-03-26 protocol is its own provider, and may misname its issuer.

        That is let pass only if the whole login stays at the server's own origin.
        """
        try:
            return await super().discover(ctx)
        except OAuthError as error:
            if error.reason != "issuer_mismatch":
                raise
            lenient = replace(ctx.settings, skip_issuer_metadata_validation=True)
            found = await super().discover(replace(ctx, settings=lenient))
            at = found.authorization_server
            urls = (ctx.server_url, at.issuer, at.token_endpoint, at.authorization_endpoint or "")
            if len({urlsplit(url)[:2] for url in urls}) > 1:
                raise
            return found


class OAuthClient:
    """Its methods raise `LoginNeeded`, or `Refused` with words that hold no token."""

    def __init__(
        self, folder: Path, server: Server, issuer: str, secret: str, connect: Connect
    ) -> None:
        assert server.url
        client = None
        if server.client_id and issuer:
            client = RegisteredClient(
                issuer=issuer, client_id=server.client_id, client_secret=secret or None
            )
        settings = ServerSettings(client=client, allow_insecure_http=server.private)
        self._url = server.url
        self._app = OAuthApp(
            "Selfwright",
            store=FileOAuthStore(folder, encryption_key=None),
            redirect_uri=REDIRECT,
            steps=_Steps(),
            server_settings={server.url: settings},
            http_client_factory=lambda: httpx2.AsyncClient(
                transport=GuardedTransport(connect), trust_env=False
            ),
        )
        with _in_words():
            self._auth = self._app.auth(server.url, user_id=_USER)

    async def issuer(self) -> str:
        with _in_words():
            return (await self._auth.discover()).authorization_server.issuer

    async def link(self, person: str, challenge: dict[str, str]) -> tuple[str, str]:
        """The link, and its `state`. Only that person can finish it."""
        known = Challenge(server_url=self._url, params=challenge) if challenge else None
        with _in_words():
            request = await self._auth.start_authorization(known, session_id=person)
        return request.url, request.state

    async def finish(self, person: str, address: str) -> None:
        with _in_words():
            await self._app.finish_authorization(address, user_id=_USER, session_id=person)

    async def token(self) -> str:
        with _in_words():
            return await self._auth.get_access_token()

    async def held(self) -> list[str]:
        with _in_words():
            tokens = await self._auth.get_tokens()
        return list(filter(None, (tokens.access_token, tokens.refresh_token))) if tokens else []

    async def recover(self, token: str, status: int, header: str) -> bool:
        """After the server has refused a request. False if that was not over the token."""
        answer = httpx2.Response(status, headers={"WWW-Authenticate": header})
        if not (challenge := Challenge.from_response(answer, self._url)):
            return False
        with _in_words():
            tokens = await self._auth.get_tokens()
            is_current = tokens and tokens.access_token == token
            asked = tokens.requested_scopes if tokens else ()
            if is_current and challenge.insufficient_scope and {*challenge.scopes} <= {*asked}:
                raise Refused(
                    "The account that is logged in lacks the right to do that. It was asked for "
                    "at the login, so another link would not help."
                )
            await self._auth.get_access_token(rejected_token=token, challenge=challenge)
        return True

    async def revoke(self) -> bool:
        """Whether the provider has revoked it too."""
        with _in_words():
            return await self._auth.delete_tokens()


@contextmanager
def _in_words() -> Iterator[None]:
    try:
        yield
    except AuthorizationRequiredError as error:
        raise LoginNeeded(error.challenge.params if error.challenge else None) from None
    except PreRegistrationRequiredError as error:
        raise Refused(
            f"Its provider, {error.issuer[:200]}, only takes apps that were registered by hand. "
            f"Register one there with the redirect address {error.redirect_uri} and then add the "
            "server again, with client_id and, if it has one, client_secret as ${NAME}."
        ) from None
    except OAuthError as error:
        raise Refused(_REASONS.get(error.reason) or _explained(error)) from None


def _explained(error: OAuthError) -> str:
    """Without the SDK's advice, which is for programmers."""
    sentences = [each for each in str(error).split(". ") if not re.search(r"\w=", each)]
    if isinstance(error.__cause__, httpx2.TransportError):
        sentences.append(str(error.__cause__))
    return (". ".join(sentences) or error.reason)[:500] + "."
