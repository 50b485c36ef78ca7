"""The ways to run the bot. Each imports only the libraries that it uses, since they are slow."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from anyio import to_thread

from selfwright_bot.app.bot import Bot
from selfwright_bot.app.control import ask
from selfwright_bot.app.endpoint import serving
from selfwright_bot.app.logs import log_for_bot
from selfwright_bot.app.startup import running_bot
from selfwright_bot.base.errors import CannotStart
from selfwright_bot.base.imports import importing_without
from selfwright_bot.base.settings import Settings
from selfwright_bot.base.types import Json
from selfwright_bot.domain.agents import MAIN
from selfwright_bot.model.connect import connected, lacks_key
from selfwright_bot.model.models import Models
from selfwright_bot.model.prices import is_listed
from selfwright_bot.platforms.adapter import Adapter
from selfwright_workers.jobs import JobFailed
from selfwright_workers.logs import Formatter, log_to_stderr

log = logging.getLogger(__name__)


async def chat(settings: Settings) -> None:
    greeting = "Selfwright. Write a message, or /help. You are the admin here."
    if lacks_key(settings):
        greeting += "\nNo model key is set, so only commands work. `selfwright demo` gives a tour."
    async with connected(settings) as models:
        await in_terminal(settings, models, greeting)


async def in_terminal(
    settings: Settings, models: Models | None, greeting: str, script: Iterable[str] | None = None
) -> None:
    from selfwright_bot.platforms.terminal.adapter import PLACE, YOU, Terminal

    # Whoever has the terminal has the settings too, so there is nobody to wait for.
    here = f"{PLACE.platform}:{PLACE.chat}"
    alone = {"admins": (YOU.id,), "admin_channel": (here,), "approvals": 1, "self_approval": True}
    terminal = Terminal(settings.folders.home / "history", greeting, script)
    async with running_bot(settings.model_copy(update=alone), models, [terminal]) as bot:
        log_for_bot(settings.folders.home, settings.log_format)  # To the file, not the screen.
        await bot.listen()


async def serve(settings: Settings) -> None:
    log_to_stderr(settings.log_format)
    is_listed(settings.model)  # Loads the prices first, so that later imports reuse what it frees.
    adapters = platforms(settings)
    async with (
        connected(settings) as models,
        running_bot(settings, models, adapters) as bot,
        serving(settings, bot.health, bot.store),
    ):
        log_for_bot(settings.folders.home, settings.log_format, logging.StreamHandler())
        names = " and ".join(platform.title() for platform in bot.adapters)
        if not bot.access.admin_dms():
            _print_unlogged(
                settings,
                f"No admin is set for {names}. Whoever sends this code to the bot in a direct "
                f"message becomes one.\nPairing code: {bot.access_requests.start_pairing()}",
            )
        if shortage := bot.access.shortage():
            log.warning("%s", shortage)
        if not models:
            log.warning("ANTHROPIC_API_KEY is not set, so only commands will work.")
        for id in settings.admin_channel:
            if id.partition(":")[0] not in bot.adapters:
                log.warning("No card can go to %s: its platform has no token.", id)
        bot.tasks.ensure("first build", lambda: _build_ahead(bot))
        log.info("Selfwright is listening on %s.", names)
        await bot.listen()


async def undo(settings: Settings, change: int | None) -> str:
    return str((await _ask_bot(settings, {"do": "undo", "number": change}))["outcome"])


async def forget(settings: Settings, id: str) -> str:
    return str((await _ask_bot(settings, {"do": "forget", "id": id}))["text"])


async def offer(settings: Settings, wish: Json, show: Callable[[str], None]) -> None:
    """`selfwright import`."""
    async with _any_bot(settings) as request:
        offered = await request({"do": "import", **wish})
        for line in offered["lines"]:
            show(line)
        if number := offered["change"]:
            for line in (await request({"do": "import outcome", "number": number}))["lines"]:
                show(line)


async def _ask_bot(settings: Settings, wish: Json) -> Json:
    async with _any_bot(settings) as request:
        return await request(wish)


@asynccontextmanager
async def _any_bot(settings: Settings) -> AsyncIterator[Callable[[Json], Awaitable[Json]]]:
    """Asks the one that runs, or one that is started just for this."""

    async def request(wish: Json) -> Json:
        # In a thread that Ctrl-C does not wait for.
        asking = partial(ask, settings.folders, wish, None)
        while not (answer := await to_thread.run_sync(asking, abandon_on_cancel=True)):
            await stack.enter_async_context(running_bot(settings, None, []))
        return answer

    async with AsyncExitStack() as stack:
        yield request


def _print_unlogged(settings: Settings, text: str) -> None:
    """In the log's form, which a collector expects, but kept out of its file."""
    record = logging.makeLogRecord({"levelname": "INFO", "msg": text})
    print(Formatter(settings.log_format).format(record), flush=True)


async def _build_ahead(bot: Bot) -> None:
    """The first image takes minutes, and may fail. Neither should wait for the first message."""
    try:
        await bot.images.built(MAIN, lambda line: log.info("Building: %s", line))
        with suppress(JobFailed):  # Whoever writes first is told.
            await bot.supervisor.learn_tools(MAIN)
    except JobFailed as failure:
        log.error("The agent's image could not be built. %s", failure)
        bot.outbox.tell_admins(f"The agent's image could not be built. {failure}")
    bot.prune()  # What a crash left behind.


def platforms(settings: Settings) -> list[Adapter[Any]]:
    adapters: list[Adapter[Any]] = []
    if token := settings.telegram_bot_token:
        # Only httpx's command line uses the first two, and only Telegram Passport the last.
        with importing_without("rich", "pygments", "cryptography.hazmat"):
            from selfwright_bot.platforms.telegram.adapter import Telegram

        adapters.append(Telegram(token.get_secret_value(), settings.telegram_api_url))
    bot, app = settings.slack_bot_token, settings.slack_app_token
    if bot and app:
        from selfwright_bot.platforms.slack.adapter import Slack

        adapters.append(
            Slack(bot.get_secret_value(), app.get_secret_value(), settings.slack_api_url)
        )
    elif bot or app:
        missing = "SLACK_APP_TOKEN" if bot else "SLACK_BOT_TOKEN"
        raise CannotStart(f"Slack needs two tokens. Set {missing} too: see docs/slack.md.")
    if not adapters:
        raise CannotStart(
            "No chat platform is set up. Set TELEGRAM_BOT_TOKEN, or SLACK_BOT_TOKEN and "
            "SLACK_APP_TOKEN. `selfwright chat` needs none of them."
        )
    return adapters
