"""`selfwright forget`."""

import json
import sys
from contextlib import closing

import click

from selfwright_bot.base.errors import Refused
from selfwright_bot.cli.common import json_option, settings, show, stored


@click.command()
@click.argument("id", default="terminal:you")
@click.option("--yes", is_flag=True, help="Don't ask first.")
@json_option
def forget(id: str, yes: bool, as_json: bool) -> None:
    """Delete what is kept of a person or a private channel, such as slack:U02AB.

    Without an ID, it is you at the terminal. The bot may be running.
    """
    import asyncio

    from selfwright_bot.app import modes
    from selfwright_bot.forgetting import words

    if not (store := stored()):
        raise Refused(
            "There is nothing to forget, since no bot has run here. Check SELFWRIGHT_HOME."
        )
    with closing(store):
        what = words.about_audience(store, id)
    if not yes:
        click.echo(what, err=True)
        try:
            if not click.confirm("Go ahead?", err=True):
                raise click.Abort
        except click.Abort:
            hint = "" if sys.stdin.isatty() else " In a script, add --yes."
            raise Refused(f"Nothing was deleted.{hint}") from None
    done = asyncio.run(modes.forget(settings(), id))
    show(json.dumps({"forgotten": id}) if as_json else done)


COMMANDS = [forget]
