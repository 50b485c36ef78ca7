"""`selfwright secret`."""

import re
import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import click

from selfwright_bot.base.errors import CannotStart, Refused
from selfwright_bot.cli.common import settings, stored
from selfwright_memory.encoding import decode

if TYPE_CHECKING:
    from selfwright_bot.store.vault import Vault


@click.group()
def secret() -> None:
    """Keep the secrets that MCP servers and hosts name as ${NAME}."""


def _vault() -> "Vault":
    from selfwright_bot.store.vault import Vault

    return Vault(settings().folders.home)


@secret.command("set")
@click.argument("name")
def set_secret(name: str) -> None:
    """Store a secret. Its value is asked for, or read from standard input."""
    from selfwright_bot.store.vault import check_name

    check_name(name)
    if sys.stdin.isatty():
        value = click.prompt(f"Value of {name}", hide_input=True)
    else:
        data = sys.stdin.buffer.read()
        value = decode(data)
        # Any bytes pass for Windows-1252, and a binary key must not be stored as other bytes.
        if value.encode() not in data and re.search(r"[\x00-\x08\x0e-\x1f\ufffd]", value):
            raise Refused("The value is not text, so nothing was changed. Encode it, as in base64.")
    _vault().set(name, value.strip())
    click.echo(f"{name} is set. A server in an agent's container gets it when that next starts.")


@secret.command("list")
def list_secrets() -> None:
    """List the names, and on standard error those that are wanted but unset. Never a value."""
    from selfwright_bot.setup.data_checks import unset_secrets

    for name in _vault().names():
        click.echo(name)
    with suppress(CannotStart):  # The names don't depend on the store. `doctor` reports its faults.
        if store := stored():
            with closing(store):
                for line in unset_secrets(store, _vault()):
                    click.echo(line, err=True)


@secret.command("remove")
@click.argument("name")
def remove_secret(name: str) -> None:
    """Delete a secret."""
    _vault().remove(name)
    click.echo(f"{name} is removed. A server in an agent's container keeps it until that restarts.")


COMMANDS = [secret]
