"""`selfwright activity`."""

import json
from dataclasses import replace
from itertools import islice

import click

from selfwright_bot.base.errors import Refused
from selfwright_bot.cli.common import json_option, settings, show, stored


@click.command()
@click.argument("when", required=False)
@click.option("--person", default="", help="An id such as slack:U02AB, or a name.")
@click.option("--tool", default="", help="A tool, a server or a host.")
@click.option(
    "-n", "--last", type=click.IntRange(0), default=50, help="How many entries (50). 0 is all."
)
@json_option
def activity(when: str | None, person: str, tool: str, last: int, as_json: bool) -> None:
    """List tool calls and the hosts contacted, newest first.

    WHEN is today, yesterday, a weekday, a date such as 2027-01-31, or the last 30m, 2h or 7d.
    Private conversations are listed without their arguments and errors.
    """
    from datetime import datetime

    from selfwright_bot.activity.listing import lines, record
    from selfwright_bot.activity.periods import Period, period_of
    from selfwright_bot.app.control import ask
    from selfwright_bot.domain.activity import LONGEST_DETAIL, Outcome
    from selfwright_bot.store.activity import Selection, Viewer

    now = datetime.now()  # noqa: DTZ005 - With no zone, days follow the machine's summer time.
    if not (period := period_of(when, now) if when else Period()):
        raise click.UsageError(
            f"{when!r} is no time. Give today, yesterday, 2h, 7d or a date such as 2027-01-31. "
            "For a person or a tool, use --person or --tool."
        )
    if not (store := stored()):
        raise Refused("There is no activity, since no bot has run here. Check SELFWRIGHT_HOME.")
    selection = Selection(period.since, period.until, tuple(person.split()), tuple(tool.split()))
    found = store.activity.each(Viewer(), selection)
    entries = list(islice(found, last or None))
    older = sum(1 for _ in found)
    is_open = any(each.outcome is Outcome.RUNNING for each in entries)
    if is_open and not ask(settings().folders, {"do": "status"}):
        entries = [
            replace(each, outcome=Outcome.INTERRUPTED) if each.outcome is Outcome.RUNNING else each
            for each in entries
        ]
    if as_json:
        click.echo(json.dumps([record(store, each) for each in entries], indent=2))
    elif entries:
        title = ["Activity", period.title, f"({now.astimezone():%Z}), newest first"]
        show(" ".join(filter(None, title)))
        for line in lines(store, Viewer(), entries, None, LONGEST_DETAIL):
            show(line)
    else:
        show("No activity matches." if when or person or tool else "No activity yet.")
    if older:
        click.echo(f"\n{older:,} older not shown. -n 0 shows all.", err=True)


COMMANDS = [activity]
