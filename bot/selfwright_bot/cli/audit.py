"""`selfwright audit`."""

from typing import TYPE_CHECKING

import click

from selfwright_bot.base.errors import Refused
from selfwright_bot.cli.common import show, stored

if TYPE_CHECKING:
    from selfwright_bot.store.audit import Audit


@click.group(invoke_without_command=True)
@click.pass_context
def audit(context: click.Context) -> None:
    """List the audit log, export it or verify it."""
    if not context.invoked_subcommand:
        for entry in _audit().entries():
            show(f"{entry.number}. {entry.at} {entry.who}, {entry.action}: {entry.subject}")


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


def _audit() -> "Audit":
    if not (store := stored()):
        raise Refused("There is no audit log, since no bot has run here. Check SELFWRIGHT_HOME.")
    return store.audit


COMMANDS = [audit]
