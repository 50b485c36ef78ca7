"""The second half of `selfwright init`: the real bot runs, pairs an admin, and shows a card."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import click

from selfwright_bot.app.bot import Bot
from selfwright_bot.app.modes import platforms
from selfwright_bot.app.startup import running_bot
from selfwright_bot.base.errors import CannotStart, Refused
from selfwright_bot.base.settings import Settings
from selfwright_bot.domain.chat import Place
from selfwright_bot.domain.feature import Command, Feature, Invocation
from selfwright_bot.model.connect import connected
from selfwright_bot.platforms.adapter import TryLater, Undeliverable
from selfwright_bot.platforms.telegram.adapter import Telegram
from selfwright_bot.setup.questions import save

_DELIVERY_SECONDS = 60
_ANSWER_SECONDS = 30


async def pair_and_test(settings: Settings, *, waits: bool, picks_channel: bool) -> None:
    """Only if it `waits` does it need anyone to answer."""
    picked: list[str] = []

    def here(call: Invocation) -> str:
        if not call.by_admin:
            raise Refused("Only an admin can choose where cards go.")
        picked.append(f"{call.message.place.platform}:{call.message.place.chat}")
        return "Cards will come here."

    picking = Feature(commands=[Command("here", "", here)] if picks_channel else [])
    async with (
        connected(settings) as models,
        running_bot(settings, models, platforms(settings), picking) as bot,
    ):
        steps = asyncio.create_task(_go_through(bot, waits, picked if picks_channel else None))
        await bot.listen(until=steps)
        if steps.cancelled():
            raise click.Abort


async def _go_through(bot: Bot, waits: bool, picked: list[str] | None) -> None:
    if not bot.access.admin_dms():
        if not waits:
            click.echo("There is no admin yet. `selfwright serve` will print a pairing code.")
            return
        await _pair(bot)
    if picked is not None:
        await _pick_channel(bot, picked)
    card = bot.setup_cards.show()
    await _until(lambda: bot.store.posts.is_delivered(card), _DELIVERY_SECONDS)
    shown = bot.store.posts.showing(card)
    if missed := [each for each in bot.access.admin_places() if each not in shown]:
        raise CannotStart(
            f"The test card did not reach {_named(missed)}. {await _why(bot, missed)}"
        )
    click.echo(f"\nA test card is in {_named(shown)}.")
    if waits:
        click.echo("Tap one of its buttons ...")
        await _until(lambda: bot.setup_cards.is_answered(card))
        click.echo("  Cards work.")
        with suppress(CannotStart):  # To stop now would cut off the answer to the tap.
            await _until(lambda: bot.store.posts.is_delivered(card), _ANSWER_SECONDS)


async def _why(bot: Bot, missed: list[Place]) -> str:
    causes = []
    for place in missed:
        if isinstance(adapter := bot.adapters[place.platform], Telegram):
            try:
                await adapter.check_chat(place)
            except (TryLater, Undeliverable) as error:
                causes.append(str(error))
    if len(causes) < len(missed):
        return " ".join([*causes, "`selfwright doctor` tells you why."])
    return " ".join([*causes, "Then run `selfwright init` again."])


async def _pair(bot: Bot) -> None:
    names = " or ".join(f"{each.name} on {each.platform.title()}" for each in bot.adapters.values())
    click.echo(f"\nTo become the admin, send this code to {names} in a direct message ...")
    click.echo(f"Pairing code: {bot.access_requests.start_pairing()}")
    await _until(lambda: bool(bot.access.admin_dms()))
    click.echo(f"  {bot.access.admins()[-1]} is the admin.")


async def _pick_channel(bot: Bot, picked: list[str]) -> None:
    """`picked` gains each chat in which an admin sends /here."""
    click.echo("\nAdd the bot to the admins' channel, and send this there ...")
    for each in bot.adapters.values():
        # Telegram's privacy mode lets only this form through, and Slack keeps a leading / itself.
        text = f"/here{each.name}" if each.platform == "telegram" else f"{each.name} /here"
        click.echo(f"{each.platform.title()}: {text}")
    telegram = bot.adapters.get("telegram")
    broadcasts = telegram.broadcasts if isinstance(telegram, Telegram) else set()
    if telegram:
        click.echo("On Telegram that must be a group, and you must not write in it anonymously.")
    while not picked:
        await _until(lambda: bool(picked or broadcasts))
        if broadcasts:
            click.echo(
                f"  telegram:{broadcasts.pop()} is a broadcast channel, where Telegram does not "
                "say who writes. Make a group (New Group), add the bot, and send it there."
            )
    bot.access.admin_channel = (picked[0],)
    click.echo(f"  Cards go to {picked[0]}.")
    save({"admin_channel": picked[0]})


def _named(places: list[Place]) -> str:
    return ", ".join(f"{each.platform}:{each.chat}" for each in places)


async def _until(condition: Callable[[], bool], seconds: float | None = None) -> None:
    try:
        async with asyncio.timeout(seconds):
            while not condition():
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise CannotStart("The test card is still on its way. Run `selfwright doctor`.") from None
