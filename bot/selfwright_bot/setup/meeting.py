"""The second half of `selfwright init`: the real bot runs, to meet its admin and show a card."""

import asyncio
from collections.abc import Callable

import click

from selfwright_bot.app import Bot
from selfwright_bot.chat.commands import Invocation
from selfwright_bot.chat.events import Place
from selfwright_bot.errors import CannotStart, Refused
from selfwright_bot.modes import model_of, platforms, running
from selfwright_bot.settings import Settings
from selfwright_bot.setup.questions import save

_DELIVERY_SECONDS = 60


async def meet(settings: Settings, *, waits: bool, picks_channel: bool) -> None:
    """Only if it `waits` does it need anyone to answer."""
    async with model_of(settings) as model, running(settings, model, platforms(settings)) as bot:
        meeting = asyncio.create_task(_meet(bot, waits, picks_channel))
        await bot.listen(until=meeting)
        if meeting.cancelled():
            raise click.Abort


async def _meet(bot: Bot, waits: bool, picks_channel: bool) -> None:
    if not bot.access.admin_dms():
        if not waits:
            click.echo("There is no admin yet. `selfwright serve` will print a pairing code.")
            return
        await _pair(bot)
    if picks_channel:
        await _pick_channel(bot)
    card = bot.test_cards.show()
    await _until(lambda: bot.store.posts.is_delivered(card), _DELIVERY_SECONDS)
    shown = bot.store.posts.showing(card)
    if missed := [each for each in bot.access.admin_places() if each not in shown]:
        raise CannotStart(
            f"The test card did not reach {_named(missed)}. `selfwright doctor` tells you why."
        )
    click.echo(f"\nA test card is in {_named(shown)}.")
    if waits:
        click.echo("Tap one of its buttons ...")
        await _until(lambda: bot.test_cards.is_answered(card))
        click.echo("  Cards work.")


async def _pair(bot: Bot) -> None:
    names = " or ".join(f"{each.name} on {each.platform.title()}" for each in bot.adapters.values())
    click.echo(f"\nTo become the admin, send this code to {names} in a direct message ...")
    click.echo(f"Pairing code: {bot.strangers.start_pairing()}")
    await _until(lambda: bool(bot.access.admin_dms()))
    click.echo(f"  {bot.access.admins()[-1]} is the admin.")


async def _pick_channel(bot: Bot) -> None:
    picked: list[str] = []

    def here(call: Invocation) -> str:
        message = call.message
        if not bot.access.is_admin(message.sender.id):
            raise Refused("Only an admin can choose where cards go.")
        picked.append(f"{message.place.platform}:{message.place.chat}")
        return "Cards will come here."

    bot.commands.handlers["here"] = here
    click.echo("\nAdd the bot to the admins' channel, and send this there ...")
    for each in bot.adapters.values():
        # Telegram's privacy mode lets only this form through, and Slack keeps a leading / itself.
        text = f"/here{each.name}" if each.platform == "telegram" else f"{each.name} /here"
        click.echo(f"{each.platform.title()}: {text}")
    await _until(lambda: bool(picked))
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
