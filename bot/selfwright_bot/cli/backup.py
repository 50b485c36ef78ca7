"""`selfwright backup` and `selfwright restore`."""

import signal
from pathlib import Path

import click

from selfwright_bot.base.errors import Refused
from selfwright_bot.cli.common import settings, show

_MOST_WARNINGS = 20


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--with-secrets", is_flag=True, help="Include the values of `selfwright secret`.")
def backup(file: Path, with_secrets: bool) -> None:
    """Copy the data into FILE, a new .tar.gz. The bot may be running."""
    from selfwright_bot.backup.create import create_backup

    if file == Path("-"):
        raise Refused("A backup is not written to standard output. Name a file.")
    _tidy_up_when_stopped()
    loaded = settings()
    on_cluster = loaded.sandbox == "kubernetes"
    taken = create_backup(loaded.folders, file, with_secrets=with_secrets, from_volumes=on_cluster)
    left_out = taken.unreached + taken.left_out
    warnings = [f"Left out {path[:200]!r}: {why}." for path, why in left_out]
    warnings += [
        f"{path[:200]!r} kept changing, so its copy may be torn." for path in taken.changing
    ]
    for warning in warnings[:_MOST_WARNINGS]:
        click.echo(f"WARNING: {warning}", err=True)
    if more := warnings[_MOST_WARNINGS:]:
        click.echo(f"WARNING: And {len(more):,} more like these.", err=True)

    agents = "1 agent" if taken.agents == 1 else f"{taken.agents} agents"
    show(f"Backed up {agents} to {file} ({max(file.stat().st_size / 1e6, 0.1):,.1f} MB).")
    if names := ", ".join(taken.secrets):
        click.echo(
            f"It holds these secrets, unencrypted: {names}."
            if with_secrets
            else f"Secrets are left out: {names}. --with-secrets includes them."
        )
    if taken.server_state:
        click.echo(
            "Left out: MCP servers' state that may hold a secret. --with-secrets includes it."
        )
    click.echo("Your settings (.env) are not in it. Keep a copy of them too.")
    if count := len(taken.unreached):
        lacking = "1 workspace" if count == 1 else f"{count} workspaces"
        raise Refused(
            f"The backup is incomplete: it lacks {lacking}. Keep your last complete one, mend "
            "what the warnings name, and back up again to a new file."
        )


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Move aside the data that is there already.")
def restore(file: Path, replace: bool) -> None:
    """Fill an empty data folder from the backup FILE."""
    from selfwright_bot.backup import restore as restoring

    if not file.is_file():
        raise Refused(f"{file} is a pipe or a device. Save the backup as a file first.")
    _tidy_up_when_stopped()
    loaded = settings()
    folders, on_cluster = loaded.folders, loaded.sandbox == "kubernetes"
    restored = restoring.restore(folders, file, replace=replace, to_volumes=on_cluster)
    show(f"Restored the backup of {restored.taken} to {folders.home}.")
    if restored.replaced:
        show(f"The data that was there is now in {' and '.join(map(str, restored.replaced))}.")
    if restored.ended:
        where = "1 conversation" if restored.ended == 1 else f"{restored.ended} conversations"
        click.echo(f"Work under way in {where} is not taken up again. The bot will say so there.")
    if restored.unset:
        click.echo("Secrets were left out. Set them again:")
        for name in restored.unset:
            show(f"  selfwright secret set {name}")
    click.echo(
        "Stop the old bot if it still runs, and start this one with `selfwright serve`.\n"
        "It rebuilds the agents' images from what was approved, which can take a few minutes."
    )


def _tidy_up_when_stopped() -> None:
    """As for Ctrl-C, so that no half of a copy stays behind."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)


COMMANDS = [backup, restore]
