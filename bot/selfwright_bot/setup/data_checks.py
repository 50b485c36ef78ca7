"""What `doctor` looks for in the data folder: faults that a bot meets only when it gets there."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from selfwright_bot.base.errors import CannotStart, Refused
from selfwright_bot.base.faults import explain
from selfwright_bot.base.settings import Settings
from selfwright_bot.domain.secret_uses import uses_of
from selfwright_bot.services.data_folder import check_folder, check_layout
from selfwright_bot.store.database import damage_in
from selfwright_bot.store.store import Store
from selfwright_bot.store.vault import Vault


def check_store(file: Path) -> None:
    """Reads every page. Opening the store reads only a few."""
    try:
        with closing(sqlite3.connect(file)) as connection:
            [verdict] = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        if damage := damage_in(error, file):
            raise damage from None
        return  # It can't be opened, and opening the store says why.
    if verdict != "ok":
        raise CannotStart(
            f"The store {file} is damaged: {verdict.splitlines()[-1]}. Check the disk, and put "
            "back a copy with `selfwright restore --replace BACKUP`."
        )


def folder_faults(settings: Settings) -> Iterator[str]:
    folders = settings.folders
    nearest = next(each for each in (folders.home, *folders.home.parents) if each.exists())
    if not os.access(nearest, os.W_OK):
        yield f"Cannot write to {nearest}. Set SELFWRIGHT_HOME to a folder that you can write."
    try:
        check_layout(folders)
        if not settings.redis_url:  # Otherwise the workers may be another user's.
            check_folder(folders.cache)
        vault = Vault(folders.home)
        for name in vault.names():
            vault.fill(f"${{{name}}}")
    except (CannotStart, Refused, OSError) as error:
        yield explain(error) or ""


def unset_secrets(store: Store, vault: Vault) -> list[str]:
    """A line for each one that a waiting request names, or a live server or host."""
    live = [store.agents.live(agent.id).content for agent in store.agents.all()]
    wanted = [uses_of([*each.servers, *each.hosts]) for each in live]
    wanted += [each.uses for each in store.secret_requests.all()]
    pairs = {(name, place) for uses in wanted for name in vault.unset(uses) for place in uses[name]}
    return [
        f"{name} is not set. Run `selfwright secret set {name}`. It is wanted for {place}"
        for name, place in sorted(pairs)
    ]
