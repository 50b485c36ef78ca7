"""From a folder to one change. Each part is vetted as it is in an agent's request."""

import asyncio
from contextlib import suppress
from pathlib import Path

from selfwright_bot.base.compute import SMALL, compute
from selfwright_bot.base.errors import Refused
from selfwright_bot.base.types import Json
from selfwright_bot.changes import cards
from selfwright_bot.changes.asking.checks import MOST_CHECKS, wanted_check
from selfwright_bot.changes.asking.hosts import wanted_host
from selfwright_bot.changes.asking.packages import wanted_packages
from selfwright_bot.changes.asking.parts import Wanted
from selfwright_bot.changes.asking.servers import NewServer, require_placeable, wanted_server
from selfwright_bot.changes.feature import ChangesFeature
from selfwright_bot.changes.rules import with_rules
from selfwright_bot.chat.access import Access
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.domain.change import OPEN, AlreadyThere, Import, State
from selfwright_bot.domain.descriptions import describe
from selfwright_bot.domain.edits import Edit, apply, text_size, towards
from selfwright_bot.domain.hidden_characters import first_hidden
from selfwright_bot.domain.secret_uses import uses_of
from selfwright_bot.domain.secrets import secrets_of
from selfwright_bot.domain.servers import unbuilt, without_rules
from selfwright_bot.sharing import layout
from selfwright_bot.sharing.agents import shared_agent, standing_instructions
from selfwright_bot.sharing.exporting import all_instructions
from selfwright_bot.sharing.folders import read_tree
from selfwright_bot.sharing.plugins import Plugin, read_plugin
from selfwright_bot.sharing.source import merged_source
from selfwright_bot.skills.sources import SkillSources
from selfwright_bot.store.store import Store
from selfwright_memory.document import LONGEST_INSTRUCTIONS, SKILLS_MOUNT
from selfwright_workers.revision import Check, Instructions, Package, Revision, Server

_MOST_PACKAGES = 200
_MOST_PINS = 5000


class Imports:
    def __init__(
        self, store: Store, runtime: Runtime, changes: ChangesFeature, access: Access
    ) -> None:
        self._store = store
        self._runtime = runtime
        self._changes = changes
        self._access = access
        self._skills = SkillSources(store, runtime)

    async def offer(self, folder: str, agent: str, skip: list[str]) -> Json:
        """Starts its trial. `change` is None if the agent has all of it already."""
        agent, vault = shared_agent(self._store, agent).id, self._runtime.vault
        tree = await asyncio.to_thread(read_tree, Path(folder))
        plugin = await compute(read_plugin, tree, vault.names(), skip, size=SMALL + 1)
        live = self._store.agents.live(agent).content
        wanted = await self._wanted(plugin, agent, live)
        left_out = [vault.hide(each) for each in plugin.left_out]
        told = [f"Left out: {each}" for each in left_out]
        if not (wanted.components or plugin.source or plugin.is_export):
            raise Refused("\n".join([f"{folder} has nothing that can be imported.", *told]))
        asked = towards(live, dict(sorted(wanted.components.items())))
        asked += await self._source(plugin, agent, live)
        if not asked:
            return {"change": None, "lines": [f"{agent} has all of {plugin.name} already.", *told]}
        self._require_acceptable(asked, live, told)
        origin = Import(
            name=plugin.name, left_out=tuple(left_out), pins=_packages(plugin.pins.dependencies)
        )
        waiting = self._store.changes.having(OPEN, agent)
        change = next((e for e in waiting if (e.asked, e.imported) == (asked, origin)), None)
        reason = f"It imports {plugin.name}, which was made elsewhere."
        change = change or self._changes.requests.open(agent, asked, [], reason, imported=origin)
        lines = [f"Trying {plugin.name} on {agent}, as change {change.id}:"]
        parts = await compute(_headlines, asked, size=text_size(asked))
        return {"change": change.id, "lines": [*lines, *parts, *wanted.notes, *told]}

    async def outcome(self, number: int) -> Json:
        """Waits for the trial. Raises `Refused` unless it passed."""
        change = await self._changes.pipeline.finished(number)
        said = f"{cards.name(change)}: {cards.status(change)}"
        if change.state is State.ON_TRIAL:
            raise Refused(
                f"{said} It is held up, and goes on whenever the bot runs. `selfwright doctor` "
                "looks for the cause, and `selfwright changes` shows how it ends."
            )
        if change.state not in (*OPEN, State.LIVE):
            raise Refused(
                f"{said}\nMend the folder, or leave a skill, server or host out with --skip NAME."
            )
        lines = [f"Change {change.id} passed its trial. {cards.status(change)}"]
        if self._access.admin_places():
            return {"lines": [*lines, "The admins have its card. Nothing changes without a tap."]}
        later = (
            "No admin can be reached now. Its card appears once `selfwright serve` runs and has "
            "an admin, or in `selfwright chat`. Nothing changes until it is approved."
        )
        return {"lines": [*lines, later]}

    async def _wanted(self, plugin: Plugin, agent: str, live: Revision) -> Wanted:
        wanted, listed = Wanted(), plugin.agent
        if sum(map(len, listed.packages.values())) > _MOST_PACKAGES:
            raise Refused(f"Import at most {_MOST_PACKAGES} packages at once.")
        if len(listed.checks) > MOST_CHECKS:
            raise Refused(f"An agent can have {MOST_CHECKS} checks. Take some out of the folder.")
        with plugin.part(layout.AGENT):
            for manager, specs in listed.packages.items():
                for spec in specs:
                    wanted.add(wanted_packages({manager: [spec]}, live))
            for command in listed.checks:
                wanted.add(wanted_check(command))
        for name, files in plugin.skills.items():
            with plugin.part(f"skill {name}"):
                skill = await self._skills.keep(files, name)
                same = (s for s in live.skills if (s.name, s.digest) == (skill.name, skill.digest))
                wanted.add({skill.key: next(same, skill)})
        for given in plugin.servers:
            with plugin.part(f"server {given.name}"):
                server = await self._server(given, plugin, live)
                for name in plugin.skills:
                    is_needed = f"{SKILLS_MOUNT}/{name}" in given.model_dump_json()
                    if is_needed and f"skill {name}" not in wanted.components:
                        raise Refused(f"It needs the files of the skill {name}.")
                wanted.add({server.key: server})
        for new in plugin.hosts:
            with plugin.part(f"host {new.host}"):
                try:
                    host, _ = await wanted_host(new, self._runtime.proxy)
                    wanted.add({host.key: host})
                except AlreadyThere:
                    wanted.notes.append(f"The host {new.host} needs no approval here.")
        if plugin.instructions is not None:
            own = await standing_instructions(self._store, self._runtime.workspaces, agent)
            if plugin.instructions not in (own.strip(), all_instructions(live, own)) or not own:
                new_ones = _instructions(plugin.name, plugin.instructions)
                wanted.add({new_ones.key: new_ones if new_ones.text else None})
        return wanted

    async def _server(self, given: NewServer, plugin: Plugin, live: Revision) -> Server:
        held = next((each for each in live.servers if each.name == given.name), None)
        server = with_rules(await wanted_server(given, self._runtime.proxy), given.tools, held)
        require_placeable(server, team_mode=self._runtime.team_mode)
        self._runtime.vault.unset(secrets_of(server))  # It refuses a name that no secret can have.
        # Pins only choose versions. What is fetched and run follows from the command.
        pins = plugin.pins.servers.get(server.name, layout.ServerPins())
        package, along = next(iter(_packages(pins.package)), None), _packages(pins.dependencies)
        server = unbuilt(server)
        if held and without_rules(unbuilt(held)) == without_rules(server):
            has_those_pins = {held.package, *held.dependencies} == {package, *along}
            if has_those_pins or not package:
                return held.model_copy(update={"tools": server.tools})
        return server.model_copy(update={"package": package, "dependencies": along})

    async def _source(self, plugin: Plugin, agent: str, live: Revision) -> list[Edit]:
        if not plugin.source:
            return []
        changes, paths = self._store.changes, [edit.key for edit in plugin.source]
        earlier = [
            edit
            for change in changes.read(changes.went_live(agent, in_force=True, touching=paths))
            if change.imported and change.imported.name == plugin.name
            for edit in change.applied
        ]
        hide = self._runtime.vault.hider()
        return await compute(merged_source, plugin.source, earlier, live, hide, size=SMALL + 1)

    def _require_acceptable(self, asked: list[Edit], live: Revision, told: list[str]) -> None:
        vault = self._runtime.vault
        if len(apply(asked, live).checks) > max(MOST_CHECKS, len(live.checks)):
            raise Refused(f"An agent can have {MOST_CHECKS} checks. Take some out of the folder.")
        for edit in asked:
            if isinstance(new := edit.after, Instructions) and vault.hide(new.text) != new.text:
                raise Refused(f"{layout.INSTRUCTIONS} holds the value of a secret. Take it out.")
            if isinstance(new, Check) and vault.hide(new.command) != new.command:
                raise Refused(f"A check in {layout.AGENT} holds a secret's value. Take it out.")
        uses = uses_of(edit.after for edit in asked)
        if unset := vault.unset(uses):
            lines = ["Nothing was offered, since it needs secrets. Set them, and import again:"]
            lines += [f"  selfwright secret set {n}    # for {uses[n][0]}" for n in unset]
            raise Refused("\n".join([*lines, *told]))


def _headlines(edits: list[Edit]) -> list[str]:
    return [f"  {line}" for edit in edits for line in describe(edit)[:1]]


def _instructions(name: str, text: str) -> Instructions:
    if len(text) > LONGEST_INSTRUCTIONS:
        raise Refused(
            f"{layout.INSTRUCTIONS} is over {LONGEST_INSTRUCTIONS:,} characters. Shorten it."
        )
    if hidden := first_hidden(text):
        raise Refused(
            f"{layout.INSTRUCTIONS}, line {hidden[0]}, has a hidden character ({hidden[1]}), "
            "which an admin could not see. Remove it."
        )
    return Instructions(name=name, text=text)


def _packages(specs: layout.Specs) -> tuple[Package, ...]:
    if sum(map(len, specs.values())) > _MOST_PINS:
        raise Refused(f"{layout.PINS} pins over {_MOST_PINS:,} packages in one place.")
    with suppress(ValueError):
        pins = tuple(Package.parse(manager, each) for manager in specs for each in specs[manager])
        if all(pin.version for pin in pins):
            return pins
    raise Refused(f"{layout.PINS} must give each package with its exact version. Export again.")
