"""A server as a README gives it, made into one that can run here, or refused with what to do."""

import re
import shlex
from pathlib import PureWindowsPath
from urllib.parse import urlsplit

from selfwright_bot.base.errors import Refused
from selfwright_bot.domain.secrets import REFERENCE, secrets_of
from selfwright_workers.revision import Server

_STREAMABLE = "#streamable-http"
_NO_CONTAINERS = (
    "A server can't run in {}, since no container can be started from yours. Look in its README "
    "or in search_mcp_registry for its npm or PyPI package (npx, uvx), or for its url."
)
# What an editor would fill in. Any other ${...} names a secret.
_EDITOR_VARIABLE = re.compile(r"\$\{(?:(?:input|env):([\w-]+)|workspaceFolder)\}")


def runnable(server: Server) -> Server:
    if not server.command:
        return _changed(server, url=_filled(server.url or ""), headers=_all_filled(server.headers))
    words, env = [*_split(server.command), *server.args], dict(server.env)
    while len(words) > 1:
        if _program(words[0]) == "cmd" and words[1].lower() == "/c" and words[2:]:
            words = [*_split(words[2]), *words[3:]]
        elif words[0] == "env" and not words[1].startswith("-"):
            del words[0]
        elif setting := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[0], re.ASCII | re.DOTALL):
            env[setting[1]] = setting[2]
            del words[0]
        else:
            break
    command, *args = map(_filled, words)
    if (program := _program(command)) in ("docker", "podman", "docker-compose"):
        raise Refused(_NO_CONTAINERS.format(program))
    if program in ("npx", "uvx") and not command.startswith("/"):
        command = program
    server = _changed(server, command=command, args=tuple(args), env=_all_filled(env))
    return _without_bridge(server) or server


def refuse_old_transport(server: Server) -> None:
    """For a server that can't be tried before its card. For any other, the trial finds out."""
    if not server.url or not (server.private or server.login or secrets_of(server)):
        return
    if _looks_like_sse(server.url) and not server.url.endswith(_STREAMABLE):
        raise Refused(
            "An address that ends in /sse is for the older HTTP+SSE transport, which is not "
            "supported. Give the server's Streamable HTTP address, which usually ends in /mcp, or "
            f"its npm or PyPI package. If its README says that this very address speaks "
            f"Streamable HTTP, add {_STREAMABLE} to it."
        )


def _looks_like_sse(url: str) -> bool:
    return urlsplit(url).path.rstrip("/").endswith("/sse")


def _without_bridge(server: Server) -> Server | None:
    """`mcp-remote URL` is for clients that speak only stdio. Without it, secrets stay outside."""
    words = [word for word in server.args if word not in ("-y", "--yes", "--allow-http", "--debug")]
    if server.command != "npx" or len(words) < 2 or not re.fullmatch("mcp-remote(@.*)?", words[0]):
        return None
    url, headers = words[1], {}
    for option, value in zip(words[2::2], [*words[3::2], ""], strict=False):
        name, colon, text = value.partition(":")
        if option == "--header" and colon:
            # It fills in ${NAME} from its own variables.
            filled = REFERENCE.sub(lambda found: server.env.get(found[1], found[0]), text)
            headers[name.strip()] = filled.strip()
        elif (option, value) not in (("--transport", "http-only"), ("--transport", "http-first")):
            return None
    return _changed(server, command=None, args=(), env={}, url=url, headers=headers)


def _changed(server: Server, **fields: object) -> Server:
    return server.model_copy(update=fields)


def _split(command: str) -> list[str]:
    """A whole command line, unless it is one path with a space in it."""
    if re.fullmatch(r"(/|[A-Za-z]:\\).*[/\\][\w.-]+", command) and not re.search(" [-/@]", command):
        return [command]
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    if not words or {"&&", "||", "|", ";"} & set(words):
        raise Refused("Give one program as the command, and its arguments as args.")
    return words


def _program(command: str) -> str:
    return re.sub(r"\.(cmd|exe)$", "", PureWindowsPath(command).name.lower())


def _filled(text: str) -> str:
    def ours(found: re.Match[str]) -> str:
        return f"${{{found[1].upper().replace('-', '_')}}}" if found[1] else "/workspace"

    # Some READMEs quote a URL as for a shell, inside their JSON.
    return _EDITOR_VARIABLE.sub(ours, re.sub(r'^"(\w+://[^"]*)"$', r"\1", text))


def _all_filled(values: dict[str, str]) -> dict[str, str]:
    return {name: _filled(value) for name, value in values.items()}
