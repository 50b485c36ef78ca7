import logging
import socket
import traceback

import pytest

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.domain.chat import Notice
from selfwright_bot.platforms.adapter import TryLater
from selfwright_bot.platforms.telegram.adapter import _FIRST_BACK_OFF, _SHORT_POLL, Telegram


async def test_start_removes_a_webhook_registers_the_menu_and_keeps_what_waits(
    api, member, new_bot
):
    api.webhook = True
    api.say(member, api.dm(member), "early")
    async with new_bot() as bot:
        assert [each.text for each in await bot.heard()] == ["early"]
    assert api.commands == {"status": "What is running", "new": "Afresh"}
    assert api.refusals == []


@pytest.mark.parametrize("token", ["1:hunter2", "", "1:hunter2 #note", "“1:hunter2”"])
async def test_a_bad_token_stops_the_start_and_is_never_shown(api, caplog, token):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "aiohttp.access")  # The stand-in's own log.
    caplog.handler.setLevel(logging.DEBUG)
    with pytest.raises(CannotStart, match="TELEGRAM_BOT_TOKEN") as raised:
        await Telegram(token, api.url).connect()
    assert "hunter2" not in "".join(traceback.format_exception(raised.value)) + caplog.text


@pytest.mark.slow
async def test_an_unreachable_server_stops_the_start():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        adapter = Telegram("1:hunter2", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(CannotStart, match=r"Cannot reach.*SELFWRIGHT_TELEGRAM_API_URL"):
            await adapter.connect()


async def test_an_error_page_that_repeats_the_token_reaches_no_log(api, bot, member, caplog):
    api.fail("outage")
    with pytest.raises(TryLater, match="502") as raised:
        await bot.post(api.dm(member), Notice("hi"))
    assert "Secret" not in "".join(traceback.format_exception(raised.value)) + caplog.text


async def test_a_second_poller_cannot_start_and_the_first_goes_on(api, bot, member, new_bot):
    assert _SHORT_POLL > 2 * _FIRST_BACK_OFF  # So the first is back while the second still polls.
    api.rival_seconds = 9  # On a busy machine too.
    with pytest.raises(CannotStart, match=r"TELEGRAM_BOT_TOKEN.*second poller"):
        await new_bot().adapter.connect()
    assert "second poller" in bot.adapter.outage
    api.say(member, api.dm(member), "still there?")
    assert len(await bot.heard()) == 1
    assert bot.adapter.outage is None


@pytest.mark.slow
async def test_an_outage_shows_until_it_ends(api, bot, member):
    api.fail("poll", times=1000)
    await bot.until(lambda: api.failures["poll"] <= 998)
    assert "Cannot reach Telegram" in bot.adapter.outage
    api.fail("poll", times=0)
    api.say(member, api.dm(member), "hello")
    assert len(await bot.heard()) == 1
    assert bot.adapter.outage is None


async def test_a_message_that_was_not_stored_comes_again_after_a_restart(api, member, new_bot):
    async with new_bot() as first:
        first.broken = True
        api.say(member, api.dm(member), "one")
        api.say(member, api.dm(member), "two")
        await first.until(lambda: first.adapter.outage)
    async with new_bot() as second:
        assert [each.text for each in await second.heard()] == ["one", "two"]


async def test_an_unreadable_update_does_not_block_the_next(api, bot, member):
    api.push(message={"message_id": 1, "photo": [{}]})
    api.say(member, api.dm(member), "hello")
    assert [each.text for each in await bot.heard()] == ["hello"]
