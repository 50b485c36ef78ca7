"""`selfwright worker`."""

import os

import click

from selfwright_bot.cli import common
from selfwright_bot.errors import CannotStart


@click.command()
def worker() -> None:
    """Build and run containers for a bot that has REDIS_URL set."""
    from selfwright_bot.services.running import worker_process

    settings = common.settings()
    if not settings.redis_url:
        raise CannotStart(
            "Set REDIS_URL to the bot's Redis. Without it, the bot has its own workers."
        )
    # A fresh process, so that the keys that this one has read are not in it.
    command, environment = worker_process(settings, settings.redis_url.get_secret_value())
    os.execve(command[0], command, environment)


COMMANDS = [worker]
