"""From a model's arguments to a server that can go on a card."""

import re
from typing import Literal
from urllib.parse import urlsplit

from pydantic import ValidationError, field_validator

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.asking.hosts import require_header_name
from selfwright_bot.changes.asking.snippets import refuse_old_transport, runnable
from selfwright_bot.domain.hosts import hostname, parse_host
from selfwright_bot.domain.secrets import REFERENCE, secrets_of
from selfwright_bot.domain.server_paths import workspace_paths
from selfwright_bot.domain.servers import is_isolated
from selfwright_bot.domain.tools import Arguments
from selfwright_bot.proxy.server import Proxy
from selfwright_workers.revision import Server

_LARGEST_SERVER = 20_000
_WITHOUT_WORKSPACE = (
    "To work on your files, ask for it without the secret, or use allow_host with headers and "
    "call the service from your shell."
)


class NewServer(Arguments):
    name: str
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    tools: dict[str, str] = {}
    isolated: bool | None = None
    login: Literal["shared", "personal", ""] = ""
    client_id: str = ""
    client_secret: str = ""

    @field_validator("args", "env", "headers", mode="before")
    @classmethod
    def _booleans_as_text(cls, given: object) -> object:
        def text(value: object) -> object:
            return str(value).lower() if isinstance(value, bool) else value

        if isinstance(given, dict):
            return {name: text(value) for name, value in given.items()}
        return list(map(text, given)) if isinstance(given, list) else given


def server_name(typed: str) -> str:
    return typed.lower().replace("_", "-")


async def wanted_server(given: NewServer, proxy: Proxy) -> Server:
    server = runnable(_server(given))
    for name in server.headers:
        require_header_name(name)
    if server.url is not None and not _shows_its_host(server.url):
        raise Refused(
            "Give a whole http:// or https:// URL in ASCII, with no secret or login in its host "
            "part. Credentials go in headers, as ${NAME}."
        )
    if server.url and await proxy.is_private_host(hostname(parse_host(server.url))):
        server = server.model_copy(update={"private": True})
    refuse_old_transport(server)
    _check_login(server)
    return server


def require_placeable(server: Server, *, team_mode: bool) -> None:
    """Refuse what could not work where this server has to run."""
    if not is_isolated(server, team_mode=team_mode):
        return
    if server.isolated is False:
        holds = "is remote" if server.url else "has a secret"
        why = "has a login" if server.login else holds + ("" if team_mode else " and a rule")
        raise Refused(
            f"{server.name} {why}, so it must be isolated: otherwise your shell could go round "
            "the rules for its tools. Leave `isolated` out."
        )
    if paths := workspace_paths(server):
        why = "is isolated" if server.isolated else "has a secret"
        instead = "Leave `isolated` out." if not secrets_of(server) else _WITHOUT_WORKSPACE
        raise Refused(
            f"{server.name} {why}, so it runs in a container of its own, which has no "
            f"/{paths[0].split('/')[1]}. For files of its own, give a relative path: its "
            f"folder lasts. {instead}"
        )


def _server(given: NewServer) -> Server:
    if len(given.model_dump_json()) > _LARGEST_SERVER:
        raise Refused(
            f"That is over {_LARGEST_SERVER:,} characters, too much to review. Shorten it."
        )
    if (given.url and (given.args or given.env)) or (given.command and given.headers):
        raise Refused("Give command with args and env, or url with headers, and don't mix them.")
    for name in given.env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise Refused(f"{name!r} can't name a variable. Use letters, digits and underscores.")
    try:
        return Server(
            name=server_name(given.name),
            command=given.command or None,
            args=tuple(given.args),
            env=given.env,
            url=given.url or None,
            headers=given.headers,
            isolated=given.isolated,
            login=given.login or None,
            client_id=given.client_id or None,
            client_secret=given.client_secret or None,
        )
    except ValidationError as error:  # Its name, or not one way to reach it.
        raise Refused(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _check_login(server: Server) -> None:
    if not server.login:
        if server.client_id or server.client_secret:
            raise Refused('A client id is for a login. Give login too: "personal" or "shared".')
    elif not server.url:
        raise Refused("Only a server with a url takes a login. Give a command its key in env.")
    elif not server.private and urlsplit(server.url).scheme != "https":
        raise Refused("A login's token must not cross the internet in the clear. Use https://.")
    elif REFERENCE.search(server.url) or "authorization" in map(str.lower, server.headers):
        raise Refused("With a login, put no secret in the url, and give no Authorization header.")
    elif server.client_id and not re.fullmatch(r"(?!.*\$\{)[!-~]{1,500}", server.client_id):
        raise Refused("Give client_id itself, as its provider shows it. It is no secret.")
    elif server.client_secret and not (
        server.client_id and REFERENCE.fullmatch(server.client_secret)
    ):
        raise Refused("Give client_secret as ${NAME}, never its value, and with its client_id.")


def _shows_its_host(url: str) -> bool:
    """An admin must be able to see where a secret will go."""
    try:
        parts = urlsplit(url)
        plain = re.fullmatch(r"[!-~]+", url) and re.fullmatch(r"[\w.:\[\]-]+", parts.netloc)
        return bool(plain and parts.scheme in ("http", "https") and parts.port != 0)
    except ValueError:
        return False
