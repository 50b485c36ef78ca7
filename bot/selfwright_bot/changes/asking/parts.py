"""The parts of a request, from a model's arguments to the components that they stand for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

from selfwright_bot.base.errors import Refused
from selfwright_bot.changes.asking.checks import dropped_checks, wanted_check
from selfwright_bot.changes.asking.hosts import NewHost, wanted_host
from selfwright_bot.changes.asking.packages import Packages, wanted_packages
from selfwright_bot.changes.asking.reasons import Reason
from selfwright_bot.changes.asking.servers import (
    NewServer,
    require_placeable,
    server_name,
    wanted_server,
)
from selfwright_bot.changes.rules import with_other_rules, with_rules
from selfwright_bot.domain.change import AlreadyThere
from selfwright_bot.domain.edits import Component
from selfwright_bot.domain.tools import Caller
from selfwright_bot.proxy.server import Proxy
from selfwright_bot.skills.sources import NewSkill, SkillSources
from selfwright_bot.store.agents import Agents
from selfwright_workers.revision import Revision, Server

MOST_OF_A_KIND = 10
# Their own tools describe them, so the prompt need not do it twice.
_OBJECTS = WithJsonSchema({"type": "array", "items": {"type": "object"}})


class HostRequest(NewHost):
    reason: Reason = ""


class ServerRequest(NewServer):
    reason: Reason = ""


def _as_host(given: object) -> object:
    return {"host": given} if isinstance(given, str) else given


def _as_skill(given: object) -> object:
    return {"source": given} if isinstance(given, str) else given


class Parts(Packages):
    servers: Annotated[list[ServerRequest], _OBJECTS] = []
    hosts: Annotated[list[Annotated[HostRequest, BeforeValidator(_as_host)]], _OBJECTS] = []
    skills: Annotated[list[Annotated[NewSkill, BeforeValidator(_as_skill)]], _OBJECTS] = []
    check: str = ""
    drop_checks: list[str] = []


@dataclass
class Wanted:
    """What each component should become, and what the model should know."""

    components: dict[str, Component | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, components: Mapping[str, Component | None]) -> None:
        for key, component in components.items():
            if self.components.setdefault(key, component) != component:
                raise Refused(f"{key} is named twice, in different ways. Name it once.")


class PartReader:
    def __init__(
        self, agents: Agents, proxy: Proxy, skills: SkillSources, *, team_mode: bool
    ) -> None:
        self._agents = agents
        self._proxy = proxy
        self._skills = skills
        self._team_mode = team_mode

    async def read(self, caller: Caller, parts: Parts, *, with_draft: bool = False) -> Wanted:
        """A part that is there already becomes a note, unless nothing else is asked for."""
        agent = caller.agent.owner
        live, wanted = self._agents.live(agent).content, Wanted()
        counts = [len(parts.servers), len(parts.hosts), len(parts.skills)]
        if max(counts) > MOST_OF_A_KIND:
            raise Refused(f"Name at most {MOST_OF_A_KIND} each of servers, hosts and skills.")
        several = sum(counts) + parts.has_packages + with_draft > 1

        @contextmanager
        def part(name: str) -> Iterator[None]:
            try:
                yield
            except AlreadyThere as there:
                wanted.notes.append(str(there))
            except Refused as refusal:
                raise Refused(f"{name[:80]}: {refusal}" if several else str(refusal)) from None

        if parts.has_packages:
            wanted.add(wanted_packages(parts.names(), live))
        for new_server in parts.servers:
            with part(f"server {new_server.name}"):
                server = await self._server(new_server, live)
                wanted.add({server.key: server})
        for new_host in parts.hosts:
            with part(f"host {new_host.host}"):
                host, note = await wanted_host(new_host, self._proxy)
                if host in live.hosts:
                    raise AlreadyThere(f"{host.name} is open to you already.")
                wanted.add({host.key: host})
                wanted.notes += [note] if note else []
        for new_skill in parts.skills:
            with part(f"skill {new_skill.path or new_skill.source.rpartition('/')[2]}"):
                skill = await self._skills.skill(caller, new_skill)
                if skill in live.skills:
                    raise AlreadyThere(f"You have the skill {skill.name} already, unchanged.")
                wanted.add({skill.key: skill})
        wanted.notes += await self._skills.notes(agent, wanted.components.values())
        wanted.add(wanted_check(parts.check))
        wanted.add(dropped_checks(parts.drop_checks, live))
        if not (wanted.components or with_draft):
            raise Refused(" ".join(wanted.notes) or "Name at least one thing to ask for.")
        return wanted

    async def _server(self, given: ServerRequest, live: Revision) -> Server:
        name = server_name(given.name)
        held = next((each for each in live.servers if each.name == name), None)
        if held and given.tools and given.model_fields_set <= {"name", "tools", "reason"}:
            server = with_other_rules(held, given.tools)
        else:
            server = with_rules(await wanted_server(given, self._proxy), given.tools, held)
        require_placeable(server, team_mode=self._team_mode)
        return server
