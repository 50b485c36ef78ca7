"""The commands that only look, and so work beside a running bot."""

import click

from selfwright_bot.cli.common import show, stored


@click.command()
def changes() -> None:
    """List who asked for what, who approved it, and when."""
    from selfwright_bot.changes.cards import history

    store = stored()
    for line in history(store.changes.recent(-1) if store else []).split("\n"):
        show(line)


COMMANDS = [changes]
