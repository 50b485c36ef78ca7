"""From a model's arguments to a server that can go on a card."""

import re
from urllib.parse import urlsplit

from pydantic import ValidationError

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.hosts import hostname, parse_host
from selfwright_bot.domain.tools import Arguments
from selfwright_bot.proxy.server import Proxy
from selfwright_workers.revision import Server

_LARGEST_SERVER = 20_000


class NewServer(Arguments):
    name: str
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}


async def wanted_server(given: NewServer, proxy: Proxy) -> Server:
    server = _server(given)
    if server.url and await proxy.is_private_host(hostname(parse_host(server.url))):
        return server.model_copy(update={"private": True})
    return server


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
    for name in given.headers:
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            raise Refused(f"{name!r} can't name a header. Use letters, digits and hyphens.")
    if given.url and not _shows_its_host(given.url):
        raise Refused(
            "Give a whole http:// or https:// URL in ASCII, with no secret or login in its host "
            "part. Credentials go in headers, as ${NAME}."
        )
    try:
        return Server(
            name=given.name.lower().replace("_", "-"),
            command=given.command or None,
            args=tuple(given.args),
            env=given.env,
            url=given.url or None,
            headers=given.headers,
        )
    except ValidationError as error:  # Its name, or not one way to reach it.
        raise Refused(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _shows_its_host(url: str) -> bool:
    """An admin must be able to see where a secret will go."""
    try:
        parts = urlsplit(url)
        plain = re.fullmatch(r"[!-~]+", url) and re.fullmatch(r"[\w.:\[\]-]+", parts.netloc)
        return bool(plain and parts.scheme in ("http", "https") and parts.port != 0)
    except ValueError:
        return False
