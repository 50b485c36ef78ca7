"""Which agents can be shared, and what is read of one for its export."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import SecretStr

from selfwright_bot.base.errors import Refused
from selfwright_bot.base.settings import Settings
from selfwright_bot.containers.workspaces import LocalWorkspaces, Workspaces
from selfwright_bot.domain.agents import Agent, Space
from selfwright_bot.sharing.exporting import all_instructions, exported
from selfwright_bot.sharing.folders import write_tree
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault
from selfwright_memory.folder import FileRefused
from selfwright_memory.notes import INSTRUCTIONS, LARGEST_NOTE, as_note
from selfwright_memory.space_files import SpaceFiles
from selfwright_workers.jobs import JobFailed

_SHORTEST_KEY = 8


def shared_agent(store: Store, id: str) -> Agent:
    """One that belongs to a private space is not even named."""
    known = {each.id: each for each in store.agents.known_to("") if each.role != "builder"}
    if id not in known:
        raise Refused(
            f"The team has no agent {id[:80]!a} with an environment of its own. "
            f"Give --agent one of: {', '.join(known)}."
        )
    return known[id]


async def standing_instructions(store: Store, workspaces: Workspaces, agent: str) -> str:
    """The team's. Its file may have an edit that the store has yet to see, or lack one."""
    copied = store.note_copies.base(Space(agent), INSTRUCTIONS).edit
    workspace = workspaces.of(Space(agent))
    if workspace.is_open and (copied or 0) == store.memories.last_edit(agent, "", INSTRUCTIONS):
        with suppress(FileRefused, JobFailed):
            return as_note(await workspace.run(SpaceFiles.read, INSTRUCTIONS, LARGEST_NOTE))
    return store.memories.text(agent, INSTRUCTIONS) or ""


async def export_agent(store: Store, settings: Settings, id: str, root: Path) -> list[str]:
    """For the command line, beside a bot or without one. Returns what to print."""
    agent, hide, masked = shared_agent(store, id), _hider(settings), False

    def noting(text: str) -> str:
        nonlocal masked
        masked |= (hidden := hide(text)) != text
        return hidden

    live = store.agents.live(agent.id).content
    own = await standing_instructions(store, LocalWorkspaces(settings.folders), agent.id)
    skills = {skill.name: await store.skills.files(skill) for skill in live.skills}
    shipped, name = store.agents.stock(live.stock), "-".join(filter(None, id.split("-")))
    files = exported(name, live, shipped, all_instructions(live, own), skills, noting)
    changed = write_tree(root, agent.id, files)
    count = f"{changed} file{'s' * (changed != 1)} changed" if changed else "Nothing had changed"
    note = "A secret's value was in one of its texts. The export has ${NAME} in its place."
    return [f"Exported {agent.id} to {root}. {count}.", *[note] * masked]


def _hider(settings: Settings) -> Callable[[str], str]:
    """Also for the bot's own keys, which someone may have pasted."""
    in_vault = Vault(settings.folders.home).hider()
    keys = {name: key.get_secret_value() for name, key in settings if isinstance(key, SecretStr)}

    def hide(text: str) -> str:
        for name, key in keys.items():
            text = text.replace(key, f"${{{name.upper()}}}") if len(key) >= _SHORTEST_KEY else text
        return in_vault(text)

    return hide
