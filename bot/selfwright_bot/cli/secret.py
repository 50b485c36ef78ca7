"""`selfwright secret`."""

import sys
from typing import TYPE_CHECKING

import click

from selfwright_bot.base.errors import Refused
from selfwright_bot.cli.common import settings

if TYPE_CHECKING:
    from selfwright_bot.store.vault import Vault


@click.group()
def secret() -> None:
    """Keep the secrets that MCP servers name as ${NAME}."""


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
        try:
            data = sys.stdin.buffer.read()
            value = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        except UnicodeDecodeError:
            raise Refused("The value is not UTF-8 text. Nothing was changed.") from None
    _vault().set(name, value.strip())
    click.echo(f"{name} is set. A server that is running gets it when its agent next starts.")


@secret.command("list")
def list_secrets() -> None:
    """List the names. Values are never shown."""
    for name in _vault().names():
        click.echo(name)


@secret.command("remove")
@click.argument("name")
def remove_secret(name: str) -> None:
    """Delete a secret."""
    _vault().remove(name)
    click.echo(f"{name} is removed. A server that is running keeps it until its agent next starts.")


COMMANDS = [secret]
