import asyncio
import traceback

import pytest

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.platforms.slack import connection
from selfwright_bot.platforms.slack.adapter import SCOPES, Slack
from tests.standins.slack import SlackStandIn
from tests.standins.slack_api import MANIFEST
from tests.support.processes import until


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(connection, "RECOUNT_SECONDS", 0.05)
    monkeypatch.setattr(connection, "FIRST_RETRY", 0.01)


def test_the_manifest_asks_for_the_scopes_that_are_checked():
    assert list(SCOPES) == MANIFEST["oauth_config"]["scopes"]["bot"]


@pytest.mark.parametrize("setting", ["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"])
@pytest.mark.parametrize("prefix", ["xoxb-", "xapp-", "xoxb-a\n", "xapp-é"])
async def test_a_bad_token_is_named_and_not_shown(new_adapter, setting, prefix):
    token = prefix + "hush"
    with pytest.raises(CannotStart, match=setting) as caught:
        await new_adapter(**{setting: token}).connect()
    assert "hush" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
async def test_a_server_that_is_not_slack_or_is_down_stops_the_start():
    with SlackStandIn() as slack:
        with pytest.raises(CannotStart, match="SELFWRIGHT_SLACK_API_URL"):
            await Slack("xoxb-a", "xapp-a", slack.url).connect()
        adapter = Slack(*slack.settings.values())
    with pytest.raises(CannotStart, match=r"Cannot reach.*SELFWRIGHT_SLACK_API_URL"):
        await adapter.connect()


async def test_a_second_process_is_reported_until_it_is_gone(
    slack, new_adapter, receiver, caplog, monkeypatch
):
    monkeypatch.setattr(connection, "LINGER_SECONDS", 0.2)
    first, second = new_adapter(), new_adapter()
    await first.connect()
    assert await second.check() == [] and caplog.text == ""
    await second.connect()
    assert "Another process is connected" in caplog.text and second.outage is None
    listening = asyncio.create_task(second.listen(receiver))
    await until(lambda: "Another process" in (second.outage or ""))
    await first.close()
    await until(lambda: second.outage is None)
    listening.cancel()


@pytest.fixture
def power_cut(slack):
    slack.sockets.lingering = 3


async def test_a_connection_left_by_a_crash_is_a_warning_that_passes(
    power_cut, slack, member, adapter, heard, caplog
):
    slack.say(member, slack.dm(member), "back?")
    await asyncio.to_thread(slack.wait_for, lambda: slack.sockets.opened >= 4)
    assert [message.text for message in await heard()] == ["back?"]
    warnings = caplog.get_records("setup") + caplog.records
    assert sum("Another process" in each.message for each in warnings) == 1
    assert adapter.outage is None


async def test_reconnect_requests_leave_one_socket_and_lose_nothing(slack, member, adapter, heard):
    for number in range(12):
        slack.say(member, slack.dm(member), str(number))
        await asyncio.to_thread(slack.ask_to_reconnect)
    assert [message.text for message in await heard()] == [str(n) for n in range(12)]
    assert (slack.sockets.opened, len(slack.sockets.open), adapter.outage) == (13, 1, None)


@pytest.fixture
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr(connection, "HEARTBEAT", 1.0)


@pytest.mark.slow
async def test_a_dead_socket_is_an_outage_until_it_is_replaced(
    quick_heartbeat, slack, member, adapter, heard, monkeypatch
):
    monkeypatch.setattr(connection, "HEARTBEAT", 30.0)  # The next socket has to last.
    opens = slack.calls["apps.connections.open"]
    slack.go_dead()
    slack.say(member, slack.dm(member), "anyone?")
    await asyncio.to_thread(slack.wait_for, lambda: slack.calls["apps.connections.open"] > opens)
    assert "Slack" in adapter.outage
    slack.recover()
    assert [message.text for message in await heard()] == ["anyone?"]
    assert (len(slack.sockets.open), adapter.outage) == (1, None)
