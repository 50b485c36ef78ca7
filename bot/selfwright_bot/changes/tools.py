"""The tools with which an agent asks for changes."""

from typing import Any

from pydantic import Field

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.changes.missing_secrets import MissingSecrets
from selfwright_bot.changes.new_hosts import NewHost, wanted_host
from selfwright_bot.changes.new_servers import NewServer, require_placeable, wanted_server
from selfwright_bot.changes.reasons import Reason
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.changes.rules import with_other_rules, with_rules
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.change import OPEN, Asker, Change
from selfwright_bot.domain.descriptions import describe, summarize
from selfwright_bot.domain.edits import Edit, additions
from selfwright_bot.domain.hosts import parse_host
from selfwright_bot.domain.tools import Arguments, BotTool, Caller
from selfwright_bot.proxy.server import Proxy
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Manager, Package, Server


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


class HostRequest(NewHost):
    reason: Reason = ""


class ServerRequest(NewServer):
    reason: Reason = ""


class Withdrawal(Arguments):
    change: int = Field(0, ge=0, lt=10**15)
    secret: str = ""


def change_tools(
    store: Store,
    requests: ChangeRequests,
    missing: MissingSecrets,
    supervisor: Supervisor,
    proxy: Proxy,
    *,
    team_mode: bool,
) -> list[BotTool[Any]]:
    async def install(caller: Caller, given: Packages) -> Json:
        agent = caller.agent.owner
        return receipt(requests.install(agent, asker_of(caller), given.names(), given.reason))

    def held_server(agent: str, name: str) -> Server | None:
        servers = store.agents.live(agent).content.servers
        return next((s for s in servers if s.name == name.lower().replace("_", "-")), None)

    async def add_server(caller: Caller, given: ServerRequest) -> Json:
        agent = caller.agent.owner
        held = held_server(agent, given.name)
        if held and given.tools and given.model_fields_set <= {"name", "tools", "reason"}:
            server = with_other_rules(held, given.tools)
        else:
            server = with_rules(await wanted_server(given, proxy), given.tools, held)
        require_placeable(server, team_mode=team_mode)
        return receipt(requests.ask(agent, asker_of(caller), {server.key: server}, given.reason))

    async def allow_host(caller: Caller, given: HostRequest) -> Json:
        agent, (host, note) = caller.agent.owner, await wanted_host(given, proxy)
        if host in store.agents.live(agent).content.hosts:
            raise Refused(f"{host.name} is open to you already.")
        answer = receipt(requests.ask(agent, asker_of(caller), {host.key: host}, given.reason))
        return answer | ({"note": note} if note else {})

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
            "installed": [
                "\n".join(describe(edit, team_mode=team_mode)).removeprefix("+ ") for edit in added
            ],
            "servers": {
                name: str(how)
                for name, how in supervisor.server_health(
                    caller.space, caller.cause.sender.id
                ).items()
            },
            "open_requests": [
                {"change": each.id, "for": summarize(each.edits), "state": each.state.value}
                for each in store.changes.having(OPEN, agent)
            ]
            + missing.listed(caller.conversation.id),
        }

    async def withdraw(caller: Caller, given: Withdrawal) -> Json:
        if bool(given.change) == bool(given.secret):
            raise Refused("Give either change or secret, as list_environment shows it.")
        if given.secret:
            missing.take_back(given.secret, caller.conversation.id)
            return {"secret": given.secret, "state": "withdrawn"}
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
            "secret as ${NAME}. It runs in another folder, "
            "so give whole paths. "
            "tools maps a tool's name, or *, to allow, ask, admin or deny.",
            ServerRequest,
            add_server,
        ),
        BotTool(
            "allow_host",
            "Ask an admin to open a host or host:port that the proxy refused, or to log you in "
            "there: the proxy adds headers, as `Bearer ${NAME}` or, for git, `Basic user:${NAME}`.",
            HostRequest,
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
