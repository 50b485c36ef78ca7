"""The `selfwright` command. Imports wait until a command needs them, so that help is instant."""

import logging
import os
import sys
from typing import TYPE_CHECKING

import click

from selfwright_bot.errors import CannotStart, Refused

if TYPE_CHECKING:
    from selfwright_bot.settings import Settings
    from selfwright_bot.store.audit import Audit
    from selfwright_bot.store.store import Store
    from selfwright_bot.vault import Vault


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (CannotStart, Refused) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="selfwright", message="%(package)s %(version)s")
def main() -> None:
    """An assistant that extends itself. Settings come from the environment, or from .env."""
    logging.basicConfig(format="%(levelname)s: %(message)s")


def _settings() -> "Settings":
    from selfwright_bot.settings import load_settings

    return load_settings()


@main.command()
def chat() -> None:
    """Talk to the agent in this terminal, as its admin."""
    import asyncio

    from selfwright_bot import modes

    asyncio.run(modes.chat(_settings()))


@main.command()
def serve() -> None:
    """Run in Slack, Telegram or both."""
    import asyncio

    from selfwright_bot import modes

    logging.basicConfig(format=modes.LOG_FORMAT, force=True)
    logging.getLogger("selfwright_bot").setLevel(logging.INFO)
    asyncio.run(modes.serve(_settings()))


@main.command()
def demo() -> None:
    """Take a short tour. It needs no key, and leaves your data alone."""
    import asyncio

    from selfwright_bot.demo import tour

    asyncio.run(tour(_settings()))


@main.command()
def worker() -> None:
    """Build and run containers for a bot that has REDIS_URL set."""
    from selfwright_bot.services.running import worker_process

    settings = _settings()
    if not settings.redis_url:
        raise CannotStart(
            "Set REDIS_URL to the bot's Redis. Without it, the bot has its own workers."
        )
    # A fresh process, so that the keys that this one has read are not in it.
    command, environment = worker_process(settings, settings.redis_url.get_secret_value())
    os.execve(command[0], command, environment)


@main.command()
def changes() -> None:
    """List who asked for what, who approved it, and when."""
    from selfwright_bot.changes.cards import history

    store = _store()
    for line in history(store.changes.recent(-1) if store else []).split("\n"):
        _print(line)


@main.group(invoke_without_command=True)
@click.pass_context
def audit(context: click.Context) -> None:
    """List the audit log, export it or verify it."""
    if not context.invoked_subcommand:
        for entry in _audit().entries():
            _print(f"{entry.number}. {entry.at} {entry.who}, {entry.action}: {entry.subject}")


@audit.command()
def export() -> None:
    """Print it as JSON Lines, with the hashes."""
    import json
    from dataclasses import asdict

    for entry in _audit().entries():
        click.echo(json.dumps(asdict(entry)))


@audit.command()
@click.argument("kept", metavar="[HASH]", required=False)
def verify(kept: str | None) -> None:
    """Check the chain. Only a HASH kept from an earlier run shows that its end was not cut off."""
    log = _audit()
    if broken := log.first_broken():
        raise Refused(
            f"Entry {broken} was changed or taken out. Compare it with an earlier export."
        )
    hashes = [entry.hash for entry in log.entries()]
    if kept and kept not in hashes:
        raise Refused("No entry has that hash: the log was cut short, or written anew.")
    click.echo(f"The chain of {len(hashes)} entries is intact.")
    if hashes:
        click.echo(f"The last has the hash {hashes[-1]}. Keep it elsewhere, and give it next time.")


def _store() -> "Store | None":
    from selfwright_bot.store.store import FILE_NAME, Store

    home = _settings().folders.home
    return Store(home, read_only=True) if (home / FILE_NAME).exists() else None


def _audit() -> "Audit":
    if not (store := _store()):
        raise Refused("There is no audit log, since no bot has run here. Check SELFWRIGHT_HOME.")
    return store.audit


def _print(line: str) -> None:
    """Names and reasons come from users, and must not steer the terminal."""
    click.echo("".join(character if character.isprintable() else "?" for character in line))


@main.command()
@click.argument("number", type=click.IntRange(1, 10**15), required=False)
def undo(number: int | None) -> None:
    """Take back the last change, or change NUMBER."""
    import asyncio

    from selfwright_bot import modes

    click.echo(asyncio.run(modes.undo(_settings(), number)))


@main.group()
def secret() -> None:
    """Keep the secrets that MCP servers name as ${NAME}."""


def _vault() -> "Vault":
    from selfwright_bot.vault import Vault

    return Vault(_settings().folders.home)


@secret.command("set")
@click.argument("name")
def set_secret(name: str) -> None:
    """Store a secret. Its value is asked for, or read from standard input."""
    from selfwright_bot.vault import check_name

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
