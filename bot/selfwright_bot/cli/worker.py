"""`selfwright worker`."""

import os

import click

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.cli import common


@click.command()
@click.option(
    "--queues",
    default="control,build",
    show_default=True,
    metavar="NAMES",
    help="control runs the agents. build makes their images: with SELFWRIGHT_REGISTRY set, "
    "on any machine.",
)
def worker(queues: str) -> None:
    """Build and run containers for a bot that has REDIS_URL set."""
    from selfwright_bot.services.network import check_network
    from selfwright_bot.services.running import worker_process
    from selfwright_workers.wire import QUEUES

    names = queues.lower().replace(",", " ").split()
    if not names or not set(names) <= set(QUEUES):
        raise click.BadParameter("write control, build or control,build.", param_hint="--queues")
    settings = common.settings()
    if not settings.redis_url:
        raise CannotStart(
            "Set REDIS_URL to the bot's Redis. Without it, the bot has its own workers."
        )
    check_network(settings)
    # A fresh process, so that the keys that this one has read are not in it.
    command, environment = worker_process(settings, settings.redis_url.get_secret_value())
    os.execve(command[0], [*command, *names], environment)


COMMANDS = [worker]
