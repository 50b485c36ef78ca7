"""A remote MCP server's login, as the proxy sees it, and what it makes of a refusal."""

from typing import Protocol

import h11

from selfwright_bot.proxy.guard import Denied

AGAIN = 307  # The client sends the same request once more, so the proxy need keep no body.

_ASK_WITH_LOGIN = 'ask for it again with login "personal", or "shared" for one account for all'


class Bearer(Protocol):
    """Both raise `Denied` if someone has to log in first."""

    async def token(self) -> str: ...

    async def recover(self, token: str, status: int, challenge: str) -> bool:
        """Whether there is now a better token than the one that the server refused."""


async def vet(bearer: Bearer | None, token: str, has_headers: bool, answer: h11.Response) -> None:
    """Raises `Denied` in place of an answer that says the credentials won't do."""
    status = answer.status_code
    if status not in (401, 403):
        return
    challenge = b", ".join(value for name, value in answer.headers if name == b"www-authenticate")
    if bearer:
        if await bearer.recover(token, status, challenge.decode("ascii", "ignore")):
            raise Denied(AGAIN, "The login was renewed")
    elif status == 401 and b"resource_metadata" in challenge.lower():
        refused = "refused its headers, and " * has_headers
        raise Denied(403, f"This server {refused}wants an OAuth login; {_ASK_WITH_LOGIN}")
    elif status == 401 and not has_headers:
        raise Denied(
            403,
            "This server wants credentials. If its manual names a key, give that in headers, as "
            f"${{NAME}}. If it uses OAuth, {_ASK_WITH_LOGIN}",
        )
