"""From what an agent names to a checked skill, whose files are in the store."""

import asyncio
import posixpath
from collections.abc import Iterable

from selfwright_bot.base.compute import SMALL, compute
from selfwright_bot.base.errors import Refused
from selfwright_bot.containers.host_logins import HostLogins
from selfwright_bot.containers.runtime import Runtime
from selfwright_bot.domain.edits import Component
from selfwright_bot.domain.gate_bypasses import without_bypasses
from selfwright_bot.domain.skills import MANIFEST, SkillFiles, checked_skill, size_of
from selfwright_bot.domain.tools import Arguments, Caller
from selfwright_bot.skills.addresses import Address, is_address
from selfwright_bot.skills.folders import Found, from_pack, from_workspace
from selfwright_bot.skills.git import GitClient
from selfwright_bot.skills.needs import unmet_needs
from selfwright_bot.store.store import Store
from selfwright_memory.workspace import MOUNT
from selfwright_workers.revision import Package, Skill

_MOST_DOWNLOADS = 3  # Each is held in memory.


class NewSkill(Arguments):
    source: str
    path: str = ""


class SkillSources:
    def __init__(self, store: Store, runtime: Runtime) -> None:
        self._store = store
        self._runtime = runtime
        self._downloads = asyncio.Semaphore(_MOST_DOWNLOADS)

    async def skill(self, caller: Caller, given: NewSkill) -> Skill:
        """Raises `Refused`. If the agent has these very files, this is the skill that it has."""
        source, origin = given.source.strip(), {}
        if len(source) + len(given.path) > 1000:
            raise Refused("That source or path is too long. Give a git URL, or a folder.")
        if is_address(source):
            address = Address.parse(source)
            caller.progress(f"Fetching {address.repository}")
            commit, (folder, files) = await self._fetch(caller, address, given.path)
            origin = {"source": address.repository, "path": folder, "commit": commit}
            folder = folder or address.repository.removesuffix(".git")
        else:
            folder, files = await self._read(caller, source, given.path)
        skill = (await self.keep(files, posixpath.basename(folder))).model_copy(update=origin)
        held = self._store.agents.live(caller.agent.owner).content.skills
        return next((s for s in held if (s.name, s.digest) == (skill.name, skill.digest)), skill)

    async def keep(self, files: SkillFiles, folder: str = "") -> Skill:
        """Checks a folder's files and stores them. `store.skills.files` gives them back."""
        skill = await compute(checked_skill, files, folder, size=size_of(files) + 100 * len(files))
        hide = self._runtime.vault.hider()
        for path, file in files.items():
            text = await asyncio.to_thread(file.data.decode, errors="replace")
            if await asyncio.to_thread(hide, text) != text:
                raise Refused(f"{path} holds the value of a secret. Take it out of the skill.")
        await self._store.skills.put(skill, files)
        return skill

    async def notes(self, agent: str, wanted: Iterable[Component | None]) -> list[str]:
        """For the model: what the skills of a request declare, and would not have."""
        live, asked = self._store.agents.live(agent).content, list(wanted)
        held = [*live.packages, *live.dependencies, *(p for p in asked if isinstance(p, Package))]
        notes = []
        for skill in (each for each in asked if isinstance(each, Skill)):
            files = await self._store.skills.files(skill)
            notes.append(await compute(unmet_needs, skill.name, files, held, size=size_of(files)))
        return [note for note in notes if note]

    async def _fetch(self, caller: Caller, address: Address, path: str) -> tuple[str, Found]:
        runtime, agent = self._runtime, caller.agent
        live = agent.share_of(self._store.agents.live(agent.owner).content)
        hosts = without_bypasses(live, team_mode=runtime.team_mode)
        folder = runtime.folders.link(agent.id)
        logins = HostLogins(agent.id, runtime.vault, runtime.audit, runtime.authority, folder)
        async with self._downloads:
            client = GitClient(runtime.proxy, hosts, logins.inspection(hosts))
            commit, named, pack = await client.fetch(address)
            under = _inside(named, path)
            return commit, await compute(from_pack, pack, commit, under, size=SMALL + 1)

    async def _read(self, caller: Caller, source: str, path: str) -> Found:
        whole = posixpath.normpath(posixpath.join(MOUNT, source))
        if not f"{whole}/".startswith(f"{MOUNT}/") or not whole.isprintable():
            raise Refused(f"A skill's folder must be in {MOUNT}. Copy it there.")
        if not (under := _inside(whole.removeprefix(MOUNT).lstrip("/"), path)):
            raise Refused(f"Name the skill's own folder, such as {MOUNT}/skills/NAME.")
        return await from_workspace(self._runtime.workspaces.of(caller.space), under)


def _inside(named: str, path: str) -> str:
    """`path` goes on from what the source names, unless it repeats that, as a refusal lists it."""
    path = path.strip().strip("/")
    whole = path if f"{path}/".startswith(f"{named}/") else f"{named}/{path}"
    parts = [part for part in whole.split("/") if part not in ("", ".")]
    if ".." in parts or not whole.isprintable():
        raise Refused("path must be a folder inside the source, such as skills/pdf.")
    return "/".join(parts[:-1] if parts[-1:] == [MANIFEST] else parts)
