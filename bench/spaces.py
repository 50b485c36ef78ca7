"""What spaces cost: for a warm reply, in memory, by their number, and during a switch."""

import time
from contextlib import ExitStack

from bench import seeds
from bench.bots import Bot, ours
from bench.footprint import total
from bench.packages import open_card
from bench.replies import middle, warm_turns, warm_up
from bench.report import SPACES, Row, compared, duration, megabytes
from bench.standins import ASKED, Exchange
from selfwright_bot.domain.change import MOVING
from tests.installation import PATIENCE

TEAM = {"SELFWRIGHT_MODE": "team"}
_NOISE = 1.05


def _wake(bot, people):
    for start in range(0, len(people), 5):
        bot.exchange(*map(bot.tool_request, people[start : start + 5]))


def spaces(options):
    """Each bot is measured against another, turn by turn, so that noise falls on both alike."""
    count, awake, asleep = (2, 3, 10) if options.quick else (20, 100, 1000)

    def against(name, bot, other, most):
        for kind, words in ((Bot.question, "a reply"), (Bot.tool_request, "one with a command")):
            speakers = [(each, each.people[0]) for each in (bot, other)]
            warm_turns(2, *speakers, kind=kind)
            medians = map(middle, warm_turns(count, *speakers, kind=kind))
            yield compared(f"{name}: {words}", *medians, most, table=SPACES)

    with ours(options, **TEAM) as bot, ExitStack() as stack:
        shared = stack.enter_context(ours(options))
        yield from against("Team mode, against shared", bot, shared, _NOISE)
        stack.close()
        usual = stack.enter_context(ours(options, **TEAM))

        seeds.spaces(bot, asleep)
        yield from against(f"{asleep:,} spaces asleep, against none", bot, usual, 1.2)

        before, running = total(bot).pss, len(bot.containers())
        _wake(bot, bot.people[1 : 1 + awake])
        assert len(bot.containers()) == running + awake
        time.sleep(1 if options.quick else 20)
        each = (total(bot).pss - before) / awake
        name = f"Each further awake space (PSS), the mean of {awake}"
        yield Row(name, each, None, "at most 15 MB", each <= 15e6, megabytes, SPACES)
        yield from against(f"{awake} spaces awake, against none", bot, usual, 1.2)
    yield (
        f"Spaces: medians of {count} turns. A sleeping space has a conversation and a workspace, "
        "written while the bot is stopped. Team mode counts as no slower within 5%."
    )


def switch(options):
    """People write one after the other, each 50 ms after the last reply."""
    for mode in ("shared", "team"):
        with ours(options, SELFWRIGHT_MODE=mode) as bot:
            warm_up((bot, bot.people[0]))
            quiet, during = [], []
            for version in range(1 if options.quick else 5):
                asking = Exchange(
                    bot.people[-2 - version], f"install npm isarray@2.0.{version}", ASKED
                )
                bot.exchange(asking)
                card = bot.telegram.wait_for(lambda: open_card(bot), PATIENCE)
                bot.tapped.add(card.id)
                time.sleep(3)  # For the clean-up after its trial.
                quiet += [_reply(bot) for _ in range(10)]
                bot.telegram.tap(bot.admin, card, "Approve")
                with bot.store() as store:
                    while store.changes.ids(MOVING):
                        during.append(_reply(bot))
        name = f"A bystander's reply during a switch, in {mode} mode"
        yield compared(name, middle(during), middle(quiet), 1.5, table=SPACES)
        yield (
            f"Switch, in {mode} mode: {len(during)} replies fell between a tap and its change "
            f"being live. The slowest took {duration(max(each.seconds for each in during))}."
        )


def _reply(bot):
    exchange = bot.question(bot.people[next(bot.numbers) % 100])
    bot.exchange(exchange)
    time.sleep(0.05)
    return exchange
