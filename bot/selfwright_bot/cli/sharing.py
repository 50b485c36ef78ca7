"""`selfwright export` and `selfwright import`."""

from contextlib import closing
from pathlib import Path

import click

from selfwright_bot.base.errors import Refused
from selfwright_bot.cli.common import online_settings, settings, show, stored

_FOLDER = click.argument("folder", type=click.Path(resolve_path=True, path_type=Path))
_AGENT = click.option("--agent", default="main", metavar="ID", help="Which agent (main).")


@click.command()
@_FOLDER
@_AGENT
def export(folder: Path, agent: str) -> None:
    """Write an agent's definition to a folder, fit for git.

    It holds no secrets, conversations or notes. The bot may be running.
    """
    import asyncio

    from selfwright_bot.sharing.agents import export_agent

    if not (store := stored()):
        raise Refused("There is no agent, since no bot has run here. Check SELFWRIGHT_HOME.")
    with closing(store):
        for line in asyncio.run(export_agent(store, settings(), agent, folder)):
            show(line)


@click.command("import")
@_FOLDER
@_AGENT
@click.option("--skip", multiple=True, metavar="NAME", help="Leave out a skill, server or host.")
def import_(folder: Path, agent: str, skip: tuple[str, ...]) -> None:
    """Offer an export, a plugin or a skill as one change.

    It is tried, and then waits for an admin. The bot may be running.
    """
    import asyncio

    from selfwright_bot.app import modes
    from selfwright_bot.domain.text import visible

    wish = {"folder": str(folder), "agent": agent, "skip": list(skip)}
    try:
        asyncio.run(modes.offer(online_settings(), wish, show))
    except Refused as refusal:  # It quotes the folder, which must not steer the terminal.
        raise Refused("\n".join(map(visible, str(refusal).split("\n")))) from None


COMMANDS = [export, import_]
