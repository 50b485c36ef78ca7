"""The tools with which an agent asks for changes."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.changes.asking.checks import dropped_checks
from selfwright_bot.changes.asking.packages import Packages, require_count
from selfwright_bot.changes.asking.parts import HostRequest, PartReader, Parts, ServerRequest
from selfwright_bot.changes.asking.reasons import Reason
from selfwright_bot.changes.asking.servers import server_name
from selfwright_bot.changes.missing_secrets import MissingSecrets
from selfwright_bot.changes.requests import ChangeRequests
from selfwright_bot.containers.supervisor import Supervisor
from selfwright_bot.domain.change import OPEN, Asker, Change
from selfwright_bot.domain.descriptions import describe, summarize
from selfwright_bot.domain.edits import Component, Edit, additions
from selfwright_bot.domain.hosts import parse_host
from selfwright_bot.domain.tools import Arguments, BotTool, Caller
from selfwright_bot.store.store import Store
from selfwright_workers.revision import Instructions, Package


class Installation(Packages):
    reason: Reason = ""
    check: str = ""


class Removal(Packages):
    reason: Reason = ""
    servers: list[str] = []
    hosts: list[str] = []
    skills: list[str] = []
    drop_checks: list[str] = []
    # Few agents have any, so results tell of it, and not the prompt.
    instructions: SkipJsonSchema[list[str]] = []


class Withdrawal(Arguments):
    change: int = Field(0, ge=0, lt=10**15)
    secret: str = ""


def change_tools(
    store: Store,
    requests: ChangeRequests,
    missing: MissingSecrets,
    supervisor: Supervisor,
    reader: PartReader,
    *,
    team_mode: bool,
) -> list[BotTool[Any]]:
    async def ask(caller: Caller, parts: Parts, reason: str) -> Json:
        agent = caller.agent.owner
        wanted = await reader.read(caller, parts)
        change = requests.ask(agent, asker_of(caller), wanted.components, reason)
        return receipt(change, wanted.notes)

    async def install(caller: Caller, given: Installation) -> Json:
        require_count(sum(map(len, given.names().values())))
        return await ask(caller, Parts(**given.model_dump(exclude={"reason"})), given.reason)

    async def add_server(caller: Caller, given: ServerRequest) -> Json:
        return await ask(caller, Parts(servers=[given]), given.reason)

    async def allow_host(caller: Caller, given: HostRequest) -> Json:
        return await ask(caller, Parts(hosts=[given]), given.reason)

    async def remove(caller: Caller, given: Removal) -> Json:
        agent = caller.agent.owner
        held = additions(store.agents.live(agent).content)
        try:
            keys = [
                Package.parse(by, text).key for by, all in given.names().items() for text in all
            ]
        except ValueError as error:
            raise Refused(str(error)) from None
        keys += [f"server {server_name(name)}" for name in given.servers]
        keys += [parse_host(text).key for text in given.hosts]
        keys += [f"skill {name.strip().lower()}" for name in given.skills]
        keys += [f"instructions {name.strip().lower()}" for name in given.instructions]
        keys += dropped_checks(given.drop_checks, store.agents.live(agent).content)
        if not keys or not held.keys() >= set(keys):
            names, hint = ", ".join(held) or "nothing so far", _hint(held.values())
            raise Refused(f"Name what to remove, out of: {names}. {hint}".strip())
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
        } | ({"note": hint} if (hint := _hint(held.values())) else {})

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
            Installation,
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
            "Ask an admin to remove added packages, servers, hosts or skills.",
            Removal,
            remove,
        ),
        BotTool(
            "list_environment",
            "What you have added, your servers' health, and open requests.",
            Arguments,
            list_all,
        ),
        BotTool("withdraw_request", "Take back an open request.", Withdrawal, withdraw),
    ]


def _hint(held: Iterable[Component]) -> str:
    if not any(isinstance(each, Instructions) for each in held):
        return ""
    return "To remove imported instructions, give remove_from_environment instructions: [NAME]."


def asker_of(caller: Caller) -> Asker:
    return Asker(conversation=caller.conversation.id, cause=caller.cause, resumes=True)


def receipt(change: Change, notes: Sequence[str] = ()) -> Json:
    answer: Json = {
        "change": change.id,
        "state": change.state.value,
        "next": "Say that you have asked, and end your turn. The outcome comes as a message.",
    }
    return answer | ({"note": " ".join(notes)} if notes else {})
