import re

import pytest

from selfwright_bot.domain.usage import Usage
from selfwright_bot.model.prices import dollars
from tests.standins.model import call
from tests.standins.telegram import TelegramStandIn


def test_cached_tokens_are_priced_apart():
    usage = Usage(input=10**6, output=10**6, cache_read=10**6, cache_write=10**6)
    assert dollars("claude-sonnet-5-5", usage) == pytest.approx(2 + 10 + 0.1 + 2.5)
    assert dollars("claude-sonnet-5-5", Usage(cache_write=10**6, hour_write=10**6)) == 4
    assert dollars("claude-opus-5-5", Usage(output=10**6)) == 20


@pytest.mark.parametrize(
    ("name", "price"),
    [
        ("openai:gpt-5", 10),
        ("openai:anthropic/claude-opus-5-5", 20),
        ("bedrock:us.anthropic.claude-sonnet-5-5", 11),
        ("vertex:claude-sonnet-5-5", 10),
        ("foundry:our-opus", 25),
        ("our-haiku", 5),
        ("claude-mythos-5", 50),
        ("llama3:8b", 10),
    ],
)
def test_any_model_has_a_price(name, price):
    assert dollars(name, Usage(output=10**6)) == pytest.approx(price)


def test_the_cap_warns_then_stops_until_an_admin_raises_it(selfwright, model):
    model.on("spend", *[call("list_environment")] * 60, "Spent.")
    with TelegramStandIn() as telegram:
        admin, member = telegram.user("admin"), telegram.user("member")
        here, admins = telegram.dm(member), telegram.dm(admin)
        settings = {"SELFWRIGHT_ADMINS": admin.id, "SELFWRIGHT_USERS": member.id}
        bot = selfwright.serve(telegram, SELFWRIGHT_DAILY_DOLLARS="0.03", **settings)
        telegram.say(member, here, "spend")
        telegram.sees(here, "budget of $0.03 is used up. Your message is kept")
        telegram.sees(admins, "model calls stop")
        assert "80% of today's budget" in telegram.shown(admins)[0].text
        calls = len(model.requests)

        bot.stop()
        selfwright.serve(telegram, SELFWRIGHT_DAILY_DOLLARS="0.03", **settings)
        telegram.say(member, here, "/usage cap 5")
        telegram.sees(here, "Only an admin")
        telegram.say(member, here, "/usage")
        report = telegram.sees(here, "Today (UTC)").text
        assert re.search(r"The assistant: \$0\.03\d?, [\d,]+ tokens in", report)
        assert re.search(rf"member \({member.id}\): \$0\.03", report)
        assert len(model.requests) == calls

        telegram.say(admin, admins, "/usage cap 5")
        telegram.sees(here, "Spent.")
        assert len(model.requests) == 61
