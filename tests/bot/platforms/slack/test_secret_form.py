import asyncio
import json
import logging

from selfwright_bot.domain.chat import Card
from selfwright_bot.platforms.slack.secret_form import secret_form
from tests.standins.slack_blocks import check_view


async def test_a_value_that_cannot_be_stored_is_in_no_error_and_no_debug_log(
    slack, adapter, receiver, member, caplog
):
    def fail(tap):
        raise OSError(f"No room for {tap.secrets['KEY']}")

    caplog.set_level(logging.DEBUG)
    receiver.tap = fail
    card = Card("secret:1", "", (), "", "", open=True, secrets=("KEY",))
    check_view(form := secret_form(json.dumps([card.id, {}]), card))
    errors = await asyncio.to_thread(slack.submit, member, form, {"KEY": "hunter2"})
    assert errors == {"KEY": "I could not store that. Try again, or use the command on the card."}
    assert "OSError" in caplog.text
    assert "hunter2" not in caplog.text
