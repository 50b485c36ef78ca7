"""`selfwright init` and `selfwright doctor`."""

import sys

import click

from selfwright_bot.base.errors import Refused
from selfwright_bot.cli.common import online_settings, show


@click.command()
@click.option("--no-input", is_flag=True, help="Ask nothing: check and save what is set already.")
def init(no_input: bool) -> None:
    """Set up the model and the chats, step by step. You can run it again."""
    import asyncio

    from selfwright_bot.app.control import ask
    from selfwright_bot.setup.pairing import pair_and_test
    from selfwright_bot.setup.questions import Questions

    questions = Questions(online_settings(), asks=not no_input)
    try:
        questions.go_through()
        chosen = questions.settings
        click.echo("\nThe settings are in .env, which only you can read.")
        if ask(chosen.folders, {"do": "status"}):
            click.echo("A bot is running. Restart it, or stop it and run this for a test card.")
        elif chosen.telegram_bot_token or chosen.slack_bot_token or chosen.slack_app_token:
            now = ", ".join(chosen.admin_channel) or "the admins' direct messages"
            picks = questions.agrees(f"Cards go to {now}. Pick a channel for them instead?")
            asyncio.run(pair_and_test(chosen, waits=not no_input, picks_channel=picks))
            click.echo("\nAll set. Start it with `selfwright serve`.")
        else:
            click.echo("No chat is set up, so talk to it here with `selfwright chat`.")
    except (click.Abort, KeyboardInterrupt):
        raise Refused(
            "Stopped. What was checked is saved. Run `selfwright init` to go on, "
            "with --no-input if nobody is there to answer."
        ) from None


@click.command()
def doctor() -> None:
    """Check everything, and say how to mend what is wrong. Exits with 1 if anything is."""
    import asyncio

    from selfwright_bot.setup.doctor import examine

    async def failures() -> int:
        count = 0
        async for finding in examine():
            count += finding.verdict == "FAILED"
            head = f"{finding.verdict:7}{finding.subject:10}"
            for line in finding.text.split("\n"):
                show(head + line)
                head = " " * len(head)
        return count

    sys.exit(1 if asyncio.run(failures()) else 0)


COMMANDS = [init, doctor]
