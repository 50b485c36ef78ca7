"""The commands that run the bot."""

import click

from selfwright_bot.cli.common import online_settings, settings


@click.command()
def chat() -> None:
    """Talk to the agent in this terminal, as its admin."""
    import asyncio

    from selfwright_bot.app import modes

    asyncio.run(modes.chat(online_settings()))


@click.command()
def serve() -> None:
    """Run in Slack, Telegram or both."""
    import asyncio

    from selfwright_bot.app import modes

    asyncio.run(modes.serve(online_settings()))


@click.command()
def demo() -> None:
    """Take a short tour. It needs no key, and leaves your data alone."""
    import asyncio

    from selfwright_bot.demo.tour import tour

    asyncio.run(tour(online_settings()))


@click.command()
@click.argument("number", type=click.IntRange(1, 10**15), required=False)
def undo(number: int | None) -> None:
    """Take back the last change, or change NUMBER."""
    import asyncio

    from selfwright_bot.app import modes

    click.echo(asyncio.run(modes.undo(settings(), number)))


COMMANDS = [chat, serve, demo, undo]
