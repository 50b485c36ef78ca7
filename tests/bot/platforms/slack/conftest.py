import asyncio

import pytest

from selfwright_bot.platforms.slack.adapter import Slack
from tests.standins.slack import SlackStandIn


class Recorder:
    def __init__(self):
        self.messages, self.taps = [], []
        self.refusing = None
        self.failures = 0

    def message(self, message):
        if self.failures:
            self.failures -= 1
            raise OSError("The disk is full")
        self.messages.append(message)

    def tap(self, tap):
        self.taps.append(tap)
        return "Approved <!here>" if tap.approve else "Rejected"

    def refusal(self, tap):
        return self.refusing


@pytest.fixture
def slack():
    with SlackStandIn() as stand_in:
        stand_in.sockets.ack_seconds = 600  # Or a busy machine would get events twice.
        yield stand_in


@pytest.fixture
async def new_adapter(slack):
    made = []

    def new(**changed):
        made.append(Slack(*(slack.settings | changed).values()))
        return made[-1]

    yield new
    for each in made:
        await each.close()


@pytest.fixture
def receiver():
    return Recorder()


@pytest.fixture
async def adapter(new_adapter, receiver):
    adapter = new_adapter()
    await adapter.connect()
    listening = asyncio.create_task(adapter.listen(receiver))
    yield adapter
    listening.cancel()
    with pytest.raises(asyncio.CancelledError):
        await listening


@pytest.fixture
def heard(slack, adapter, receiver):
    """The messages so far, once every event is acknowledged."""

    async def wait():
        await asyncio.to_thread(slack.all_acknowledged)
        return receiver.messages

    return wait


@pytest.fixture
def member(slack):
    return slack.user("member")
