"""What most commands need."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from selfwright_bot.base.settings import Settings
    from selfwright_bot.store.store import Store

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for a program.")


def settings() -> "Settings":
    from selfwright_bot.base.settings import load_settings

    return load_settings()


def online_settings() -> "Settings":
    """For a command that reaches out to the network."""
    from selfwright_bot.services.network import prepare_network

    prepare_network(loaded := settings())
    return loaded


def stored() -> "Store | None":
    """The store, to read beside a running bot. None if no bot has run here."""
    from selfwright_bot.store.store import FILE_NAME, Store

    home = settings().folders.home
    return Store(home, read_only=True) if (home / FILE_NAME).exists() else None


def show(line: str) -> None:
    """Names and reasons come from users, and must not steer the terminal."""
    click.echo("".join(character if character.isprintable() else "?" for character in line))
