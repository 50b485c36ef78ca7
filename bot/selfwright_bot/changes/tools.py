"""The tools with which an agent asks for changes."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationError

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.change import OPEN, Asker, Change
from selfwright_bot.domain.edits import Edit, additions, describe, summarize
from selfwright_bot.domain.hosts import hostname, parse_host
from selfwright_bot.domain.tools import Arguments, BotTool, Caller
from selfwright_bot.proxy.server import REMOTE_SUFFIX, Proxy
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Host, Manager, Package, Server

_LARGEST_SERVER = 20_000
Reason = Annotated[
    str,
    Field(max_length=500, description="For the admin: what it is needed for."),
    AfterValidator(lambda text: " ".join(text.split())),  # A second line could pose as the card's.
]


class Packages(Arguments):
    apt: list[str] = []
    npm: list[str] = []
    pip: list[str] = []
    reason: Reason = ""

    def names(self) -> dict[Manager, list[str]]:
        return {"apt": self.apt, "npm": self.npm, "pip": self.pip}


class Removal(Packages):
    servers: list[str] = []
    hosts: list[str] = []


class NewHost(Arguments):
    host: str
    reason: Reason = ""


class NewServer(Arguments):
    name: str
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    reason: Reason = ""


class Withdrawal(Arguments):
    change: int = Field(ge=1, lt=10**15)


def change_tools(
    store: Store, requests: ChangeRequests, supervisor: Supervisor, proxy: Proxy
) -> list[BotTool[Any]]:
    async def install(caller: Caller, given: Packages) -> Json:
        agent = caller.agent.owner
        return receipt(requests.install(agent, asker_of(caller), given.names(), given.reason))

    async def add_server(caller: Caller, given: NewServer) -> Json:
        agent, server = caller.agent.owner, _server(given)
        if server.url and await proxy.is_private_host(hostname(parse_host(server.url))):
            server = server.model_copy(update={"private": True})
        return receipt(requests.ask(agent, asker_of(caller), {server.key: server}, given.reason))

    async def allow_host(caller: Caller, given: NewHost) -> Json:
        agent, host = caller.agent.owner, parse_host(given.host)
        if hostname(host).endswith(REMOTE_SUFFIX):
            raise Refused("That name stands for an MCP server. Use add_mcp_server.")
        found = await proxy.look_up(hostname(host))
        # A name may resolve only later, as on a VPN. Where public hosts are open anyway, all that
        # an approval can add is its private addresses.
        private = found.private or not (found.resolves or proxy.approved_hosts_only)
        host = Host(name=host.name, private=private)
        if not (host.private or proxy.approved_hosts_only):
            raise Refused(
                f"{host.name} has no private address, so it needs no approval. "
                "If you can't reach it, check its spelling."
            )
        if host in store.agents.live(agent).content.hosts:
            raise Refused(f"{host.name} is open to you already.")
        answer = receipt(requests.ask(agent, asker_of(caller), {host.key: host}, given.reason))
        if not found.resolves:
            answer["note"] = (
                f"{hostname(host)} does not resolve on the bot's machine, and an approval won't "
                "change that. Say so. If it is misspelt, withdraw this request."
            )
        if hostname(host) in ("localhost", "127.0.0.1", "::1"):
            answer["note"] = "Unset no_proxy and NO_PROXY to use it, or it means your container."
        return answer

    async def remove(caller: Caller, given: Removal) -> Json:
        agent = caller.agent.owner
        held = additions(store.agents.live(agent).content)
        try:
            keys = [
                Package.parse(by, text).key for by, all in given.names().items() for text in all
            ]
        except ValueError as error:
            raise Refused(str(error)) from None
        keys += [f"server {name.lower().replace('_', '-')}" for name in given.servers]
        keys += [parse_host(text).key for text in given.hosts]
        if not keys or not held.keys() >= set(keys):
            raise Refused(f"Name what to remove, out of: {', '.join(held) or 'nothing so far'}.")
        return receipt(requests.ask(agent, asker_of(caller), dict.fromkeys(keys), given.reason))

    async def list_all(caller: Caller, given: Arguments) -> Json:
        agent = caller.agent.owner
        held = additions(store.agents.live(agent).content)
        added = [Edit(key=key, before=None, after=component) for key, component in held.items()]
        return {
            "installed": ["\n".join(describe(edit)).removeprefix("+ ") for edit in added],
            "servers": {
                name: str(how) for name, how in supervisor.server_health(caller.space).items()
            },
            "open_requests": [
                {"change": each.id, "for": summarize(each.edits), "state": each.state.value}
                for each in store.changes.having(OPEN, agent)
            ],
        }

    async def withdraw(caller: Caller, given: Withdrawal) -> Json:
        answer: Json = {"change": given.change, "state": "withdrawn"}
        if not requests.take_back(caller.agent.owner, given.change, asker_of(caller)):
            answer["note"] = "Someone else asked for the same, so it stays open for them."
        return answer

    return [
        BotTool(
            "install_packages",
            "Ask an admin for up to 20 apt, global npm or pip packages. Give registry names, with "
            "an optional exact version: jq=1.6-2, prettier@3.3.3, requests==2.32.0.",
            Packages,
            install,
            roles=("main", "specialist", "builder"),
        ),
        BotTool(
            "add_mcp_server",
            "Ask an admin to connect an MCP server, or to replace the one of that name. Give "
            "command, args and env (npx and uvx packages get pinned), or url and headers. Write a "
            "secret as ${NAME}. It is tried with an empty /workspace, and runs in another folder, "
            "so give whole paths.",
            NewServer,
            add_server,
        ),
        BotTool(
            "allow_host",
            "Ask an admin to open a host or host:port that the proxy refused.",
            NewHost,
            allow_host,
        ),
        BotTool(
            "remove_from_environment",
            "Ask an admin to remove added packages, MCP servers or hosts.",
            Removal,
            remove,
        ),
        BotTool(
            "list_environment",
            "Your added packages and hosts, MCP servers and their health, and open requests.",
            Arguments,
            list_all,
        ),
        BotTool("withdraw_request", "Take back an open request.", Withdrawal, withdraw),
    ]


def asker_of(caller: Caller) -> Asker:
    return Asker(conversation=caller.conversation.id, cause=caller.cause, resumes=True)


def receipt(change: Change) -> Json:
    return {
        "change": change.id,
        "state": change.state.value,
        "next": "Say that you have asked, and end your turn. The outcome comes as a message.",
    }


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
