"""The commands that only look, and so work beside a running bot."""

import json
import sys
from collections import Counter
from typing import Any

import click

from selfwright_bot.cli.common import json_option, settings, show, stored


def _status() -> dict[str, Any]:
    from selfwright_bot.app.control import ask

    folders = settings().folders
    problem = f"No bot is running on {folders.home}. Start one with `selfwright serve`."
    return ask(folders, {"do": "status"}) or {"running": False, "problems": [problem]}


def _print(as_json: bool, data: object, text: str) -> None:
    for line in (json.dumps(data, indent=2) if as_json else text).split("\n"):
        show(line)


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show how the bot is. Exits with 1 if it is not well."""
    found = _status()
    lines = []
    if found["running"]:
        chats = (
            f"{name} {'connected' if up else 'cut off'}" for name, up in found["chats"].items()
        )
        agents = (f"{count} {state}" for state, count in Counter(found["agents"].values()).items())
        lines = [
            f"Selfwright is running, with the {found['sandbox']} sandbox.",
            f"Model:    {found['model'] or 'none, since there is no key'}",
            f"Chat:     {', '.join(chats)}",
            f"Agents:   {', '.join(agents)}",
            f"Open:     changes {found['open_changes']}, "
            f"conversations to answer {found['conversations_waiting']}, "
            f"chats with undelivered messages {found['chats_behind']}",
            f"Today:    about ${found['dollars_today']:.2f} of ${found['dollars_cap']:.2f}",
            f"Problems: {len(found['problems']) or 'none'}",
        ]
    _print(as_json, found, "\n".join(lines + found["problems"]))
    sys.exit(1 if found["problems"] else 0)


@click.command()
@json_option
def changes(as_json: bool) -> None:
    """List who asked for what, who approved it, and when."""
    from selfwright_bot.changes.cards import history, record

    store = stored()
    found = store.changes.recent(-1) if store else []
    _print(as_json, [record(change) for change in found], history(found))


@click.command()
@json_option
def agents(as_json: bool) -> None:
    """List the agents."""
    from selfwright_bot.team.listing import listing, tree

    store = stored()
    found = listing(store, running=_status()["running"]) if store else []
    _print(as_json, found, tree(found))


@click.command()
@click.option("-n", "--last", type=click.IntRange(0), default=50, help="How many entries (50).")
@click.option("-f", "--follow", is_flag=True, help="Go on with new entries, until Ctrl-C.")
@json_option
def logs(last: int, follow: bool, as_json: bool) -> None:
    """Show the log of the bot and of its own workers."""
    from selfwright_bot.app.logs import read_logs
    from selfwright_bot.base.errors import Refused
    from selfwright_workers.logs import as_text

    home = settings().folders.home
    if not (home / "logs").is_dir():
        raise Refused(f"No bot has run on {home}, so there is no log. Check SELFWRIGHT_HOME.")
    for source, entry in read_logs(home, last, follow):
        text = (
            json.dumps({"source": source, **entry}) if as_json else f"{source:7} {as_text(entry)}"
        )
        for line in text.split("\n"):
            show(line)


COMMANDS = [status, changes, agents, logs]
